/* The scrolling list of lanes, whether of threads or of CPUs. */
import { addTimeGestures, drawAxis, drawOverlays, timeScale } from "./axis.js";
import { cpuLaneSet } from "./cpu_lanes.js";
import { data } from "./data.js";
import { addTooltip, byId, colour, fill, fitText, paint, pointIn, setPressed } from "./dom.js";
import { state, update } from "./state.js";
import { threadLaneSet } from "./thread_lanes.js";
import { formatDuration, plural } from "./units.js";

/**
 * @typedef {object} LaneSet
 * @property {number} count
 * @property {number} rowHeight
 * @property {(row: number) => string} label
 * @property {(row: number) => string} figure
 * @property {(pen: CanvasRenderingContext2D, row: number, width: number) => void} draw With the row's top at 0.
 * @property {(row: number, time: number, reach: number) => (string | false)[]} describe
 * @property {(row: number) => void} choose
 */

const LANES_HEIGHT = 480;

function showsThreads() {
  return Boolean(data.lanes) && (state.lanes !== "cpus" || !data.cpus);
}

function currentLanes() {
  return showsThreads() ? threadLaneSet() : cpuLaneSet();
}

function drawVisibleLanes() {
  const lanes = currentLanes();
  const height = Math.min(LANES_HEIGHT, lanes.count * lanes.rowHeight);
  byId("lane-room").style.height = `${lanes.count * lanes.rowHeight}px`;
  byId("lane-scroller").style.height = `${height}px`;
  const { scrollTop } = byId("lane-scroller");
  const labels = paint(byId("lane-labels"), height);
  const { pen, width } = paint(byId("lane-chart"), height);
  const [text, muted] = ["text", "muted"].map(colour);
  for (let row = Math.floor(scrollTop / lanes.rowHeight); row < lanes.count; row++) {
    const top = row * lanes.rowHeight - scrollTop;
    if (top >= height) break;
    pen.save();
    pen.translate(0, top);
    lanes.draw(pen, row, width);
    pen.restore();
    const figure = lanes.figure(row);
    const figureLeft = labels.width - labels.pen.measureText(figure).width - 10;
    labels.pen.fillStyle = muted;
    labels.pen.fillText(figure, figureLeft, top + lanes.rowHeight / 2);
    labels.pen.fillStyle = text;
    labels.pen.fillText(fitText(labels.pen, lanes.label(row), figureLeft - 8), 0, top + lanes.rowHeight / 2);
  }
  drawOverlays(pen, width, height);
}

function laneNote() {
  const { lanes, cpus } = data;
  if (lanes && showsThreads()) {
    const merged = lanes.resolution ? `, resolution ${formatDuration(lanes.resolution)}` : "";
    const omitted = lanes.omitted ? `; ${plural(lanes.omitted, "quieter thread")} left out` : "";
    return `${plural(currentLanes().count, "thread")}, busiest first${merged}${omitted}`;
  }
  if (!cpus) return "";
  const measure = cpus.is_share ? "time busy" : "activity against its peak";
  return `${plural(cpus.count, "CPU")}: ${measure}, from ${cpus.source}, resolution ${formatDuration(cpus.bin_ns)}`;
}

export function drawLanes() {
  setPressed(byId("show-threads"), showsThreads());
  setPressed(byId("show-cpus"), !showsThreads());
  byId("lane-legend").hidden = !showsThreads();
  fill(byId("lane-note"), laneNote());
  drawVisibleLanes();
  byId("lane-axis").style.width = `${byId("lane-chart").clientWidth}px`;
  drawAxis(byId("lane-axis"), false);
}

/** @param {number} y */
function laneRowAt(y) {
  const lanes = currentLanes();
  const row = Math.floor((y + byId("lane-scroller").scrollTop) / lanes.rowHeight);
  return row >= 0 && row < lanes.count ? { lanes, row } : null;
}

export function setUpLanes() {
  byId("show-threads").hidden = !data.lanes;
  byId("show-cpus").hidden = !data.cpus;
  byId("show-threads").addEventListener("click", () => update({ lanes: "" }));
  byId("show-cpus").addEventListener("click", () => update({ lanes: "cpus" }));
  byId("lane-scroller").addEventListener("scroll", drawVisibleLanes);
  byId("lane-labels").addEventListener("click", (event) => {
    const found = laneRowAt(pointIn(event, byId("lane-labels")).y);
    found?.lanes.choose(found.row);
  });
  addTimeGestures(byId("lane-chart"), () => {});
  addTooltip(byId("lane-chart"), ({ x, y, width }) => {
    const found = laneRowAt(y);
    const scale = timeScale(width);
    return found && found.lanes.describe(found.row, scale.time(x), scale.perPixel);
  });
}
