/* The buttons, the filters, the theme and the keyboard. */
import { panBy, toggleZoom, zoomBy } from "./axis.js";
import { closeCase, stepCase } from "./cases.js";
import { sumCells } from "./cells.js";
import { data, derived, eventLabel, formatWeight } from "./data.js";
import { byId, el, fill, setPressed } from "./dom.js";
import { comparison, matchedWeight, profile } from "./profile.js";
import { bucketCount, chooseEvent, currentEvent, rangeText, selection, state, toggle, update } from "./state.js";
import { clamp, formatDuration, formatOffset, formatSeconds, formatShare, plural } from "./units.js";

/** The menu lists this many; the table of processes reaches the rest. */
const MOST_PROCESSES = 300;
export const PROFILE_TABS = ["flame", "functions", "processes"];

const processMenu = /** @type {HTMLSelectElement} */ (byId("process"));
const eventMenu = /** @type {HTMLSelectElement} */ (byId("event"));
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const helpDialog = /** @type {HTMLDialogElement} */ (byId("help"));

/**
 * @param {string} value
 * @param {string} text
 */
function menuItem(value, text) {
  return Object.assign(el("option", "", text), { value });
}

const fillProcessMenu = derived(() => [currentEvent(), state.pid], () => {
  const everyone = new Uint8Array(data.tasks.length).fill(1);
  const always = { first: 0, last: bucketCount() };
  const { weights } = sumCells(currentEvent().cells, always, everyone, "tasks", everyone.length);
  /** @type {Map<string, { pid: string, text: string, weight: number }>} */
  const processes = new Map();
  data.tasks.forEach((task, index) => {
    if (task.baseline) return;
    const pid = String(task.pid);
    const text = task.pid === null || task.pid < 0 ? task.process : `${task.process} (${pid})`;
    processes.set(pid, { pid, text, weight: weights[index] + (processes.get(pid)?.weight ?? 0) });
  });
  const listed = [...processes.values()].sort((a, b) => b.weight - a.weight).filter(({ pid }, index) => {
    return index < MOST_PROCESSES || pid === state.pid;
  });
  fill(processMenu, menuItem("", "All processes"), ...listed.map(({ pid, text }) => menuItem(pid, text)));
});

/** Forgets a process that this page has no cells for, such as one that was folded into the others. */
export function checkProcess() {
  if (!data.tasks.some((task) => !task.baseline && String(task.pid) === state.pid)) state.pid = "";
}

function drawSelectionBar() {
  const { start, end, isAll } = selection();
  const [from, to] = [start, end].map((time) => formatOffset(time, data.bin_ns));
  const stretch = `${from} – ${to} (${formatDuration(end - start)})`;
  fill(byId("selection"), isAll ? "Drag over the timeline to select" : stretch);
  byId("selection").className = isAll ? "status" : "selected";
  const times = [start, end].map((time) => formatSeconds(BigInt(data.origin_ns) + BigInt(time)));
  fill(byId("time-option"), isAll ? "" : `--time ${times.join(",")}`);
  byId("clear").hidden = isAll;
  byId("zoom-in").hidden = isAll || Boolean(state.zoom);
  byId("zoom-out").hidden = !state.zoom;
}

export function drawControls() {
  const event = currentEvent();
  const { costs, counts } = profile();
  fillProcessMenu();
  processMenu.value = state.pid;
  eventMenu.value = event.name;
  if (searchBox.value !== state.search) searchBox.value = state.search;
  drawSelectionBar();
  byId("idle").hidden = !event.idle || Boolean(state.pid);
  byId("invert").hidden = state.tab !== "flame";
  byId("compare-baseline").hidden = !event.baseline;
  /** @type {HTMLButtonElement} */ (byId("compare-rest")).disabled = selection().isAll;
  for (const key of /** @type {const} */ (["idle", "heat", "invert"])) setPressed(byId(key), Boolean(state[key]));
  for (const tab of PROFILE_TABS) setPressed(byId(`tab-${tab}`), state.tab === tab);
  for (const other of ["rest", "baseline"]) setPressed(byId(`compare-${other}`), comparison() === other);
  byId("compare-legend").hidden = !comparison() || state.tab !== "flame";
  const count = plural(counts.total[0], event.span ? "span" : "sample");
  fill(byId("profile-total"), `${formatWeight(event, costs.total[0])} in ${count}`);
  fill(byId("matched"), state.search && `${formatShare(matchedWeight() / costs.total[0])} matched`);
}

/** @param {string} other */
function toggleComparison(other) {
  update({ compare: comparison() === other ? "" : other, sort: "" });
}

/**
 * Moves or stretches the selection by a share of its length. Without one, selects the first tenth.
 * @param {number} move
 * @param {number} stretch
 */
