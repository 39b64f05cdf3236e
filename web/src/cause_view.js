/* One explanation: its sentence, its path, its causes by size and its chain. Each of those opens a stack. */
import { momentLabel } from "./cases.js";
import { causeLanes, describeStep } from "./cause_lanes.js";
import { causeFrames, ownFunction, stepsOf } from "./causes.js";
import { data } from "./data.js";
import { barCell, button, el, fill } from "./dom.js";
import { revealOwnFrames, stackColumn } from "./stack_view.js";
import { formatDuration, formatShare, plural } from "./units.js";

/** @import { Cause, Explained } from "./format.js" */
/** @typedef {(source: HTMLElement, title: string, stack: number, ...notes: string[]) => void} StackOpener */

/** Smaller causes are summed into one row. */
const SMALLEST_CAUSE = 0.01;

/**
 * @param {Explained} one
 * @param {Cause} cause
 */
function causeSubject(one, cause) {
  if (cause.kind !== "cpu-wait") return cause.thread;
  const held = stepsOf(one).filter(({ kind, tid, cpu }) => kind === "cpu-wait" && tid === cause.tid && cpu >= 0);
  const cpus = [...new Set(held.map(({ cpu }) => cpu))].sort((a, b) => a - b);
  // The steps that were left out may have been on other CPUs.
  const isWhole = held.reduce((sum, { length }) => sum + length, 0) >= cause.ns;
  return `behind ${cause.thread}${cpus.length ? `${isWhole ? "" : ", partly"} on CPU ${cpus.join(", ")}` : ""}`;
}

/**
 * @param {Explained} one
 * @param {StackOpener} openStack
 */
function causeTable(one, openStack) {
  const shown = one.causes.filter(({ ns }, index) => !index || ns >= SMALLEST_CAUSE * one.duration);
  const sizeCells = (/** @type {number} */ ns) => {
    return [barCell(ns / one.duration, formatDuration(ns)), el("td", "number", formatShare(ns / one.duration))];
  };
  const rows = shown.map((cause) => {
    const subject = causeSubject(one, cause);
    const name = ownFunction(cause.stack);
    const kind = el("td", "kind", cause.kind);
    kind.dataset.kind = cause.kind;
    const link = button("link", () => {}, subject, name && " in ", name && el("b", "", name));
    const row = el("tr", "", ...sizeCells(cause.ns), kind, el("td", "", link));
    const notes = [...cause.details, cause.gap ?? "", cause.remedy ? `This would have told: ${cause.remedy}` : ""];
    row.addEventListener("click", () => openStack(row, `${cause.kind}: ${subject}`, cause.stack, ...notes));
    return row;
  });
  const rest = one.duration - shown.reduce((sum, { ns }) => sum + ns, 0);
  if (rest > 0) rows.push(el("tr", "", ...sizeCells(rest), el("td", "muted", "smaller"), el("td", "")));
  rows[0].click();
  return el("table", "causes", el("tbody", "", ...rows));
}

/**
 * @param {Explained} one
 * @param {string} spanDetail The span's arguments, for a case that has none of its own.
 */
export function causeView(one, spanDetail) {
  const stackPlace = el("div", "");
  /** @type {HTMLElement | undefined} */
  let opened;
  /** @type {StackOpener} */
  const openStack = (source, title, stack, ...notes) => {
    opened?.classList.remove("chosen");
    (opened = source).classList.add("chosen");
    fill(stackPlace, stackColumn(title, causeFrames(stack), ...notes));
    revealOwnFrames(stackPlace);
  };
  const links = one.chain.map((link) => {
    const item = el("li", "", button("link", () => openStack(item, link.thread, link.stack), link.text));
    return item;
  });
  const facts = [
    one.thread,
    `from ${momentLabel(one.start)}`,
    data.causes.files > 1 && one.file,
    one.usual_count > 0 && `usually ${formatDuration(one.usual_ns)}, the median of ${plural(one.usual_count, "span")}`,
  ];
  const fields = (one.fields.length ? one.fields : [spanDetail]).map((field) => field && el("code", "field", field));
  return el(
    "div",
    "cause",
    el("p", "summary", one.summary),
    el("p", "status", facts.filter(Boolean).join(" · "), ...fields),
    causeLanes(one, (step, box) => openStack(box, describeStep(step), step.stack)),
    el(
      "div",
      "columns",
      el("div", "", el("h3", "", "Causes"), causeTable(one, openStack),
        links.length > 0 && el("h3", "", "Chain"), el("ol", "chain", ...links)),
      stackPlace,
    ),
  );
}
