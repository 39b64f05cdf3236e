/* A lane for each CPU. Many CPUs go in bands, which show both their mean and their busiest, and open on a click. */
import { describeMoment, timeScale } from "./axis.js";
import { data, derived, readColumn } from "./data.js";
import { colour } from "./dom.js";
import { selection, state, update } from "./state.js";
import { clamp, formatShare } from "./units.js";

/** @import { LaneSet } from "./lanes.js" */

const MOST_BANDS = 32;
const FULL_LEVEL = 255;
const CPU_BAR_PIXELS = 2;

function storedCpus() {
  return /** @type {import("./format.js").StoredCpus} */ (data.cpus);
}

/** Running sums of the levels, CPU after CPU. */
const cpuSums = derived(() => [], () => {
  const levels = readColumn(storedCpus().levels);
  const sums = new Float64Array(levels.length + 1);
  for (let i = 0; i < levels.length; i++) sums[i + 1] = sums[i] + levels[i];
  return sums;
});

/**
 * @param {{ first: number, last: number }} band
 * @param {number} start
 * @param {number} end
 */
function bandLevels({ first, last }, start, end) {
  const { bins, bin_ns: step } = storedCpus();
  const sums = cpuSums();
  const from = clamp(Math.floor(start / step), 0, bins - 1);
  const to = clamp(Math.round(end / step), from + 1, bins);
  let [sum, highest, busiest] = [0, 0, first];
  for (let cpu = first; cpu < last; cpu++) {
    const level = (sums[cpu * bins + to] - sums[cpu * bins + from]) / (to - from) / FULL_LEVEL;
    sum += level;
    if (level > highest) [highest, busiest] = [level, cpu];
  }
  return { mean: sum / (last - first), highest, busiest };
}

function listedBands() {
  const count = storedCpus().count;
  const size = 2 ** Math.max(0, Math.ceil(Math.log2(count / MOST_BANDS)));
  const bands = [];
  for (let first = 0; first < count; first += size) {
    const last = Math.min(count, first + size);
    bands.push({ first, last });
    if (last - first === 1 || state.band !== String(first)) continue;
    for (let cpu = first; cpu < last; cpu++) bands.push({ first: cpu, last: cpu + 1 });
  }
  return bands;
}

/** @returns {LaneSet} */
export function cpuLaneSet() {
  const { is_share: isShare } = storedCpus();
  const bands = listedBands();
  const rowHeight = bands.length <= 8 ? 28 : 15;
  const { start, end } = selection();
  const isBand = (/** @type {number} */ row) => bands[row].last - bands[row].first > 1;
  const label = (/** @type {number} */ row) => {
    const { first, last } = bands[row];
    if (!isBand(row)) return `CPU ${first}`;
    return `${state.band === String(first) ? "▾" : "▸"} CPUs ${first}–${last - 1}`;
  };
  return {
    count: bands.length,
    rowHeight,
    label,
    figure: (row) => formatShare(bandLevels(bands[row], start, end).mean),
    draw(pen, row, width) {
      const { time } = timeScale(width);
      const [means, peaks] = [new Path2D(), new Path2D()];
      for (let x = 0; x < width; x += CPU_BAR_PIXELS) {
        const { mean, highest } = bandLevels(bands[row], time(x), time(x + CPU_BAR_PIXELS));
        means.rect(x, rowHeight - 1, CPU_BAR_PIXELS, -(rowHeight - 3) * mean);
        peaks.rect(x, rowHeight - 1, CPU_BAR_PIXELS, -(rowHeight - 3) * highest);
      }
      pen.fillStyle = colour("running");
      pen.fill(means);
      pen.globalAlpha = 0.3;
      pen.fill(peaks);
      pen.globalAlpha = 1;
    },
    describe(row, time, reach) {
      const { mean, highest, busiest } = bandLevels(bands[row], time, time + reach);
      return [
        `${label(row)}: ${formatShare(mean)} ${isShare ? "busy" : "of the peak"}`,
        isBand(row) && `Busiest: CPU ${busiest}, ${formatShare(highest)}`,
        ...describeMoment(time, reach),
      ];
    },
    choose(row) {
      if (isBand(row)) update({ band: state.band === String(bands[row].first) ? "" : String(bands[row].first) });
    },
  };
}
