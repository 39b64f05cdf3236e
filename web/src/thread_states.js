/* When each thread ran, waited for a CPU and was blocked. */
import { openedCase } from "./cases.js";
import { data, derived, readColumn } from "./data.js";
import { state } from "./state.js";
import { bisect, clamp, formatDuration } from "./units.js";

/** @typedef {ReturnType<typeof threadLanes>[number]} Lane */

/** Also the names of their colours. */
export const THREAD_STATES = /** @type {const} */ (["running", "waiting", "blocked"]);
const FULL_SHARE = 255;

const laneSegments = derived(() => [], () => {
  const lanes = /** @type {import("./format.js").StoredLanes} */ (data.lanes);
  const starts = readColumn(lanes.gaps);
  const ends = readColumn(lanes.lengths);
  let segment = 0;
  for (const thread of lanes.threads) {
    for (let time = 0, last = segment + thread.segments; segment < last; segment++) {
      starts[segment] += time;
      time = ends[segment] += starts[segment];
    }
  }
  return { starts, ends, shares: THREAD_STATES.map((name) => new Uint8Array(readColumn(lanes[name]))) };
});

export const threadLanes = derived(() => [], () => {
  let next = 0;
  return (data.lanes?.threads ?? []).map((thread) => ({ ...thread, first: next, last: (next += thread.segments) }));
});

/**
 * Gives the nanoseconds in each of THREAD_STATES. A merged segment counts as evenly mixed.
 * @param {Lane} lane
 * @param {{ start: number, end: number }} range
 */
function timeInSegments(lane, { start, end }) {
  const { starts, ends, shares: [runningShares, waitingShares, blockedShares] } = laneSegments();
  let [running, waiting, blocked] = [0, 0, 0];
  let segment = lane.first + bisect(lane.segments, (index) => ends[lane.first + index] > start);
  for (; segment < lane.last && starts[segment] < end; segment++) {
    const overlap = Math.min(end, ends[segment]) - Math.max(start, starts[segment]);
    running += overlap * runningShares[segment];
    waiting += overlap * waitingShares[segment];
    blocked += overlap * blockedShares[segment];
  }
  return [running / FULL_SHARE, waiting / FULL_SHARE, blocked / FULL_SHARE];
}

/**
 * As timeInSegments. Within an open case of Off CPU, the states are that span's, which no merging has blurred.
 * @param {Lane} lane
 * @param {{ start: number, end: number }} range
 */
export function timeInStates(lane, range) {
  const wait = state.case ? openedCase() : undefined;
  if (wait?.tid !== lane.tid || wait.event.name !== "span:offcpu") return timeInSegments(lane, range);
  const [left, ready, back] = [wait.start, wait.end - wait.cpuWait, wait.end].map((time) => {
    return clamp(time, range.start, range.end);
  });
  const before = timeInSegments(lane, { start: range.start, end: left });
  const after = timeInSegments(lane, { start: back, end: range.end });
  return [0, back - ready, ready - left].map((time, index) => before[index] + time + after[index]);
}

/** @param {{ start: number, end: number }} range Whether merged segments leave its states a guess. */
export function isBelowResolution({ start, end }) {
  const FEWEST_SEGMENTS = 10;
  return end - start < FEWEST_SEGMENTS * (data.lanes?.resolution ?? 0);
}

/** @param {number[]} times */
export function describeStates(times) {
  const words = ["running", "waiting for a CPU", "blocked"];
  const about = data.lanes?.resolution ? "≈ " : "";
  return times.flatMap((time, index) => (time > 0 ? [`${about}${formatDuration(time)} ${words[index]}`] : []));
}
