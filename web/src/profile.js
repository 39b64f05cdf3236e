/* The stack tree, and its costs for the current event, selection and process. */
import { sumCells } from "./cells.js";
import { FRAME, data, derived, readColumn } from "./data.js";
import { bucketCount, currentEvent, selection, state, taskFilter } from "./state.js";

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
  return Array.from(readColumn(data.frames.names), (text, frame) => {
    const name = data.texts[text];
    const file = data.texts[files[frame]];
    const label = kinds[frame] !== FRAME.UNKNOWN ? name : file.startsWith("[") ? file : `[${file}]`;
    return { name, file, label, kind: kinds[frame] };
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
 */
function sumStacks(cells, buckets) {
  return sumCells(cells, buckets, taskFilter(currentEvent()), "items", stackTree().parents.length);
}

/** The comparison that was asked for, if there is anything to compare with. */
export function comparison() {
  if (state.compare === "rest" && !selection().isAll) return "rest";
  return state.compare === "baseline" && currentEvent().baseline ? "baseline" : "";
}

const wholeWeights = derived(() => [currentEvent(), state.pid, state.idle], () => {
  return sumStacks(currentEvent().cells, { first: 0, last: bucketCount() }).weights;
});

/** @param {Float64Array} selected */
function referenceCosts(selected) {
  const { baseline } = currentEvent();
  if (comparison() === "rest") return addCallers(wholeWeights().map((whole, stack) => whole - selected[stack]));
  return comparison() && baseline ? addCallers(sumStacks(baseline, { first: 0, last: 1 }).weights) : null;
}

export const profile = derived(() => [currentEvent(), state.range, state.pid, state.idle, comparison()], () => {
  const { weights, counts } = sumStacks(currentEvent().cells, selection());
  return { costs: addCallers(weights), counts: addCallers(counts), reference: referenceCosts(weights) };
});

/**
 * Turns costs by stack into costs by frame.
 * @param {Costs} costs
 * @returns {Costs}
 */
export function costsByFrame(costs) {
  const { frames, outermost } = stackTree();
  const self = new Float64Array(frameTable().length);
  const total = new Float64Array(self.length);
  for (let stack = 1; stack < frames.length; stack++) {
    self[frames[stack]] += costs.self[stack];
    if (outermost[stack]) total[frames[stack]] += costs.total[stack];
  }
  return { self, total };
}

/** @param {string} search Text in any case, or a /pattern/. */
function makeMatcher(search) {
  try {
    const pattern = /^\/.+\/$/.test(search) && new RegExp(search.slice(1, -1), "i");
    if (pattern) return (/** @type {string} */ text) => pattern.test(text);
  } catch {
    // What is no pattern is looked for as it stands.
  }
  const lower = search.toLowerCase();
  return (/** @type {string} */ text) => text.toLowerCase().includes(lower);
}

/** By frame, 1 if the search finds it; null without a search. */
export const matches = derived(() => [state.search], () => {
  const matcher = makeMatcher(state.search);
  return state.search ? Uint8Array.from(frameTable(), (frame) => Number(matcher(frame.label))) : null;
});

/** The weight of the stacks that have a match anywhere. */
export function matchedWeight() {
  const found = matches();
  const { parents, frames } = stackTree();
  const { self } = profile().costs;
  const inside = new Uint8Array(parents.length);
  let weight = 0;
  for (let stack = 1; found && stack < parents.length; stack++) {
    inside[stack] = inside[parents[stack]] | found[frames[stack]];
    weight += inside[stack] * self[stack];
  }
  return weight;
}
