/* One row of activity for each event. Its label chooses the event that the rest of the page shows. */
import { activityOf, formatLevel } from "./activity.js";
import { addTimeGestures, describeMoment, drawAxis, drawOverlays, timeScale } from "./axis.js";
import { data, eventColour, eventLabel, formatWeight } from "./data.js";
import { addTooltip, button, byId, colour, el, fill, paint, setPressed } from "./dom.js";
import { chooseEvent, currentEvent, selection, update } from "./state.js";

/** @import { StoredEvent } from "./format.js" */

const TIMELINE_ROW = 36;
/** Tracepoints beyond this many rows wait behind a button, and other events beyond twice as many. */
const ROWS_AT_FIRST = 4;
const BAR_PIXELS = 3;

/** @type {{ event: StoredEvent, row: HTMLElement, label: HTMLElement, total: HTMLElement, canvas: HTMLElement }[]} */
const timelineRows = [];
let showsAllEvents = false;

/**
 * @param {StoredEvent} event
 * @param {number} width
 */
function barDuration(event, width) {
  const { step } = activityOf(event);
  return step * Math.ceil(BAR_PIXELS * timeScale(width).perPixel / step);
}

/**
 * @param {StoredEvent} event
 * @param {HTMLElement} canvas
 */
function drawActivity(event, canvas) {
  const { pen, width } = paint(canvas, TIMELINE_ROW);
  const scale = timeScale(width);
  const step = barDuration(event, width);
  const bars = [];
  for (let start = Math.floor(scale.start / step) * step; start < scale.end; start += step) {
    const level = activityOf(event).level(start, start + step);
    bars.push({ left: Math.round(scale.x(start)), right: Math.round(scale.x(start + step)), level });
  }
  const peak = bars.reduce((most, { level }) => Math.max(most, level), 0);
  pen.fillStyle = colour(eventColour(event));
  for (const { left, right, level } of bars) {
    const height = level > 0 ? Math.max(1, (TIMELINE_ROW - 4) * level / peak) : 0;
    pen.fillRect(left, TIMELINE_ROW - height, right - left, height);
  }
  drawOverlays(pen, width, TIMELINE_ROW);
  return peak;
}

export function drawTimeline() {
  drawAxis(byId("axis"), true);
  const { start, end } = selection();
  let hidden = 0;
  timelineRows.forEach(({ event, row, label, total, canvas }, index) => {
    const isCurrent = event === currentEvent();
    const isMinor = index >= (event.kind === "trace" ? ROWS_AT_FIRST : 2 * ROWS_AT_FIRST);
    row.hidden = isMinor && !showsAllEvents && !isCurrent;
    hidden += Number(row.hidden);
    if (row.hidden) return;
    setPressed(label, isCurrent);
    const peak = drawActivity(event, canvas);
    fill(total, `${formatWeight(event, activityOf(event).weight(start, end))} · peak ${formatLevel(event, peak)}`);
  });
  byId("more-events").hidden = !hidden && !showsAllEvents;
  fill(byId("more-events"), hidden ? `${hidden} more ${hidden > 1 ? "events" : "event"}` : "Fewer events");
}

/** @param {StoredEvent} event */
function addTimelineRow(event) {
  const total = el("span", "total");
  const label = button("event", () => chooseEvent(event.name), el("span", "name", eventLabel(event)), total);
  label.title = event.name;
  label.style.setProperty("--tint", `var(--${eventColour(event)})`);
  const canvas = el("canvas", "");
  addTimeGestures(canvas, () => (event === currentEvent() ? update({ range: "", case: "" }) : chooseEvent(event.name)));
  addTooltip(canvas, ({ x, width }) => {
    const scale = timeScale(width);
    const step = barDuration(event, width);
    const start = Math.floor(scale.time(x) / step) * step;
    const level = formatLevel(event, activityOf(event).level(start, start + step));
    return [`${eventLabel(event)}: ${level}`, ...describeMoment(scale.time(x), BAR_PIXELS * scale.perPixel)];
  });
  const row = el("div", "track", label, canvas);
  byId("events").append(row);
  timelineRows.push({ event, row, label, total, canvas });
}

export function setUpTimeline() {
  data.events.forEach(addTimelineRow);
  addTimeGestures(byId("axis"), () => update({ range: "", case: "" }));
  addTooltip(byId("axis"), ({ x, width }) => {
    const scale = timeScale(width);
    return describeMoment(scale.time(x), 2 * BAR_PIXELS * scale.perPixel);
  });
  byId("more-events").addEventListener("click", () => {
    showsAllEvents = !showsAllEvents;
    drawTimeline();
  });
}
