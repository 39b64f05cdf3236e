/* How much of each event there was over time, under the process filter. */
import { weightsByBucket } from "./cells.js";
import { cached, data, derived, isTimed, readColumn } from "./data.js";
import { hidesIdle, state, taskFilter } from "./state.js";
import { clamp, formatShort } from "./units.js";

/** @import { StoredEvent } from "./format.js" */

/** @param {StoredEvent} event */
function measureActivity(event) {
  const step = state.pid ? data.bucket_ns : data.bin_ns;
  const weights = state.pid ? weightsByBucket(event.cells, taskFilter(event)) : readColumn(event.activity);
  const idle = event.idle && hidesIdle(event) ? readColumn(event.idle) : null;
  const sums = new Float64Array(weights.length + 1);
  for (let bin = 0; bin < weights.length; bin++) sums[bin + 1] = sums[bin] + weights[bin] - (idle ? idle[bin] : 0);
  const before = (/** @type {number} */ time) => sums[clamp(Math.ceil(time / step), 0, weights.length)];
  /** @type {(start: number, end: number) => number} Both are multiples of the step, or the recording's end. */
  const weight = (start, end) => before(end) - before(start);
  /** @type {(start: number, end: number) => number} Weight per nanosecond. */
  const level = (start, end) => weight(start, end) / (end - start);
  return { step, weight, level };
}

const activityMemo = cached((/** @type {StoredEvent} */ event) => {
  return derived(() => [state.pid, state.idle], () => measureActivity(event));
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
  return `${formatShort(level)} ${event.kind === "clock" ? (level === 1 ? "CPU" : "CPUs") : "at once"}`;
}
