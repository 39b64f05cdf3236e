/* The longest spans: their list, and which of them is open. */
import { cached, data, readColumn, readSignedColumn, wallClock } from "./data.js";
import { barCell, button, byId, el, fill, refill } from "./dom.js";
import { currentEvent, parseRange, rangeText, selection, state, taskFilter, update, zoomText } from "./state.js";
import { formatDuration, formatOffset } from "./units.js";

/** @import { StoredEvent } from "./format.js" */
/** @typedef {ReturnType<typeof casesOf>[number]} Case */

export const CASE_FLAG = { OPEN_START: 1, OPEN_END: 2, APPROXIMATE: 4, BY_INTERRUPT: 8 };
const CASES_LISTED = 40;

/** The range that was selected before a case took its place: the list stays with it. */
let listedRange = { start: 0, end: Infinity };

/** Longest first. */
export const casesOf = cached((/** @type {StoredEvent} */ event) => {
  if (!event.span) return [];
  const { starts, ...stored } = event.span.cases;
  const columns = Object.fromEntries(Object.entries(stored).map(([name, column]) => [name, readColumn(column)]));
  return Array.from(readSignedColumn(starts), (start, index) => ({
    event,
    index,
    start,
    end: start + columns.durations[index],
    flags: columns.flags[index],
    task: columns.tasks[index],
    name: data.texts[columns.names[index]],
    tid: columns.tids[index] - 1,
    stack: columns.stacks[index],
    detail: data.texts[columns.details[index]],
    waker: columns.wakers[index] - 1,
    wakerName: data.texts[columns.waker_names[index]],
    wakerStack: columns.waker_stacks[index],
  }));
});

/** @returns {Case | undefined} */
export function openedCase() {
  return state.case ? casesOf(currentEvent())[Number(state.case)] : undefined;
}

/**
 * Gives the thread's other spans that share a fair part of this one's time, those that share most first.
 * @param {number} tid
 * @param {Case} one
 */
export function spansDuring(tid, one) {
  const LEAST_SHARE = 0.05;
  const overlap = (/** @type {Case} */ other) => Math.min(one.end, other.end) - Math.max(one.start, other.start);
  const others = data.events.flatMap((event) => casesOf(event).filter((other) => {
    return other.tid === tid && other !== one && overlap(other) > LEAST_SHARE * (one.end - one.start);
  }));
  return others.sort((a, b) => overlap(b) - overlap(a));
}

/**
 * A span such as a request has no waker, but a wait that fills most of it does, and tells where the time went.
 * @param {Case} one
 */
export function explainingWait(one) {
  if (["span:offcpu", "span:wakeup"].includes(one.event.name)) return one;
  const wait = spansDuring(one.tid, one).find((other) => other.event.name === "span:offcpu");
  return wait && 2 * (Math.min(one.end, wait.end) - Math.max(one.start, wait.start)) > one.end - one.start ? wait : one;
}

/**
 * @param {string} name
 * @param {number} tid
 */
export function threadLabel(name, tid) {
  return tid < 0 ? name : `${name} (${tid})`;
}

/** @param {Case} one */
export function isComplete(one) {
  return !(one.flags & (CASE_FLAG.OPEN_START | CASE_FLAG.OPEN_END));
}

/** @param {Case} one */
export function caseDuration(one) {
  return `${isComplete(one) ? "" : "≥ "}${formatDuration(one.end - one.start)}`;
}

/** @param {number} time */
export function momentLabel(time) {
  return wallClock(time).split(" ")[1] ?? formatOffset(time, Math.min(1e6, data.bin_ns));
}

/**
 * Selects the case's time, and shows it with some room on both sides.
 * @param {Case} one
 */
export function openCase(one) {
  const length = Math.max(one.end - one.start, 1);
  update({
    event: one.event.name,
    case: String(one.index),
    range: rangeText({ start: one.start, end: one.start + length }),
    zoom: zoomText(one.start - 2 * length, 5 * length),
    ...(one.event !== currentEvent() && { focus: "", lasting: "" }),
  });
  byId("case").scrollIntoView({ block: "nearest" });
}

export function closeCase() {
  const isAll = listedRange.start === 0 && listedRange.end >= data.duration;
  update({ case: "", zoom: "", range: isAll ? "" : rangeText(listedRange) });
}

function listedCases() {
  if (!openedCase()) listedRange = selection();
  const filter = taskFilter(currentEvent());
  const lasting = parseRange(state.lasting) ?? { start: 0, end: Infinity };
  const listed = [];
  for (const one of casesOf(currentEvent())) {
    const duration = one.end - one.start;
    const overlaps = one.start < listedRange.end && Math.max(one.end, one.start + 1) > listedRange.start;
    if (overlaps && filter[one.task] && duration >= lasting.start && duration < lasting.end) listed.push(one);
    if (listed.length === CASES_LISTED) break;
  }
  return listed;
}

/** @param {number} step Opens the next or the previous case in the list. */
export function stepCase(step) {
  const listed = listedCases();
  const next = listed[listed.findIndex((one) => one === openedCase()) + step];
  if (next) openCase(next);
}

/**
 * @param {Case} one
 * @param {number} longest
 */
function caseRow(one, longest) {
  const row = el(
    "tr",
    one === openedCase() ? "chosen" : "",
    barCell((one.end - one.start) / longest, caseDuration(one)),
    el("td", "when", button("link", () => {}, momentLabel(one.start))),
    el("td", "thread", threadLabel(one.name, one.tid)),
    el("td", "detail", one.detail),
  );
  row.addEventListener("click", () => (one === openedCase() ? closeCase() : openCase(one)));
  return row;
}

export function drawCases() {
  const listed = listedCases();
  const longest = listed.length ? listed[0].end - listed[0].start : 0;
  const headings = [el("th", "number", "Duration"), el("th", "when", "Start"), el("th", "", "Thread"), el("th", "")];
  const rows = listed.map((one) => caseRow(one, longest));
  refill(
    byId("cases"),
    el("table", "", el("thead", "", el("tr", "", ...headings)), el("tbody", "", ...rows)),
    !rows.length && el("p", "status", "None in this selection."),
  );
  const limit = currentEvent().span?.all_cases_above ?? null;
  const last = listed.at(-1);
  const isWhole = limit === null || (last && listed.length === CASES_LISTED && last.end - last.start >= limit);
  const lasting = parseRange(state.lasting);
  const bounds = lasting && `${formatDuration(lasting.start)} to ${formatDuration(lasting.end)} ✕`;
  fill(
    byId("cases-note"),
    !isWhole && `All above ${formatDuration(limit)} are kept, and some below.`,
    bounds && button("chip", () => update({ lasting: "" }), bounds),
  );
}
