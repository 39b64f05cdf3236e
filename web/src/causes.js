/* What `explain` found: its cases, and the steps of their paths. */
import { cached, data, readColumn } from "./data.js";
import { state } from "./state.js";

/** @import { Explained } from "./format.js" */
/** @typedef {ReturnType<typeof stepsOf>[number]} Step */

/** @param {Explained} one Gives the `cause` that chooses it. */
export function causeKey(one) {
  return `${one.span}:${one.tid}@${one.true_start}`;
}

/** The cases that `explain` prints, and after those of one recording, the other worst cases of their spans. */
export function offeredCauses() {
  const { cases, worst } = data.causes;
  const [keys, spans] = [new Set(cases.map(causeKey)), new Set(cases.map(({ span }) => span))];
  return [...cases, ...worst.filter((one) => spans.has(one.span) && !keys.has(causeKey(one)))];
}

/** @returns {Explained | undefined} With many recordings, the default is the example of the commonest cause. */
export function chosenCause() {
  const { cases, files } = data.causes;
  const chosen = offeredCauses().find((one) => causeKey(one) === state.cause);
  return chosen ?? cases.find(({ group }) => files > 1 && group === 0) ?? cases[0];
}

/**
 * @param {{ event: { name: string }, tid: number, start: number }} span
 * @param {Explained} one
 */
export function explains(span, one) {
  return one.tid === span.tid && one.true_start === span.start && span.event.name === `span:${one.span}`;
}

/** @param {Parameters<typeof explains>[0]} span */
export function explanationOf(span) {
  return [...data.causes.cases, ...data.causes.worst].find((one) => explains(span, one));
}

/** @param {number} stack Gives its frames, innermost first. */
export function causeFrames(stack) {
  return data.causes.stacks[stack].map((frame) => ({ label: data.causes.names[frame >> 1], isOwn: frame % 2 > 0 }));
}

/** @param {number} stack Gives the innermost of the program's own functions, or "". */
export function ownFunction(stack) {
  return causeFrames(stack).find(({ isOwn }) => isOwn)?.label ?? "";
}

/** By time. Their starts count from the case's. */
export const stepsOf = cached((/** @type {Explained} */ one) => {
  const { names } = data.causes;
  const columns = Object.fromEntries(Object.entries(one.steps).map(([name, column]) => [name, readColumn(column)]));
  return Array.from(columns.starts, (start, index) => ({
    start,
    length: columns.lengths[index],
    depth: columns.depths[index],
    kind: names[columns.kinds[index]],
    name: names[columns.names[index]],
    waitsFor: names[columns.objects[index]],
    stack: columns.stacks[index],
    tid: columns.tids[index] - 1,
    waker: columns.wakers[index] - 1,
    cpu: columns.cpus[index] - 1,
  })).sort((a, b) => a.start - b.start || a.depth - b.depth);
});
