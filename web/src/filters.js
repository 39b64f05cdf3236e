/* The filters by process and by thread. */
import { threadLabel } from "./cases.js";
import { sumCells } from "./cells.js";
import { data, derived } from "./data.js";
import { announce, byId, fill, menuItem } from "./dom.js";
import { bucketCount, currentEvent, state, threadKey, update } from "./state.js";

/** @import { Task } from "./format.js" */

/** A menu lists this many; the tables reach the rest. */
const MOST_MENU_ITEMS = 300;

export const processMenu = /** @type {HTMLSelectElement} */ (byId("process"));
export const threadMenu = /** @type {HTMLSelectElement} */ (byId("thread"));

/** @param {Task} task */
function explainFilter(task) {
  if (task.baseline) announce(`Only the baseline has ${task.name}.`);
  else if (task.pid === null) announce("These processes are summed as one. view --pid makes a page for any of them.");
  return !task.baseline;
}

/**
 * @param {Task} task
 * @param {Partial<typeof state>} [more]
 */
export function chooseProcess(task, more) {
  if (explainFilter(task)) update({ pid: String(task.pid), thread: "", focus: "", ...more });
}

/**
 * @param {Task} task
 * @param {Partial<typeof state>} [more]
 */
export function chooseThread(task, more) {
  if (explainFilter(task)) update({ pid: String(task.pid), thread: threadKey(task), focus: "", ...more });
}

const tasksByThread = derived(() => [], () => {
  return new Map(data.tasks.flatMap((task) => (task.baseline ? [] : [[`${task.pid} ${threadKey(task)}`, task]])));
});

/** @param {{ pid: number, tid: number, name: string }} thread Gives the task that holds its costs. */
export function taskOfThread({ pid, tid, name }) {
  const keys = [`${pid} ${tid}`, `${pid} named ${name}`, "null named [other processes]"];
  return keys.map((key) => tasksByThread().get(key)).find(Boolean);
}

/**
 * @param {HTMLSelectElement} menu
 * @param {string} everything
 * @param {string} chosen
 * @param {(task: Task) => [value: string, text: string] | null} itemOf
 */
function fillMenu(menu, everything, chosen, itemOf) {
  const weights = wholeTaskWeights();
  /** @type {Map<string, { text: string, weight: number }>} */
  const items = new Map();
  data.tasks.forEach((task, index) => {
    const item = task.baseline ? null : itemOf(task);
    if (item) items.set(item[0], { text: item[1], weight: weights[index] + (items.get(item[0])?.weight ?? 0) });
  });
  const listed = [...items].sort((a, b) => b[1].weight - a[1].weight).filter(([value], index) => {
    return index < MOST_MENU_ITEMS || value === chosen;
  });
  fill(menu, menuItem("", everything), ...listed.map(([value, { text }]) => menuItem(value, text)));
  menu.value = chosen;
}

const wholeTaskWeights = derived(() => [currentEvent()], () => {
  const everyone = new Uint8Array(data.tasks.length).fill(1);
  return sumCells(currentEvent().cells, { first: 0, last: bucketCount() }, everyone, "tasks", everyone.length).weights;
});

export const drawFilters = derived(() => [currentEvent(), state.pid, state.thread], () => {
  fillMenu(processMenu, "All processes", state.pid, (task) => {
    return [String(task.pid), threadLabel(task.process, task.pid ?? -1)];
  });
  fillMenu(threadMenu, "All threads", state.thread && `${state.pid} ${state.thread}`, (task) => {
    if (task.pid === null || (state.pid && String(task.pid) !== state.pid)) return null;
    const text = task.tid === undefined ? `${task.name} (all of that name)` : threadLabel(task.name, task.tid);
    return [`${task.pid} ${threadKey(task)}`, text];
  });
});

/** Forgets a process or a thread that this page has no cells for, as a link to another page may name. */
export function checkFilters() {
  if (!data.tasks.some((task) => !task.baseline && String(task.pid) === state.pid)) state.pid = "";
  if (state.thread && !tasksByThread().has(`${state.pid} ${state.thread}`)) state.thread = "";
}

export function setUpFilters() {
  processMenu.addEventListener("change", () => update({ pid: processMenu.value, thread: "", focus: "" }));
  threadMenu.addEventListener("change", () => {
    const task = tasksByThread().get(threadMenu.value);
    if (task) chooseThread(task);
    else update({ thread: "", focus: "" });
  });
}
