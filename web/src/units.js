/* Numbers and times as people read them. */

/** @type {[number, string][]} */
const TIME_UNITS = [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const COUNT_FORMAT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const SHORT_FORMAT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** @param {number} ns */
export function formatDuration(ns) {
  ns = ns < 1 ? Math.round(ns) : ns;
  const rounded = Number(Math.round(ns).toPrecision(3));
  const [size, name] = TIME_UNITS.find(([unit]) => rounded >= (unit > 1e9 ? 3 * unit : unit)) ?? [1, "ns"];
  const value = ns / size;
  return `${value >= 1000 ? formatCount(value) : Number(value.toPrecision(3))} ${name}`;
}

/**
 * A time on the axis, with the digits that tell apart times `step` apart.
 * @param {number} ns
 * @param {number} step
 */
export function formatOffset(ns, step) {
  return `${(ns / 1e9).toFixed(clamp(9 - Math.floor(Math.log10(step)), 0, 9))} s`;
}

/** @param {number} count */
export function formatCount(count) {
  return COUNT_FORMAT.format(count);
}

/** @param {number} count */
export function formatShort(count) {
  return SHORT_FORMAT.format(count);
}

/**
 * @param {number} count
 * @param {string} noun
 * @param {string} [several]
 */
export function plural(count, noun, several = `${noun}s`) {
  return `${formatCount(count)} ${count === 1 ? noun : several}`;
}

/** @param {number} share */
export function formatShare(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share || 0).toFixed(1)}%`;
}

/**
 * What rounds to nothing has no sign.
 * @param {number} delta
 * @param {(size: number) => string} format
 */
export function formatDelta(delta, format) {
  const size = format(Math.abs(delta));
  return size === format(0) ? size : `${delta < 0 ? "−" : "+"}${size}`;
}

/**
 * @param {number} before
 * @param {number} after
 */
export function formatGrowth(before, after) {
  return !before && after ? "new" : formatDelta(after / before - 1 || 0, (size) => `${(100 * size).toFixed(1)}%`);
}

/** @param {bigint} ns As the --time option takes it. */
export function formatSeconds(ns) {
  const digits = String(ns).padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

/** @param {number} least Gives the first of 1, 2, 5, 10, 20 and so on that is no less. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * The first index below `count` that passes, or `count`. All later ones must pass too.
 * @param {number} count
 * @param {(index: number) => boolean} passes
 */
export function bisect(count, passes) {
  let low = 0;
  while (low < count) {
    const middle = (low + count) >>> 1;
    if (passes(middle)) count = middle;
    else low = middle + 1;
  }
  return low;
}