function nudgeSelection(move, stretch) {
  const { first, last, isAll } = selection();
  const step = (/** @type {number} */ share) => Math.sign(share) * Math.ceil(Math.abs(share) * (last - first));
  const length = isAll ? Math.ceil(last / 10) : clamp(last - first + step(stretch), 1, bucketCount() - first);
  const start = isAll ? 0 : clamp(first + step(move), 0, bucketCount() - length);
  const range = rangeText({ start: start * data.bucket_ns, end: (start + length) * data.bucket_ns });
  update({ range, case: "" }, { transient: !isAll });
}

/** Undoes one thing at a time, the narrowest first. */
function stepBack() {
  if (state.focus) update({ focus: "" });
  else if (state.search) update({ search: "" });
  else if (state.case) closeCase();
  else if (state.range || state.zoom) update({ range: "", zoom: "" });
  else update({ pid: "", lasting: "" });
}

/** @param {number} step */
function stepEvent(step) {
  chooseEvent(data.events.at((data.events.indexOf(currentEvent()) + step) % data.events.length)?.name ?? "");
}

/** @param {() => void} redraw */
function setUpTheme(redraw) {
  const STORAGE_KEY = "perfreel-theme";
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  let chosen = "";
  try {
    chosen = localStorage.getItem(STORAGE_KEY) ?? "";
  } catch {
    // Without storage the choice lasts as long as the page.
  }
  const apply = () => (dataset.theme = chosen || (prefersDark.matches ? "dark" : "light"));
  apply();
  prefersDark.addEventListener("change", () => {
    apply();
    redraw();
  });
  byId("theme").addEventListener("click", () => {
    chosen = dataset.theme === "dark" ? "light" : "dark";
    apply();
    redraw();
    try {
      localStorage.setItem(STORAGE_KEY, chosen);
    } catch {
      // As above.
    }
  });
}

/** @type {Record<string, () => void>} */
const KEY_ACTIONS = {
  "/": () => searchBox.select(),
  "?": () => helpDialog.showModal(),
  "Escape": stepBack,
  "e": () => stepEvent(1),
  "E": () => stepEvent(-1),
  "p": () => processMenu.focus(),
  "[": () => nudgeSelection(-0.5, 0),
  "]": () => nudgeSelection(0.5, 0),
  "{": () => nudgeSelection(0, -0.25),
  "}": () => nudgeSelection(0, 0.25),
  "z": toggleZoom,
  "w": () => zoomBy(0.5),
  "s": () => zoomBy(2),
  "a": () => panBy(-0.2),
  "d": () => panBy(0.2),
  "h": () => toggle("heat"),
  "i": () => toggle("invert"),
  "c": () => toggleComparison("rest"),
  "b": () => toggleComparison("baseline"),
  "f": () => update({ tab: PROFILE_TABS[(PROFILE_TABS.indexOf(state.tab) + 1) % PROFILE_TABS.length], sort: "" }),
  "j": () => stepCase(1),
  "k": () => stepCase(-1),
  "l": () => update({ lanes: state.lanes ? "" : "cpus" }),
  "t": () => byId("theme").click(),
};

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const isCommand = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isCommand || helpDialog.open) return;
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.key === "Escape" || event.key === "Enter") event.target.blur();
  } else if (Object.hasOwn(KEY_ACTIONS, event.key)) {
    event.preventDefault();
    KEY_ACTIONS[event.key]();
  }
}

/** @param {() => void} redraw */
export function setUpControls(redraw) {
  setUpTheme(redraw);
  fill(eventMenu, ...data.events.map((event) => menuItem(event.name, eventLabel(event))));
  /** @type {Record<string, () => void>} */
  const clicks = {
    "clear": () => update({ range: "", case: "", zoom: "" }),
    "zoom-in": toggleZoom,
    "zoom-out": () => update({ zoom: "" }),
    "idle": () => toggle("idle"),
    "heat": KEY_ACTIONS.h,
    "invert": KEY_ACTIONS.i,
    "compare-rest": KEY_ACTIONS.c,
    "compare-baseline": KEY_ACTIONS.b,
    "show-help": KEY_ACTIONS["?"],
    "help": () => helpDialog.close(),
  };
  for (const tab of PROFILE_TABS) clicks[`tab-${tab}`] = () => update({ tab, sort: "" });
  for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
  eventMenu.addEventListener("change", () => chooseEvent(eventMenu.value));
  processMenu.addEventListener("change", () => update({ pid: processMenu.value, focus: "" }));
  searchBox.addEventListener("input", () => update({ search: searchBox.value }, { transient: Boolean(state.search) }));
  addEventListener("keydown", handleKey);
}
