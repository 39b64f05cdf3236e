/* The longest spans: their list, and which of them is open. */
import { cached, data, derived, readColumn, readSignedColumn, wallClock } from "./data.js";
import { barCell, button, byId, el, fill, refill } from "./dom.js";
import { currentEvent, parseRange, rangeText, selection, state, taskFilter, update, zoomText } from "./state.js";
import { formatDuration, formatOffset } from "./units.js";

/** @import { StoredEvent } from "./format.js" */
/** @typedef {ReturnType<typeof casesOf>[number]} Case */

export const CASE_FLAG = { OPEN_START: 1, OPEN_END: 2, APPROXIMATE: 4, BY_INTERRUPT: 8 };
const CASES_LISTED = 40;

/** Longest first. */
export const casesOf = cached((/** @type {StoredEvent} */ event) => {
  if (!event.span) return [];
  const { starts, ...stored } = event.span.cases;
  const columns = Object.fromEntries(Object.entries(stored).map(([name, column]) => [name, readColumn(column)]));
  return Array.from(readSignedColumn(starts), (start, index) => ({
    event,
    start,
    end: start + columns.durations[index],
    cpuWait: columns.cpu_waits[index],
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

/** @param {Case} one */
export function caseKey(one) {
  return `${one.tid}@${one.start}`;
}

/** @type {() => Case | undefined} */
export const openedCase = derived(() => [currentEvent(), state.case], () => {
  return state.case ? casesOf(currentEvent()).find((one) => caseKey(one) === state.case) : undefined;
});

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
  if (["span:offcpu", "span:wakeup", "span:cpu-wait"].includes(one.event.name)) return one;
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
  return wallClock(time).split(" ")[1] ?? (time < 0 ? "before 0 s" : formatOffset(time, Math.min(1e6, data.bin_ns)));
}

/**
 * Selects a stretch, and shows it with some room on both sides.
 * @param {import("./state.js").Range} range
 * @param {Partial<typeof state>} more
 */
export function showStretch({ start, end }, more) {
  const length = Math.max(end - start, 1);
  update({ range: rangeText({ start, end: start + length }), zoom: zoomText(start - 2 * length, 5 * length), ...more });
}

/** @param {Case} one */
export function openCase(one) {
  const listed = openedCase() ? state.listed : state.range;
  const others = one.event !== currentEvent() && { focus: "", lasting: "" };
  showStretch(one, { event: one.event.name, case: caseKey(one), listed, ...others });
}

export function closeCase() {
  update({ case: "", zoom: "", range: state.listed });
}

function listedRange() {
  return openedCase() ? parseRange(state.listed) ?? { start: 0, end: data.duration } : selection();
}

/** @param {Case} one Whether it neither begins nor ends in a range that was selected. */
function lastsThroughout(one) {
  const { start, end } = listedRange();
  return end - start < data.duration && one.start < start && one.end > end;
}

/** Those that last throughout the selection come last, or a few idle threads would head every list. */
function listedCases() {
  const range = listedRange();
  const filter = taskFilter(currentEvent());
  const lasting = parseRange(state.lasting) ?? { start: 0, end: Infinity };
  const [within, throughout] = /** @type {Case[][]} */ ([[], []]);
  for (const one of casesOf(currentEvent())) {
    const duration = one.end - one.start;
    const overlaps = one.start < range.end && Math.max(one.end, one.start + 1) > range.start;
    if (!overlaps || !filter[one.task] || duration < lasting.start || duration >= lasting.end) continue;
    (lastsThroughout(one) ? throughout : within).push(one);
    if (within.length === CASES_LISTED) break;
  }
  return [...within, ...throughout.slice(0, CASES_LISTED)];
}

/** @param {Case} one */
export function revealCase(one) {
  openCase(one);
  byId("case").scrollIntoView({ block: "nearest" });
}

/** @param {number} step Opens the next or the previous case in the list. */
export function stepCase(step) {
  const listed = listedCases();
  const next = listed[listed.findIndex((one) => one === openedCase()) + step];
  if (next) revealCase(next);
}

/**
 * @param {Case} one
 * @param {number} longest
 */
function caseRow(one, longest) {
  const detail = [lastsThroughout(one) && "throughout", one.detail].filter(Boolean).join(" · ");
  const row = el(
    "tr",
    one === openedCase() ? "chosen" : "",
    barCell((one.end - one.start) / longest, caseDuration(one)),
    el("td", "when", button("link", () => {}, momentLabel(one.start))),
    el("td", "thread", threadLabel(one.name, one.tid)),
    Object.assign(el("td", "detail", detail), { title: detail }),
  );
  row.addEventListener("click", () => (one === openedCase() ? closeCase() : revealCase(one)));
  return row;
}

export function drawCases() {
  const listed = listedCases();
  const longest = Math.max(0, ...listed.map(({ start, end }) => end - start));
  const headings = [el("th", "number", "Duration"), el("th", "when", "Start"), el("th", "", "Thread"), el("th", "")];
  const rows = listed.map((one) => caseRow(one, longest));
  const limit = currentEvent().span?.all_cases_above ?? null;
  const none = limit === null ? "None in this selection." : "None is kept here. view --time makes a page with more.";
  refill(
    byId("cases"),
    el("table", "", el("thead", "", el("tr", "", ...headings)), el("tbody", "", ...rows)),
    !rows.length && el("p", "status", none),
  );
  const last = listed[CASES_LISTED - 1];
  const isWhole = limit === null || (last && !lastsThroughout(last) && last.end - last.start >= limit);
  const lasting = parseRange(state.lasting);
  const bounds = lasting && `${formatDuration(lasting.start)} to ${formatDuration(lasting.end)} ✕`;
  fill(
    byId("cases-note"),
    !isWhole && `All above ${formatDuration(limit)} are kept, and some below.`,
    bounds && button("chip", () => update({ lasting: "" }), bounds),
  );
}
