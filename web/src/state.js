/* What the reader has chosen. It lives in the URL's fragment, so that a link or the Back button restores it. */
import { data } from "./data.js";
import { clamp } from "./units.js";

/** @typedef {{ start: number, end: number }} Range */

/** Every value is a string, as in the URL. Ranges are "START-END" in nanoseconds. */
const DEFAULT_STATE = {
  event: "",
  range: "",
  /** The stretch that the time axis shows. */
  zoom: "",
  pid: "",
  /** Within that process, as threadKey gives it. */
  thread: "",
  idle: "",
  heat: "1",
  tab: "flame",
  search: "",
  invert: "",
  /** "rest" or "baseline". */
  compare: "",
  /** The names of the frames that lead to the zoomed one, joined by semicolons. */
  focus: "",
  /** The order of the table of functions, and of those of processes and threads. */
  sort: "",
  tasksort: "",
  /** One of the event's cases, as "TID@START". */
  case: "",
  /** The range that was selected before that case took its place. The list of cases stays with it. */
  listed: "",
  /** The explanation on the card of causes. */
  cause: "",
  /** A range of durations. */
  lasting: "",
  lanes: "",
  /** The index of the first CPU in an opened band. */
  band: "",
  /** The CPU whose lane is marked. */
  cpu: "",
};

export const state = { ...DEFAULT_STATE };
let onStateChange = () => {};

/** @param {string} fragment */
function parseState(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  for (const [key, value] of Object.entries(DEFAULT_STATE)) Object.assign(state, { [key]: given.get(key) ?? value });
}

/**
 * @param {Partial<typeof state>} changes
 * @param {{ transient?: boolean }} [options] A transient change, such as typing, adds no step to the history.
 */
export function update(changes, { transient = false } = {}) {
  Object.assign(state, changes);
  if (!state.case) state.listed = "";
  const defaults = new Map(Object.entries(DEFAULT_STATE));
  const fragment = `#${new URLSearchParams(Object.entries(state).filter(([key, now]) => now !== defaults.get(key)))}`;
  try {
    if (fragment !== location.hash) history[transient ? "replaceState" : "pushState"](null, "", fragment);
  } catch {
    // A sandboxed preview has no history, and the page works without one.
  }
  onStateChange();
}

/** @param {"idle" | "heat" | "invert"} key */
export function toggle(key) {
  update({ [key]: state[key] ? "" : "1", ...(key === "invert" && { focus: "" }) });
}

/** @param {() => void} listener */
export function watchState(listener) {
  onStateChange = listener;
  parseState(location.hash);
  addEventListener("popstate", () => {
    parseState(location.hash);
    listener();
  });
}

/** @param {string} text */
export function parseRange(text) {
  const [start, end] = text.split("-").map(Number);
  return start >= 0 && end > start && Number.isFinite(end) ? { start, end } : null;
}

/** @param {Range} range */
export function rangeText({ start, end }) {
  return `${Math.max(0, Math.floor(start))}-${Math.ceil(end)}`;
}

export function currentEvent() {
  return data.events.find((event) => event.name === state.event) ?? data.events[0];
}

/** @param {string} name */
export function chooseEvent(name) {
  update({ event: name, focus: "", case: "", lasting: "" });
}

export function bucketCount() {
  return Math.ceil(data.duration / data.bucket_ns);
}

/** The selection, widened to whole buckets: those from `first` up to `last`. Without one, everything. */
export function selection() {
  const range = parseRange(state.range);
  const first = range ? clamp(Math.floor(range.start / data.bucket_ns), 0, bucketCount() - 1) : 0;
  const last = range ? clamp(Math.ceil(range.end / data.bucket_ns), first + 1, bucketCount()) : bucketCount();
  const end = Math.min(data.duration, last * data.bucket_ns);
  return { first, last, start: first * data.bucket_ns, end, isAll: last - first === bucketCount() };
}

/** @returns {Range} */
export function visibleRange() {
  const range = parseRange(state.zoom);
  if (!range || range.start >= data.duration) return { start: 0, end: data.duration };
  return { start: range.start, end: Math.min(range.end, data.duration) };
}

/**
 * The `zoom` that shows `length` from `start`, as far as the recording allows.
 * @param {number} start
 * @param {number} length
 */
export function zoomText(start, length) {
  const SHORTEST = 100;
  length = Math.max(length, SHORTEST);
  start = clamp(start, 0, data.duration - length);
  return length >= data.duration ? "" : rangeText({ start, end: start + length });
}

/** @param {import("./format.js").StoredEvent} event Samples of the idle task would drown the work. */
export function hidesIdle(event) {
  return Boolean(event.idle) && !state.idle && !state.pid;
}

/** @param {import("./format.js").Task} task Tells it from the other tasks of its process. */
export function threadKey(task) {
  return task.tid === undefined ? `named ${task.name}` : String(task.tid);
}

/** @param {import("./format.js").Task} task Of the recording, not the baseline. */
export function isChosenTask(task) {
  return String(task.pid) === state.pid && (!state.thread || threadKey(task) === state.thread);
}

/** What taskFilter depends on, besides the event. */
export function filterState() {
  return [state.pid, state.thread, state.idle];
}

/** The latest of the recording's tasks that the filters name, if they name any. */
export function chosenTask() {
  return data.tasks.findLast((task) => !task.baseline && isChosenTask(task));
}

/**
 * By task, 1 if it passes the filters.
 * @param {import("./format.js").StoredEvent} event
 * @param {boolean} [byName] Takes in all of the same name, as ids mean nothing in a baseline.
 */
export function taskFilter(event, byName = false) {
  const chosen = chosenTask();
  return Uint8Array.from(data.tasks, (task) => {
    if (!chosen) return Number(task.pid !== 0 || !hidesIdle(event));
    if (!byName) return Number(!task.baseline && isChosenTask(task));
    return Number(task.process === chosen.process && (!state.thread || task.name === chosen.name));
  });
}
