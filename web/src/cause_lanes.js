/* The path of an explanation, across the lanes of its threads. A wait for a CPU gets that CPU's lane. */
import { threadLabel } from "./cases.js";
import { ownFunction, stepsOf } from "./causes.js";
import { button, el } from "./dom.js";
import { formatDuration, plural, roundStep } from "./units.js";

/** @import { Step } from "./causes.js" */
/** @import { Explained } from "./format.js" */

const MOST_PATH_LANES = 10;
const PATH_TICKS = 6;
/** As a share of the case. */
const SHORTEST_LABELLED = 0.05;

/** @param {Step} step */
function laneKeyOf(step) {
  return step.kind === "cpu-wait" ? `cpu ${step.cpu}` : String(step.tid);
}

/** @param {Step} step */
function stepThread(step) {
  return step.tid === 0 ? "the idle task" : step.tid < 0 ? "another task" : threadLabel(step.name, step.tid);
}

/** @param {number} cpu */
function cpuLabel(cpu) {
  return cpu < 0 ? "a CPU" : `CPU ${cpu}`;
}

/** @param {Step} step */
function stepActivity(step) {
  if (step.kind !== "blocked" || !step.waitsFor) return step.kind;
  return `waits for a ${step.waitsFor === "cpu" ? "CPU" : step.waitsFor}`;
}

/** @param {Step} step */
export function describeStep(step) {
  const length = formatDuration(step.length);
  if (step.kind === "cpu-wait") return `${stepThread(step)} held ${cpuLabel(step.cpu)} for ${length}`;
  return `${stepThread(step)}: ${stepActivity(step)}, ${length}`;
}

/** @param {Explained} one Gives the lanes that hold most of the path, the case's own thread first. */
function pathLanes(one) {
  /** @type {Map<string, { key: string, label: string, depth: number, length: number, steps: Step[] }>} */
  const lanes = new Map();
  for (const step of stepsOf(one)) {
    const key = laneKeyOf(step);
    const label = step.kind === "cpu-wait" ? `on ${cpuLabel(step.cpu)}` : stepThread(step);
    const lane = lanes.get(key) ?? { key, label, depth: Infinity, length: 0, steps: [] };
    lanes.set(key, lane);
    lane.label = label; // A thread goes by its latest name, as before an exec it has its parent's.
    lane.depth = Math.min(lane.depth, step.kind === "cpu-wait" ? Number.MAX_SAFE_INTEGER : step.depth);
    lane.length += step.length;
    lane.steps.push(step);
  }
  const longest = [...lanes.values()].sort((a, b) => Number(!b.depth) - Number(!a.depth) || b.length - a.length);
  const shown = longest.slice(0, MOST_PATH_LANES).sort((a, b) => a.depth - b.depth);
  return { shown, omitted: longest.length - shown.length };
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, number>} values
 */
function withNumbers(element, values) {
  for (const [name, value] of Object.entries(values)) element.style.setProperty(`--${name}`, String(value));
  return element;
}

/** @param {HTMLElement[]} boxes Makes them one stop of the Tab key, within which the arrow keys choose. */
function addArrowKeys(boxes) {
  boxes.forEach((box, index) => {
    box.tabIndex = index ? -1 : 0;
    box.addEventListener("keydown", (event) => {
      const next = boxes[index + Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft")];
      if (!next || next === box || event.altKey) return;
      event.preventDefault();
      [box.tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
      next.click();
    });
  });
}

/**
 * @param {Explained} one
 * @param {(step: Step, box: HTMLElement) => void} choose
 */
export function causeLanes(one, choose) {
  const { shown, omitted } = pathLanes(one);
  const rowOf = new Map(shown.map(({ key }, row) => [key, row]));
  const [boxes, arrows] = /** @type {HTMLElement[][]} */ ([[], []]);
  for (const step of stepsOf(one)) {
    const row = rowOf.get(laneKeyOf(step));
    if (row === undefined) continue;
    const [start, length] = [step.start / one.duration, step.length / one.duration];
    const text = [step.kind === "cpu-wait" ? stepThread(step) : stepActivity(step), ownFunction(step.stack)];
    const label = length >= SHORTEST_LABELLED && text.filter(Boolean).join(" · ");
    const box = button("step", () => choose(step, box), label);
    box.dataset.kind = step.waitsFor === "cpu" ? "queued" : step.kind;
    box.title = describeStep(step);
    boxes.push(withNumbers(box, { row, start, length }));
    const from = rowOf.get(String(step.waker));
    if (from === undefined || from === row) continue;
    const arrow = el("i", from > row ? "wake up" : "wake down");
    arrows.push(withNumbers(arrow, { row: Math.min(from, row), rows: Math.abs(from - row), start: start + length }));
  }
  addArrowKeys(boxes);
  const tick = roundStep(one.duration / PATH_TICKS);
  const ticks = Array.from({ length: Math.ceil(one.duration / tick - 0.5) }, (_, index) => {
    return withNumbers(el("span", "tick", formatDuration(index * tick)), { start: index * tick / one.duration });
  });
  const left = [omitted && plural(omitted, "lane"), one.omitted_steps && plural(one.omitted_steps, "short step")];
  return el(
    "div",
    "path track",
    el("div", "path-labels", ...shown.map(({ label }) => Object.assign(el("div", "", label), { title: label }))),
    withNumbers(el("div", "path-chart", ...ticks, ...boxes, ...arrows), { rows: shown.length }),
    el("p", "status", arrows.length > 0 && "An arrow is a wake-up. ", "Choose a step for its stack.",
      left.some(Boolean) && ` Left out: ${left.filter(Boolean).join(" and ")}.`),
  );
}
