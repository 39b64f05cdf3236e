/* Finds functions by text, by a "whole name" or by a /pattern/. */
import { derived } from "./data.js";
import { el } from "./dom.js";
import { frameTable, profile, stackTree } from "./profile.js";
import { state, update } from "./state.js";

/** @typedef {{ found: Uint8Array | null, problem: string }} SearchResult By frame, 1 if it matches. */

const PATTERN_TIMEOUT_MS = 3000;
/** A pattern can take for ever, and only a worker can be stopped. */
const PATTERN_WORKER = `onmessage = ({ data: { pattern, labels } }) => {
  postMessage(Uint8Array.from(labels, (label) => pattern.test(label)));
};`;

let stopPattern = () => {};

/**
 * Fills in the result later, and has the page drawn again.
 * @param {RegExp} pattern
 * @param {SearchResult} result
 */
function startPattern(pattern, result) {
  const url = URL.createObjectURL(new Blob([PATTERN_WORKER], { type: "text/javascript" }));
  const worker = new Worker(url);
  const finish = (/** @type {SearchResult} */ outcome) => {
    stopPattern();
    Object.assign(result, outcome);
    update({}, { transient: true });
  };
  const timer = setTimeout(() => finish({ found: null, problem: "The pattern takes too long" }), PATTERN_TIMEOUT_MS);
  stopPattern = () => {
    clearTimeout(timer);
    worker.terminate();
    URL.revokeObjectURL(url);
  };
  worker.onmessage = (message) => finish({ found: message.data, problem: "" });
  worker.onerror = () => finish({ found: null, problem: "The pattern could not be run" });
  worker.postMessage({ pattern, labels: frameTable().map(({ label }) => label) });
}

/** @param {string} search @returns {(name: string) => boolean} */
function textMatcher(search) {
  if (/^".+"$/s.test(search)) return (name) => name === search.slice(1, -1);
  const lower = search.toLowerCase();
  return (name) => name.toLowerCase().includes(lower);
}

/** @type {() => SearchResult} */
export const searchResult = derived(() => [state.search], () => {
  stopPattern();
  if (!state.search) return { found: null, problem: "" };
  if (!/^\/.+\/$/s.test(state.search)) {
    const matcher = textMatcher(state.search);
    return { found: Uint8Array.from(frameTable(), ({ label }) => Number(matcher(label))), problem: "" };
  }
  try {
    const result = { found: null, problem: "Searching…" };
    startPattern(new RegExp(state.search.slice(1, -1), "i"), result);
    return result;
  } catch (error) {
    return { found: null, problem: error instanceof SyntaxError ? "Not a valid pattern" : String(error) };
  }
});

export function matches() {
  return searchResult().found;
}

/** The stacks that end in a match, costliest first, and the weight of all that have one anywhere. */
export const matchedStacks = derived(() => [matches(), profile()], () => {
  const found = matches();
  const { parents, frames } = stackTree();
  const { self, total } = profile().costs;
  const inside = new Uint8Array(parents.length);
  const stacks = [];
  let weight = 0;
  for (let stack = 1; found && stack < parents.length; stack++) {
    inside[stack] = inside[parents[stack]] | found[frames[stack]];
    weight += inside[stack] * self[stack];
    if (found[frames[stack]] && total[stack] > 0) stacks.push(stack);
  }
  return { weight, stacks: stacks.sort((a, b) => total[b] - total[a]) };
});

/** @param {string} name Of a match. Marks the text that was looked for, or else all of it. */
export function markMatch(name) {
  if (!matches()) return [name];
  const at = name.toLowerCase().indexOf(state.search.toLowerCase());
  const [start, end] = at < 0 ? [0, name.length] : [at, at + state.search.length];
  return [name.slice(0, start), el("mark", "", name.slice(start, end)), name.slice(end)];
}
