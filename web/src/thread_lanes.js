/* A lane for each thread, busiest first. Only those in view are drawn. */
import { describeMoment, timeScale } from "./axis.js";
import { explainingWait, openedCase, threadLabel } from "./cases.js";
import { explanationOf } from "./causes.js";
import { derived } from "./data.js";
import { colour } from "./dom.js";
import { chooseThread, taskOfThread } from "./filters.js";
import { isChosenTask, selection, state, update } from "./state.js";
import { THREAD_STATES, describeStates, isBelowResolution, threadLanes, timeInStates } from "./thread_states.js";
import { formatShare } from "./units.js";

/** @import { LaneSet } from "./lanes.js" */

const THREAD_ROW = 20;
const LANE_GAP = 4;

/** @param {import("./thread_states.js").Lane} lane */
function passesFilters(lane) {
  const task = state.pid ? taskOfThread(lane) : undefined;
  if (!state.pid || (String(lane.pid) === state.pid && !state.thread)) return true;
  return Boolean(task && isChosenTask(task));
}

/** An open case's thread and waker come first, and then the others of its path. */
const listedThreads = derived(() => [state.range, state.pid, state.thread, openedCase()], () => {
  const one = openedCase();
  const waker = one && explainingWait(one).waker;
  const explanation = one && explanationOf(one);
  const onPath = new Set(explanation?.causes.map(({ tid }) => tid));
  const range = selection();
  const rows = [];
  for (const lane of threadLanes()) {
    const pin = lane.tid === one?.tid ? 3 : lane.tid === waker ? 2 : Number(onPath.has(lane.tid));
    if (!pin && !passesFilters(lane)) continue;
    const times = timeInStates(lane, range);
    if (pin || times.some(Boolean)) rows.push({ lane, pin, times });
  }
  return rows.sort((a, b) => b.pin - a.pin || b.times[0] + b.times[1] - a.times[0] - a.times[1]);
});

/** @param {import("./thread_states.js").Lane} lane */
function toggleThread(lane) {
  const task = taskOfThread(lane);
  if (state.thread && task && isChosenTask(task)) update({ pid: "", thread: "", focus: "" });
  else if (task) chooseThread(task);
}

/**
 * Each pixel is a stacked bar of the states' shares. The least running or waiting still shows.
 * @param {CanvasRenderingContext2D} pen
 * @param {number} row
 * @param {number} width
 */
function drawThreadLane(pen, row, width) {
  const { lane } = listedThreads()[row];
  const { start, perPixel, x: xOf } = timeScale(width);
  const height = THREAD_ROW - LANE_GAP;
  const paths = THREAD_STATES.map(() => new Path2D());
  let [runStart, run] = [0, [0, 0, 0]];
  for (let x = 0; x <= width + 1; x++) {
    const times = timeInStates(lane, { start: start + x * perPixel, end: start + (x + 1) * perPixel });
    const sizes = times.map((time) => (time > 0 ? Math.max(2, Math.round(height * time / perPixel)) : 0));
    if (x <= width && sizes.every((size, index) => size === run[index])) continue;
    let room = height;
    run.forEach((size, index) => {
      const drawn = Math.min(size, room);
      room -= drawn;
      if (drawn) paths[index].rect(runStart, LANE_GAP / 2 + room, x - runStart, drawn);
    });
    [runStart, run] = [x, sizes];
  }
  ["running", "waiting", "blocked-lane"].forEach((name, index) => {
    pen.fillStyle = colour(name);
    pen.fill(paths[index]);
  });
  const one = openedCase();
  if (one?.tid !== lane.tid) return;
  pen.strokeStyle = colour("text");
  pen.strokeRect(xOf(one.start), 1.5, xOf(one.end) - xOf(one.start), THREAD_ROW - 3);
}

/** @returns {LaneSet} */
export function threadLaneSet() {
  const rows = listedThreads();
  const { start, end } = selection();
  const about = isBelowResolution({ start, end }) ? "≈ " : "";
  const label = (/** @type {number} */ row) => threadLabel(rows[row].lane.name, rows[row].lane.tid);
  return {
    count: rows.length,
    rowHeight: THREAD_ROW,
    label,
    figure: (row) => (rows[row].pin === 2 ? "waker" : `${about}${formatShare(rows[row].times[0] / (end - start))}`),
    draw: drawThreadLane,
    describe: (row, time, reach) => [
      label(row),
      describeStates(timeInStates(rows[row].lane, { start: time, end: time + reach })).join(" · "),
      `In the selection: ${describeStates(rows[row].times).join(" · ")}`,
      ...describeMoment(time, reach),
    ],
    choose: (row) => toggleThread(rows[row].lane),
  };
}
