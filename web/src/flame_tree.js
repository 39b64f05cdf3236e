/* The boxes of a flame graph. Children are found only for boxes that are wide enough to be drawn. */
import { derived } from "./data.js";
import { frameTable, profile, stackTree } from "./profile.js";
import { state } from "./state.js";

/**
 * @typedef {object} Box
 * @property {Box | null} parent
 * @property {number} frame -1 for the root.
 * @property {number} weight
 * @property {number} count
 * @property {number} reference Its weight in what is compared with.
 * @property {number[]} stacks From callers down: its one stack. Inverted: pairs of a costly stack and a caller of it.
 * @property {Box[]} [children]
 */

/** @param {Box} parent */
function calleesOf(parent) {
  const { frames, firstChild, nextSibling } = stackTree();
  const { costs, counts, reference } = profile();
  /** @type {Box[]} */
  const boxes = [];
  for (let stack = firstChild[parent.stacks[0]]; stack; stack = nextSibling[stack]) {
    if (costs.total[stack] <= 0) continue;
    boxes.push({
      parent,
      frame: frames[stack],
      weight: costs.total[stack],
      count: counts.total[stack],
      reference: reference ? reference.total[stack] : 0,
      stacks: [stack],
    });
  }
  // By name, so that a function keeps its place when the selection moves.
  const table = frameTable();
  const before = (/** @type {Box} */ a, /** @type {Box} */ b) => table[a.frame].label < table[b.frame].label;
  return boxes.sort((a, b) => (parent.parent ? Number(before(b, a)) - Number(before(a, b)) : b.weight - a.weight));
}

/** @param {Box} parent */
function callersOf(parent) {
  const { frames, parents } = stackTree();
  const { costs, counts, reference } = profile();
  /** @type {Map<number, Box>} */
  const boxes = new Map();
  for (let i = 0; i < parent.stacks.length; i += 2) {
    const stack = parent.stacks[i];
    const caller = parent.stacks[i + 1];
    if (!caller) continue;
    const frame = frames[caller];
    let box = boxes.get(frame);
    if (!box) boxes.set(frame, box = { parent, frame, weight: 0, count: 0, reference: 0, stacks: [] });
    box.weight += costs.self[stack];
    box.count += counts.self[stack];
    box.reference += reference ? reference.self[stack] : 0;
    box.stacks.push(stack, parents[caller]);
  }
  return [...boxes.values()].filter((box) => box.weight > 0).sort((a, b) => b.weight - a.weight);
}

/** @param {Box} box */
export function childrenOf(box) {
  box.children ??= state.invert ? callersOf(box) : calleesOf(box);
  return box.children;
}

/** @type {() => Box} */
export const rootBox = derived(() => [profile(), state.invert], () => {
  const { costs, counts, reference } = profile();
  const stacks = state.invert ? [] : [0];
  for (let stack = 1; state.invert && stack < costs.self.length; stack++) {
    if (costs.self[stack] > 0 || reference?.self[stack]) stacks.push(stack, stack);
  }
  const weight = costs.total[0];
  return { parent: null, frame: -1, weight, count: counts.total[0], reference: reference?.total[0] ?? 0, stacks };
});

/** @param {Box} box Gives the boxes from the root down to it. */
export function lineOf(box) {
  const line = [];
  for (let at = /** @type {Box | null} */ (box); at; at = at.parent) line.push(at);
  return line.reverse();
}

/** The frames whose label another frame has too. */
const twinFrames = derived(() => [], () => {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { label } of frameTable()) counts.set(label, (counts.get(label) ?? 0) + 1);
  return frameTable().map(({ label }) => counts.get(label) !== 1);
});

/** @param {number} frame Gives its part of a path: a name, as that still holds when the page is made again. */
function pathStep(frame) {
  const { label, file } = frameTable()[frame];
  const parts = twinFrames()[frame] || !label ? [label, file] : [label];
  return parts.map((part) => part.replace(/[%;@]/g, encodeURIComponent)).join("@");
}

/** @param {Box} box Gives the `focus` that zooms to it. */
export function pathOf(box) {
  return lineOf(box).slice(1).map(({ frame }) => pathStep(frame)).join(";");
}

/** @param {number} stack Gives the `focus` that zooms to it, while the graph is not inverted. */
export function pathOfStack(stack) {
  const { parents, frames } = stackTree();
  const steps = [];
  for (; stack; stack = parents[stack]) steps.push(pathStep(frames[stack]));
  return steps.reverse().join(";");
}

/** @param {string} path Gives the box there, or the last one on the way that the selection has. */
export function boxAt(path) {
  const nameIn = (/** @type {string} */ step) => step.split("@")[0];
  let box = rootBox();
  for (const step of path ? path.split(";") : []) {
    const named = childrenOf(box).filter(({ frame }) => nameIn(pathStep(frame)) === nameIn(step));
    if (!named.length) break;
    box = named.find(({ frame }) => pathStep(frame) === step) ?? named[0];
  }
  return box;
}
