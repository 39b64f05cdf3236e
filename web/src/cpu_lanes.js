/*
 * A lane for each CPU. Many CPUs go in bands, which show both their mean and their busiest, and open on a click.
 * The few that stand out from them get lanes of their own, at the top.
 */
import { describeMoment, timeScale } from "./axis.js";
import { threadLabel } from "./cases.js";
import { data, derived, readColumn } from "./data.js";
import { announce, colour } from "./dom.js";
import { chooseThread, taskOfThread } from "./filters.js";
import { selection, state, update } from "./state.js";
import { clamp, formatShare } from "./units.js";

/** @import { LaneSet } from "./lanes.js" */

const MOST_BANDS = 32;
const MOST_HOT_LANES = 4;
/** A hot CPU is this much busier than the mean. */
const HOT_MARGIN = 0.25;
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

const hotCpus = derived(() => [state.range], () => {
  const { count } = storedCpus();
  const { start, end } = selection();
  const levels = Array.from({ length: count }, (_, cpu) => bandLevels({ first: cpu, last: cpu + 1 }, start, end).mean);
  const mean = levels.reduce((sum, level) => sum + level) / count;
  const hot = [...levels.keys()].filter((cpu) => count > MOST_BANDS && levels[cpu] > mean + HOT_MARGIN);
  return hot.sort((a, b) => levels[b] - levels[a]).slice(0, MOST_HOT_LANES);
});

function listedBands() {
  const count = storedCpus().count;
  const size = 2 ** Math.max(0, Math.ceil(Math.log2(count / MOST_BANDS)));
  const bands = hotCpus().map((cpu) => ({ first: cpu, last: cpu + 1 }));
  for (let first = 0; first < count; first += size) {
    const last = Math.min(count, first + size);
    bands.push({ first, last });
    if (last - first === 1 || state.band !== String(first)) continue;
    for (let cpu = first; cpu < last; cpu++) bands.push({ first: cpu, last: cpu + 1 });
  }
  return bands;
}

/** @param {number} cpu Gives the thread that did most of its work, if one did. */
function holderOf(cpu) {
  return storedCpus().holders.find((holder) => holder.cpu === cpu);
}

/** @param {number} cpu The page has no costs by CPU, so the rest of it follows the thread that filled this one. */
function toggleCpu(cpu) {
  const holder = holderOf(cpu);
  const task = holder && taskOfThread(holder);
  if (state.cpu === String(cpu)) {
    update({ cpu: "", ...(task && { pid: "", thread: "" }) });
    return;
  }
  if (task) chooseThread(task, { cpu: String(cpu) });
  else update({ cpu: String(cpu) });
  const who = holder ? `Mostly ${threadLabel(holder.name, holder.tid)}` : "No one thread";
  announce(`${who} used CPU ${cpu}. view --cpu ${cpu} makes a page for that CPU alone.`);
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
    if (!isBand(row)) return `CPU ${first}${row < hotCpus().length ? ", among the busiest" : ""}`;
    return `${state.band === String(first) ? "▾" : "▸"} CPUs ${first}–${last - 1}`;
  };
  return {
    count: bands.length,
    rowHeight,
    label,
    figure: (row) => formatShare(bandLevels(bands[row], start, end).mean),
    draw(pen, row, width) {
      const { time } = timeScale(width);
      pen.fillStyle = colour("accent-soft");
      if (!isBand(row) && state.cpu === String(bands[row].first)) pen.fillRect(0, 0, width, rowHeight);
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
      const holder = holderOf(busiest);
      return [
        `${label(row)}: ${formatShare(mean)} ${isShare ? "busy" : "of the peak"}`,
        isBand(row) && `Busiest: CPU ${busiest}, ${formatShare(highest)}`,
        holder ? `CPU ${busiest} was mostly used by ${threadLabel(holder.name, holder.tid)}` : false,
        ...describeMoment(time, reach),
      ];
    },
    choose(row) {
      const { first } = bands[row];
      if (isBand(row)) update({ band: state.band === String(first) ? "" : String(first) });
      else toggleCpu(first);
    },
  };
}
