/* The sub-second heat map: time runs down each column, then on to the next. What recurs shows as a pattern. */
import { activityOf, formatLevel } from "./activity.js";
import { addDragging, describeMoment, hatching, timeScale } from "./axis.js";
import { data, eventColour, eventLabel } from "./data.js";
import { addTooltip, byId, colour, el, fill, paint } from "./dom.js";
import { currentEvent, rangeText, selection, update } from "./state.js";
import { clamp, formatDuration } from "./units.js";

const HEAT_HEIGHT = 100;
const MOST_HEAT_ROWS = 50;
const FEWEST_COLUMNS = 15;

/** @param {number} width */
function heatLayout(width) {
  const scale = timeScale(width);
  const { step } = activityOf(currentEvent());
  const round = 10 ** Math.floor(Math.log10((scale.end - scale.start) / FEWEST_COLUMNS));
  const cell = step * Math.ceil(round / MOST_HEAT_ROWS / step);
  const rows = Math.max(1, Math.round(round / cell));
  return { scale, cell, rows, column: rows * cell };
}

/** @param {{ x: number, y: number, width: number }} point */
function heatCellAt({ x, y, width }) {
  const { scale, cell, rows, column } = heatLayout(width);
  const row = clamp(Math.floor(y / HEAT_HEIGHT * rows), 0, rows - 1);
  const start = Math.floor(scale.time(x) / column) * column + row * cell;
  return { start, end: start + cell };
}

export function drawHeatMap() {
  const event = currentEvent();
  const { pen, width } = paint(byId("heat-map"), HEAT_HEIGHT);
  const { scale, cell, rows, column } = heatLayout(width);
  const cells = [];
  const last = Math.min(data.duration, Math.ceil(scale.end / column) * column);
  for (let start = Math.floor(scale.start / column) * column; start < last; start += cell) {
    cells.push({ start, level: activityOf(event).level(start, start + cell) });
  }
  const peak = cells.reduce((most, { level }) => Math.max(most, level), 0);
  // The last cell can reach past the recording's end.
  const least = cells.slice(0, -1).reduce((lowest, { level }) => Math.min(lowest, level), peak);
  /** @type {(level: number) => number} */
  const heat = (level) => (peak > least ? Math.max(0, level - least) / (peak - least) : Math.sign(level));
  const fillCell = (/** @type {number} */ time) => {
    const columnStart = Math.floor(time / column) * column;
    const [left, right] = [columnStart, columnStart + column].map((edge) => Math.round(scale.x(edge)));
    const row = Math.floor((time - columnStart) / cell);
    const [top, bottom] = [row, row + 1].map((edge) => Math.round(edge * HEAT_HEIGHT / rows));
    pen.fillRect(left, top, right - left - 1, bottom - top);
  };
  const selected = selection();
  const [tint, loss] = [colour(eventColour(event)), hatching(pen, "alarm")];
  for (const { start, level } of cells) {
    const isSelected = start + cell > selected.start && start < selected.end;
    pen.fillStyle = tint;
    pen.globalAlpha = (0.05 + 0.95 * heat(level)) * (isSelected ? 1 : 0.3);
    fillCell(start);
    pen.fillStyle = loss;
    pen.globalAlpha = 1;
    if (data.losses.some((lost) => lost.start < start + cell && lost.end >= start)) fillCell(start);
  }
  for (const fact of data.facts) {
    pen.fillStyle = colour(fact.kind === "mark" ? "mark" : "alarm");
    fillCell(fact.at);
  }
  const legend = `A column is ${formatDuration(column)}, read downwards. A cell is ${formatDuration(cell)}.`;
  const extremes = el("div", "", `From ${formatLevel(event, least)} to ${formatLevel(event, peak)}.`);
  fill(byId("heat-label"), el("b", "", `Heat map: ${eventLabel(event)}`), legend, extremes);
}

export function setUpHeatMap() {
  addDragging(byId("heat-map"), heatCellAt, (point) => update({ range: rangeText(heatCellAt(point)), case: "" }));
  addTooltip(byId("heat-map"), (point) => {
    const { start, end } = heatCellAt(point);
    const level = activityOf(currentEvent()).level(start, end);
    return [formatLevel(currentEvent(), level), ...describeMoment(start, end - start)];
  });
}
