/* What all charts over time share: the axis, what is drawn over them, and selecting and zooming. */
import { data, wallClock } from "./data.js";
import { colour, fitText, paint, pointIn } from "./dom.js";
import { parseRange, rangeText, selection, state, update, visibleRange, zoomText } from "./state.js";
import { clamp, formatCount, formatOffset, roundStep } from "./units.js";

/** @import { Range } from "./state.js" */

/** @param {number} width Of a chart, in pixels. */
export function timeScale(width) {
  const { start, end } = visibleRange();
  const perPixel = (end - start) / width;
  return {
    start,
    end,
    perPixel,
    x: (/** @type {number} */ time) => clamp((time - start) / perPixel, -10, width + 10),
    time: (/** @type {number} */ x) => start + clamp(x, 0, width) * perPixel,
  };
}

/** @param {number} width */
function axisTicks(width) {
  const TICK_SPACING = 90;
  const { start, end, perPixel } = timeScale(width);
  const step = roundStep(TICK_SPACING * perPixel);
  const times = [];
  for (let time = Math.ceil(start / step) * step; time <= end && times.length < width; time += step) times.push(time);
  return { step, times };
}

/**
 * @param {HTMLElement} canvas
 * @param {boolean} withFacts Adds a row of labels for triggers and marks.
 */
export function drawAxis(canvas, withFacts) {
  const ROW = 20;
  const top = withFacts && data.facts.length ? ROW : 0;
  const { pen, width } = paint(canvas, top + ROW);
  const scale = timeScale(width);
  const { step, times } = axisTicks(width);
  pen.fillStyle = colour("muted");
  for (const time of times) {
    const label = formatOffset(time, step);
    pen.fillRect(Math.round(scale.x(time)), top + 4, 1, ROW - 4);
    if (scale.x(time) + pen.measureText(label).width + 4 < width) pen.fillText(label, scale.x(time) + 4, top + ROW / 2);
  }
  if (top) drawFactLabels(pen, width, ROW - 2);
}

/**
 * Triggers go first. A label that would cover another is left to the tooltip.
 * @param {CanvasRenderingContext2D} pen
 * @param {number} width
 * @param {number} height
 */
