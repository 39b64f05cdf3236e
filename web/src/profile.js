/* The stack tree, and its costs for the current event, selection and filters. */
import { sumCells } from "./cells.js";
import { FRAME, coveredTime, data, derived, frameLabel, readColumn } from "./data.js";
import { bucketCount, currentEvent, filterState, selection, state, taskFilter } from "./state.js";

/** @typedef {{ self: Float64Array, total: Float64Array }} Costs By stack. */

/**
 * By stack, 1 unless one of its callers is the same function: a function's total must count recursion once.
 * @param {{ frames: Uint32Array, parents: Uint32Array, firstChild: Uint32Array, nextSibling: Uint32Array }} links
 * @param {number} frameCount
 */
function findOutermost({ frames, parents, firstChild, nextSibling }, frameCount) {
  const outermost = new Uint8Array(frames.length);
  const depths = new Uint32Array(frameCount);
  for (let stack = firstChild[0]; stack;) {
    outermost[stack] = Number(depths[frames[stack]]++ === 0);
    if (firstChild[stack]) {
      stack = firstChild[stack];
      continue;
    }
    for (; stack && !nextSibling[stack]; stack = parents[stack]) depths[frames[stack]]--;
    if (stack) depths[frames[stack]]--;
    stack = nextSibling[stack];
  }
  return outermost;
}

export const stackTree = derived(() => [], () => {
  const parents = new Uint32Array(readColumn(data.stacks.parents));
  const frames = new Uint32Array(readColumn(data.stacks.frames));
  const firstChild = new Uint32Array(parents.length);
  const nextSibling = new Uint32Array(parents.length);
  for (let stack = parents.length - 1; stack > 0; stack--) {
    parents[stack] = stack - parents[stack];
    nextSibling[stack] = firstChild[parents[stack]];
    firstChild[parents[stack]] = stack;
  }
  const links = { parents, frames, firstChild, nextSibling };
  return { ...links, outermost: findOutermost(links, frameTable().length) };
});

export const frameTable = derived(() => [], () => {
  const files = readColumn(data.frames.files);
  const kinds = readColumn(data.frames.kinds);
  const ownerships = readColumn(data.frames.ownerships);
  return Array.from(readColumn(data.frames.names), (text, frame) => {
    const name = data.texts[text];
    const file = data.texts[files[frame]];
    const label = kinds[frame] !== FRAME.UNKNOWN ? name : frameLabel(file);
    return { name, file, label, kind: kinds[frame], ownership: ownerships[frame] };
  });
});

/** @param {number} stack Gives its frames, innermost first, without the thread's name. */
export function framesOf(stack) {
  const { parents, frames } = stackTree();
  const found = [];
  for (; parents[stack]; stack = parents[stack]) found.push(frameTable()[frames[stack]]);
  return found;
}

/**
 * @param {Float64Array} self
 * @returns {Costs}
 */
function addCallers(self) {
  const { parents } = stackTree();
  const total = self.slice();
  for (let stack = total.length - 1; stack > 0; stack--) total[parents[stack]] += total[stack];
  return { self, total };
}

/**
 * @param {import("./format.js").StoredCells} cells
 * @param {{ first: number, last: number }} buckets
 * @param {"items" | "tasks"} by
 */
function sumChosen(cells, buckets, by) {
  const size = by === "tasks" ? data.tasks.length : stackTree().parents.length;
  return sumCells(cells, buckets, taskFilter(currentEvent(), comparison() === "baseline"), by, size);
}

/** The comparison that was asked for, if there is anything to compare with. */
export function comparison() {
  if (state.compare === "rest" && !selection().isAll) return "rest";
  return state.compare === "baseline" && currentEvent().baseline ? "baseline" : "";
}

/** What `diff` found, if that is the comparison on show: all of the recording against all of the baseline. */
export function judgedComparison() {
  return comparison() === "baseline" && selection().isAll && !state.pid ? currentEvent().diff : undefined;
}

/** @param {"items" | "tasks"} by */
function wholeSums(by) {
  return derived(() => [currentEvent(), ...filterState()], () => {
    return sumChosen(currentEvent().cells, { first: 0, last: bucketCount() }, by).weights;
  });
}

const wholeWeights = { items: wholeSums("items"), tasks: wholeSums("tasks") };

/**
 * The selection's sums, and the weights of what it is compared with, scaled to the selection's length.
 * @param {"items" | "tasks"} by
 */
function selectedSums(by) {
  const { cells, baseline } = currentEvent();
  const covered = coveredTime(selection());
  const { weights, counts } = sumChosen(cells, selection(), by);
  let reference = null;
  if (comparison() === "rest") {
    const scale = covered / Math.max(1, coveredTime({ start: 0, end: data.duration }) - covered);
    reference = wholeWeights[by]().map((whole, key) => (whole - weights[key]) * scale);
  } else if (comparison() && baseline) {
    const scale = selection().isAll ? 1 : covered / data.baseline_covered;
    reference = sumChosen(baseline, { first: 0, last: 1 }, by).weights.map((weight) => weight * scale);
  }
  return { weights, counts, reference };
}

export const profile = derived(() => [currentEvent(), state.range, ...filterState(), comparison()], () => {
  const { weights, counts, reference } = selectedSums("items");
  return { costs: addCallers(weights), counts: addCallers(counts), reference: reference && addCallers(reference) };
});

export const taskCosts = derived(() => [profile()], () => selectedSums("tasks"));

/** By stack, the frame that gets a wait's own cost, as in `report`: the innermost of the highest ownership. */
const waitOwners = derived(() => [], () => {
  const { frames, parents } = stackTree();
  const table = frameTable();
  const owners = frames.slice();
  for (let stack = 1; stack < frames.length; stack++) {
    const outer = owners[parents[stack]];
    if (parents[stack] && table[outer].ownership > table[frames[stack]].ownership) owners[stack] = outer;
  }
  return owners;
});

/**
 * Turns costs by stack into costs by frame.
 * @param {Costs} costs
 * @returns {Costs}
 */
export function costsByFrame(costs) {
  const { frames, outermost } = stackTree();
  const owners = currentEvent().is_wait ? waitOwners() : frames;
  const self = new Float64Array(frameTable().length);
  const total = new Float64Array(self.length);
  for (let stack = 1; stack < frames.length; stack++) {
    self[owners[stack]] += costs.self[stack];
    if (outermost[stack]) total[frames[stack]] += costs.total[stack];
  }
  return { self, total };
}
