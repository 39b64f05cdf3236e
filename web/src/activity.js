/* How much of each event there was over time, under the filters. */
import { weightsByBucket } from "./cells.js";
import { cached, data, derived, isTimed, readColumn } from "./data.js";
import { filterState, hidesIdle, state, taskFilter } from "./state.js";
import { clamp, formatCount, formatShort } from "./units.js";

/** @import { StoredEvent } from "./format.js" */

/**
 * @param {Float64Array} weights By bin.
 * @param {number} step The width of a bin.
 * @returns {(start: number, end: number) => number}
 */
function sumsBetween(weights, step) {
  const sums = new Float64Array(weights.length + 1);
  for (let bin = 0; bin < weights.length; bin++) sums[bin + 1] = sums[bin] + weights[bin];
  const before = (/** @type {number} */ time) => sums[clamp(Math.ceil(time / step), 0, weights.length)];
  return (start, end) => before(end) - before(start);
}

/** @param {StoredEvent} event Its `step` is the shortest stretch that has a level. */
function measureActivity(event) {
  const step = state.pid ? data.bucket_ns : data.bin_ns;
  const weights = state.pid ? weightsByBucket(event.cells, taskFilter(event)) : readColumn(event.activity);
  const idle = event.idle && hidesIdle(event) ? readColumn(event.idle) : null;
  const [all, hidden] = [weights, idle ?? new Float64Array(0)].map((values) => sumsBetween(values, step));
  /** @type {(start: number, end: number) => number} Both are multiples of the step, or the recording's end. */
  const weight = (start, end) => all(start, end) - hidden(start, end);
  // A clock's sample puts its whole period into one bin, so a short stretch can seem to hold more than its CPUs can.
  const isClock = event.kind === "clock";
  const most = isClock && data.cpu_count ? (/^[1-9]/.test(state.thread) ? 1 : data.cpu_count) : Infinity;
  /** @type {(start: number, end: number) => number} Weight per nanosecond. */
  const level = (start, end) => Math.min(most, weight(start, end) / (end - start));
  const period = isClock ? Math.min(event.period / event.samples, data.duration) : 0;
  return { step: step * Math.max(1, Math.ceil(period / step)), weight, hiddenIdle: hidden, level };
}

const activityMemo = cached((/** @type {StoredEvent} */ event) => {
  return derived(filterState, () => measureActivity(event));
});

/** @param {StoredEvent} event */
export function activityOf(event) {
  return activityMemo(event)();
}

/**
 * @param {StoredEvent} event
 * @param {number} level
 */
export function formatLevel(event, level) {
  if (!isTimed(event)) return `${formatShort(level * 1e9)}/s`;
  const count = level < 1000 ? formatShort(level) : formatCount(level);
  return `${count} ${event.kind === "clock" ? (count === "1" ? "CPU" : "CPUs") : "at once"}`;
}