function drawFactLabels(pen, width, height) {
  const LONGEST = 200;
  const scale = timeScale(width);
  /** @type {Range[]} */
  const taken = [];
  const visible = data.facts.filter(({ at }) => at >= scale.start && at <= scale.end);
  for (const fact of visible.sort((a, b) => Number(a.kind === "mark") - Number(b.kind === "mark"))) {
    const label = fitText(pen, fact.text || fact.kind, LONGEST);
    const size = pen.measureText(label).width + 12;
    const x = Math.round(scale.x(fact.at));
    const start = x + size < width ? x : x - size + 1;
    if (taken.some((other) => start < other.end && start + size > other.start)) continue;
    taken.push({ start, end: start + size + 2 });
    pen.fillStyle = colour(fact.kind === "mark" ? "mark" : "alarm");
    pen.fillRect(start, 0, size, height);
    pen.fillRect(x, 0, 1, 3 * height);
    pen.fillStyle = colour("card");
    pen.fillText(label, start + 6, height / 2 + 0.5);
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} name Of a colour.
 */
export function hatching(pen, name) {
  const SIZE = 7;
  const tile = Object.assign(document.createElement("canvas"), { width: SIZE, height: SIZE });
  const tilePen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
  tilePen.fillStyle = colour(name);
  for (let i = 0; i < SIZE; i++) tilePen.fillRect(i, SIZE - 1 - i, 1.5, 1.5);
  return /** @type {CanvasPattern} */ (pen.createPattern(tile, "repeat"));
}

/**
 * Draws losses, gaps, triggers, marks and the selection over a chart.
 * @param {CanvasRenderingContext2D} pen
 * @param {number} width
 * @param {number} height
 */
export function drawOverlays(pen, width, height) {
  const { x } = timeScale(width);
  /** @type {(range: Range, least: number) => void} */
  const cover = ({ start, end }, least) => pen.fillRect(x(start), 0, Math.max(least, x(end) - x(start)), height);
  if (data.gaps.length) pen.fillStyle = hatching(pen, "muted");
  for (const gap of data.gaps) cover(gap, 3);
  if (data.losses.length) pen.fillStyle = hatching(pen, "alarm");
  for (const loss of data.losses) cover(loss, 3);
  const selected = selection();
  if (!selected.isAll) {
    pen.fillStyle = colour("veil");
    cover({ start: 0, end: selected.start }, 0);
    cover({ start: selected.end, end: data.duration }, 0);
    pen.fillStyle = colour("accent");
    for (const edge of [selected.start, selected.end]) pen.fillRect(Math.round(x(edge)) - 1, 0, 2, height);
  }
  const [mark, alarm] = ["mark", "alarm"].map(colour);
  for (const fact of data.facts) {
    pen.fillStyle = fact.kind === "mark" ? mark : alarm;
    pen.fillRect(Math.min(Math.round(x(fact.at)), fact.at === data.duration ? width - 1 : Infinity), 0, 1, height);
  }
}

/**
 * Tooltip lines for a moment, and for what is marked within `reach` of it.
 * @param {number} time
 * @param {number} reach
 */
export function describeMoment(time, reach) {
  const MOST_FACTS = 5;
  const isNear = (/** @type {Range} */ range) => time >= range.start - reach && time <= range.end + reach;
  const lost = data.losses.filter(isNear).reduce((sum, loss) => sum + loss.count, 0);
  const facts = data.facts.filter(({ at }) => isNear({ start: at, end: at })).slice(0, MOST_FACTS);
  return [
    [formatOffset(time, reach), wallClock(time) && `${wallClock(time)} UTC`].filter(Boolean).join(" · "),
    lost > 0 && `${formatCount(lost)} events were lost here`,
    data.gaps.some(isNear) && "No input covers this time",
    ...facts.map((fact) => `${fact.kind === "mark" ? "Mark" : "Trigger"}: ${fact.text} ${fact.value}`),
  ];
}

/**
 * Selects between the times under the pointer at the start and the end of a drag. A click calls `onClick` instead.
 * @param {HTMLElement} canvas
 * @param {(point: ReturnType<typeof pointIn>) => Range} rangeAt
 * @param {(point: ReturnType<typeof pointIn>) => void} onClick
 */
export function addDragging(canvas, rangeAt, onClick) {
  const SHORTEST_DRAG = 4;
  /** @type {{ point: ReturnType<typeof pointIn>, hasMoved: boolean } | null} */
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    drag = { point: pointIn(event, canvas), hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const point = pointIn(event, canvas);
    if (!drag || (!drag.hasMoved && Math.hypot(point.x - drag.point.x, point.y - drag.point.y) < SHORTEST_DRAG)) return;
    const [from, to] = [rangeAt(drag.point), rangeAt(point)];
    const range = rangeText({ start: Math.min(from.start, to.start), end: Math.max(from.end, to.end) });
    update({ range, case: "" }, { transient: drag.hasMoved });
    drag.hasMoved = true;
  });
  canvas.addEventListener("pointerup", () => {
    if (drag && !drag.hasMoved) onClick(drag.point);
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
}

/**
 * @param {number} factor Below 1 zooms in.
 * @param {number} [pivot] The time that stays in place.
 */
export function zoomBy(factor, pivot) {
  const { start, end } = visibleRange();
  const selected = selection();
  pivot ??= selected.isAll ? (start + end) / 2 : clamp((selected.start + selected.end) / 2, start, end);
  update({ zoom: zoomText(pivot - (pivot - start) * factor, (end - start) * factor) }, { transient: true });
}

/** @param {number} share Of the visible stretch. */
export function panBy(share) {
  const { start, end } = visibleRange();
  update({ zoom: zoomText(start + share * (end - start), end - start) }, { transient: true });
}

function selectionZoom() {
  const MARGIN = 0.1;
  const { start, end } = selection();
  return zoomText(start - MARGIN * (end - start), (1 + 2 * MARGIN) * (end - start));
}

/** Zooms to the selection; or out, if there is nothing to zoom to. */
export function toggleZoom() {
  update({ zoom: selectionZoom() === state.zoom ? "" : selectionZoom() });
}

/** Zooms to the selection; or further in, if it is not smaller than what is in view. */
export function zoomToSelection() {
  const [now, wanted] = [visibleRange(), parseRange(selectionZoom())];
  if (wanted && wanted.end - wanted.start < now.end - now.start) update({ zoom: selectionZoom() });
  else zoomBy(0.5);
}

/**
 * Lets the pointer select on a chart whose x is time, and the wheel zoom (with Ctrl) and pan (sideways).
 * @param {HTMLElement} canvas
 * @param {(point: ReturnType<typeof pointIn>) => void} onClick
 */
export function addTimeGestures(canvas, onClick) {
  const WHEEL_SPEED = 0.005;
  addDragging(canvas, ({ x, width }) => {
    const time = timeScale(width).time(x);
    return { start: time, end: time };
  }, onClick);
  canvas.addEventListener("wheel", (event) => {
    const { x, width } = pointIn(event, canvas);
    if (event.ctrlKey || event.metaKey) zoomBy(Math.exp(event.deltaY * WHEEL_SPEED), timeScale(width).time(x));
    else if (state.zoom && Math.abs(event.deltaX) > Math.abs(event.deltaY)) panBy(event.deltaX / width);
    else return;
    event.preventDefault();
  }, { passive: false });
}
