/* The latency histogram of the spans that end in the selection. */
import { casesOf, isComplete } from "./cases.js";
import { sumCells, sumOf } from "./cells.js";
import { derived, eventColour } from "./data.js";
import { addTooltip, byId, colour, el, fill, paint, pointIn } from "./dom.js";
import { currentEvent, filterState, parseRange, rangeText, selection, state, taskFilter, update } from "./state.js";
import { formatCount, formatDuration, formatShare, plural } from "./units.js";

const BINS_PER_OCTAVE = 8;
const DURATION_BINS = 2 + 64 * BINS_PER_OCTAVE;
const MOST_BARS = 64;
const HISTOGRAM_HEIGHT = 190;
const HISTOGRAM_AXIS = 20;

/** @param {number} bin */
function binStart(bin) {
  return bin ? 2 ** ((bin - 1) / BINS_PER_OCTAVE) : 0;
}

function currentSpan() {
  return /** @type {import("./format.js").StoredSpan} */ (currentEvent().span);
}

const durationSums = derived(() => [currentEvent(), state.range, ...filterState()], () => {
  return sumCells(currentSpan().durations, selection(), taskFilter(currentEvent()), "items", DURATION_BINS);
});

/** The bars keep their places while the selection changes. */
const barLayout = derived(() => [currentEvent()], () => {
  const everything = { first: 0, last: currentSpan().durations.sizes[1] };
  const everyone = taskFilter(currentEvent()).fill(1);
  const { counts } = sumCells(currentSpan().durations, everything, everyone, "items", DURATION_BINS);
  const first = Math.max(0, counts.findIndex(Boolean) - BINS_PER_OCTAVE / 2);
  const bins = Math.max(counts.findLastIndex(Boolean) + BINS_PER_OCTAVE / 2 - first, 4 * BINS_PER_OCTAVE);
  const binsPerBar = Math.ceil(bins / MOST_BARS);
  return { first, binsPerBar, count: Math.ceil(bins / binsPerBar) };
});

/** @param {number} index */
function histogramBar(index) {
  const { first, binsPerBar } = barLayout();
  const [from, to] = [first + index * binsPerBar, first + (index + 1) * binsPerBar];
  const { counts, weights } = durationSums();
  const [count, weight] = [counts, weights].map((values) => sumOf(values.subarray(from, to)));
  return { start: binStart(from), end: binStart(to), count, weight };
}

/** @param {number} share Gives the mean of the bin that holds this percentile. */
function nearPercentile(share) {
  const { counts, weights } = durationSums();
  let left = Math.max(1, Math.ceil(share * sumOf(counts)));
  const bin = counts.findIndex((count) => (left -= count) <= 0);
  return `≈ ${formatDuration(weights[bin] / counts[bin])}`;
}

/** Exact, where the cases are sure to have it. */
function longestDuration() {
  const { start, end } = selection();
  const filter = taskFilter(currentEvent());
  const longest = casesOf(currentEvent()).find((one) => {
    return isComplete(one) && filter[one.task] && one.end > start && one.end <= end;
  });
  const duration = longest ? longest.end - longest.start : -1;
  if (duration >= (currentSpan().all_cases_above ?? 0)) return formatDuration(duration);
  return nearPercentile(1);
}

function drawSpanFigures() {
  const span = currentSpan();
  const { counts, weights } = durationSums();
  const count = sumOf(counts);
  const percentiles = count === span.count
    ? [span.p50_ns, span.p99_ns, span.max_ns].map(formatDuration)
    : [nearPercentile(0.5), nearPercentile(0.99), longestDuration()];
  const values = [formatCount(count), formatDuration(sumOf(weights)), ...percentiles.map((one) => (count ? one : "–"))];
  fill(byId("span-figures"), ...["Completed", "Total", "Median", "99th percentile", "Longest"].map((name, index) => {
    return el("div", "", el("dt", "", name), el("dd", "", values[index]));
  }));
}

export function drawHistogram() {
  drawSpanFigures();
  const { pen, width } = paint(byId("histogram"), HISTOGRAM_HEIGHT);
  const floor = HISTOGRAM_HEIGHT - HISTOGRAM_AXIS;
  const { first, binsPerBar, count } = barLayout();
  const bars = Array.from({ length: count }, (_, index) => histogramBar(index));
  const highest = Math.max(...bars.map((bar) => bar.count));
  const lasting = parseRange(state.lasting);
  pen.fillStyle = colour(eventColour(currentEvent()));
  bars.forEach((bar, index) => {
    const height = bar.count ? 3 + (floor - 8) * Math.sqrt(bar.count / highest) : 0;
    const [left, right] = [index, index + 1].map((edge) => Math.round(edge * width / count));
    pen.globalAlpha = !lasting || lasting.start === Math.ceil(bar.start) ? 1 : 0.3;
    pen.fillRect(left, floor - height, right - left - 1, height);
  });
  pen.globalAlpha = 1;
  pen.fillStyle = colour("muted");
  pen.fillRect(0, floor, width, 1);
  const isNarrow = count * binsPerBar < 8 * BINS_PER_OCTAVE;
  for (let power = 1; power < binStart(first + count * binsPerBar); power *= 10) {
    for (const tick of isNarrow ? [power, 2 * power, 5 * power] : [power]) {
      const x = (1 + Math.log2(tick) * BINS_PER_OCTAVE - first) / binsPerBar / count * width;
      const label = formatDuration(tick);
      if (x < 0 || x + 4 + pen.measureText(label).width > width) continue;
      pen.fillRect(Math.round(x), floor, 1, 8);
      pen.fillText(label, x + 4, floor + 12);
    }
  }
}

/** @param {number} place Gives the nearest bar that has spans. */
function nearestBar(place) {
  const indexes = Array.from({ length: barLayout().count }, (_, index) => index);
  return indexes.sort((a, b) => Math.abs(a - place) - Math.abs(b - place)).map(histogramBar).find(({ count }) => count);
}

export function setUpHistogram() {
  const canvas = byId("histogram");
  const barAt = (/** @type {{ x: number, width: number }} */ { x, width }) => {
    return histogramBar(Math.floor(x / width * barLayout().count));
  };
  addTooltip(canvas, (point) => {
    const { start, end, count, weight } = barAt(point);
    const { counts, weights } = durationSums();
    return [
      `${formatDuration(start)} to ${formatDuration(end)}`,
      `${plural(count, "span")} · ${formatShare(count / sumOf(counts))}`,
      `${formatDuration(weight)} · ${formatShare(weight / sumOf(weights))} of the time`,
    ];
  });
  canvas.addEventListener("click", (event) => {
    const { x, width } = pointIn(event, canvas);
    const bar = nearestBar(x / width * barLayout().count - 0.5);
    const lasting = bar ? rangeText({ start: Math.ceil(bar.start), end: Math.max(bar.end, 1) }) : "";
    update({ lasting: lasting === state.lasting ? "" : lasting });
  });
}
