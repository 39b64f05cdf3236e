/* The bar of buttons, the theme and the keyboard. */
import { panBy, toggleZoom, zoomBy, zoomToSelection } from "./axis.js";
import { closeCase, stepCase } from "./cases.js";
import { data, eventLabel, timeOption } from "./data.js";
import { byId, fill, menuItem, setEnabled, setPressed } from "./dom.js";
import { processMenu, threadMenu } from "./filters.js";
import { copyFlameStack } from "./flame.js";
import { PROFILE_TABS, searchBox, stepMatch, toggleComparison } from "./profile_bar.js";
import { bucketCount, chooseEvent, currentEvent, rangeText, selection, state, toggle, update } from "./state.js";
import { clamp, formatDuration, formatOffset } from "./units.js";

const eventMenu = /** @type {HTMLSelectElement} */ (byId("event"));
const helpDialog = /** @type {HTMLDialogElement} */ (byId("help"));

export function drawControls() {
  const { start, end, isAll } = selection();
  const [from, to] = [start, end].map((time) => formatOffset(time, data.bin_ns));
  const stretch = `${from} – ${to} (${formatDuration(end - start)})`;
  fill(byId("selection"), isAll ? "Drag over the timeline to select" : stretch);
  byId("selection").className = isAll ? "status" : "selected";
  fill(byId("time-option"), isAll ? "" : timeOption({ start, end }));
  eventMenu.value = currentEvent().name;
  setEnabled(byId("clear"), !isAll);
  setEnabled(byId("zoom-out"), Boolean(state.zoom));
  setEnabled(byId("idle"), Boolean(currentEvent().idle) && !state.pid);
  for (const key of /** @type {const} */ (["idle", "heat", "invert"])) setPressed(byId(key), Boolean(state[key]));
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
  else update({ pid: "", thread: "", lasting: "" });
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
  "P": () => threadMenu.focus(),
  "n": () => stepMatch(1),
  "N": () => stepMatch(-1),
  "y": copyFlameStack,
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
  "f": () => update({ tab: PROFILE_TABS[(PROFILE_TABS.indexOf(state.tab) + 1) % PROFILE_TABS.length] }),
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
    // The focus goes to what encloses the control, where the other keys work and Tab goes on from.
    const isDone = event.key === "Escape" || (event.key === "Enter" && event.target !== searchBox);
    if (isDone) /** @type {HTMLElement} */ (event.target.closest("section, nav")).focus({ preventScroll: true });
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
    "zoom-in": zoomToSelection,
    "zoom-out": () => update({ zoom: "" }),
    "idle": () => toggle("idle"),
    "heat": KEY_ACTIONS.h,
    "invert": KEY_ACTIONS.i,
    "previous-match": KEY_ACTIONS.N,
    "next-match": KEY_ACTIONS.n,
    "copy-flame": copyFlameStack,
    "compare-rest": KEY_ACTIONS.c,
    "compare-baseline": KEY_ACTIONS.b,
    "show-help": KEY_ACTIONS["?"],
    "help": () => helpDialog.close(),
  };
  for (const [id, action] of Object.entries(clicks)) {
    byId(id).addEventListener("click", () => byId(id).getAttribute("aria-disabled") === "true" || action());
  }
  byId("idle").hidden = !data.events.some(({ idle }) => idle);
  eventMenu.addEventListener("change", () => chooseEvent(eventMenu.value));
  addEventListener("keydown", handleKey);
}
