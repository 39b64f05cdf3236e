/* The sortable tables of functions and of processes. */
import { sumCells, sumOf } from "./cells.js";
import { FRAME, data, derived, formatWeight } from "./data.js";
import { barCell, button, byId, el, refill } from "./dom.js";
import { costsByFrame, frameTable, matches, profile } from "./profile.js";
import { currentEvent, selection, state, taskFilter, update } from "./state.js";
import { formatChange, formatCount, formatShare } from "./units.js";

/**
 * Rows are numbers. `value` is what a column sorts by: numbers from the largest, texts from the first.
 * @typedef {object} TableColumn
 * @property {string} key
 * @property {string} title
 * @property {(row: number) => number | string} value
 * @property {(row: number) => HTMLElement} cell
 */

const ROWS_AT_ONCE = 25;
let rowLimit = ROWS_AT_ONCE;

/**
 * @param {string} key
 * @param {string} title
 * @param {(row: number) => number} value
 * @param {(value: number) => string} format
 * @returns {TableColumn}
 */
function numberColumn(key, title, value, format) {
  return { key, title, value, cell: (row) => el("td", `number ${key}`, format(value(row))) };
}

/**
 * @param {string} key
 * @param {string} title
 * @param {(row: number) => number} value
 * @returns {TableColumn}
 */
function shareColumn(key, title, value) {
  return { key, title, value, cell: (row) => barCell(value(row), formatShare(value(row))) };
}

/**
 * @param {string} key
 * @param {string} title
 * @param {(row: number) => number} value
 * @returns {TableColumn}
 */
function changeColumn(key, title, value) {
  const tone = (/** @type {number} */ change) => (Math.abs(change) < 0.005 ? "muted" : change > 0 ? "more" : "less");
  return { key, title, value, cell: (row) => el("td", `number ${key} ${tone(value(row))}`, formatChange(value(row))) };
}

/**
 * @param {string} key
 * @param {string} title
 * @param {(row: number) => string} value
 * @param {(row: number) => void} [action]
 * @returns {TableColumn}
 */
function textColumn(key, title, value, action) {
  const cell = (/** @type {number} */ row) => {
    const made = el("td", key, action ? button("link", () => action(row), value(row)) : value(row));
    made.title = value(row);
    return made;
  };
  return { key, title, value, cell };
}

/**
 * @param {TableColumn[]} columns The first is the default order.
 * @param {number[]} rows Their order settles ties.
 */
function drawTable(columns, rows) {
  const sorted = columns.find(({ key }) => key === state.sort.replace("-", "")) ?? columns[0];
  const isText = rows.length > 0 && typeof sorted.value(rows[0]) === "string";
  const direction = state.sort === `-${sorted.key}` ? -1 : 1;
  const sign = isText ? direction : -direction;
  const keyed = rows.map((row) => ({ row, key: sorted.value(row) }));
  keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)));
  const headings = columns.map((column) => {
    const sort = column === sorted && direction > 0 ? `-${column.key}` : column.key;
    const isNumber = rows.length > 0 && typeof column.value(rows[0]) === "number";
    const heading = el("th", isNumber ? "number" : column.key, button("link", () => update({ sort }), column.title));
    if (column === sorted) heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    return heading;
  });
  const body = keyed.slice(0, rowLimit).map(({ row }) => el("tr", "", ...columns.map(({ cell }) => cell(row))));
  const showMore = () => {
    rowLimit *= 4;
    drawTable(columns, rows);
  };
  refill(
    byId("table"),
    rows.length > 0 && el("table", "", el("thead", "", el("tr", "", ...headings)), el("tbody", "", ...body)),
    !rows.length && el("p", "status", "Nothing in this selection."),
    rows.length > rowLimit && button("more-rows", showMore, `Show more of ${formatCount(rows.length)}`),
  );
}

const functionCosts = derived(() => [profile()], () => {
  const { costs, counts, reference } = profile();
  rowLimit = ROWS_AT_ONCE;
  return { own: costsByFrame(costs), counts: costsByFrame(counts).self, other: reference && costsByFrame(reference) };
});

export function drawFunctions() {
  const event = currentEvent();
  const table = frameTable();
  const found = matches();
  const { own, counts, other } = functionCosts();
  const whole = profile().costs.total[0] || 1;
  const otherWhole = profile().reference?.total[0] || 1;
  const rows = [...table.keys()].filter((frame) => {
    const isPresent = own.total[frame] > 0 || counts[frame] > 0 || (other && other.total[frame] > 0);
    return isPresent && table[frame].kind < FRAME.THREAD && (!found || found[frame]);
  }).sort((a, b) => own.total[b] - own.total[a]);
  /** @type {(key: string, title: string, part: "self" | "total") => TableColumn[]} */
  const change = (key, title, part) => {
    return other ? [changeColumn(key, title, (row) => own[part][row] / whole - other[part][row] / otherWhole)] : [];
  };
  const format = (/** @type {number} */ weight) => formatWeight(event, weight);
  const showInFlame = (/** @type {number} */ row) => update({ tab: "flame", search: table[row].label, focus: "" });
  drawTable([
    ...change("change", "Δ own", "self"),
    ...change("totalchange", "Δ total", "total"),
    shareColumn("own", "Own", (row) => own.self[row] / whole),
    numberColumn("weight", "Own cost", (row) => own.self[row], format),
    numberColumn("count", event.span ? "Spans" : "Samples", (row) => counts[row], formatCount),
    shareColumn("total", "With callees", (row) => own.total[row] / whole),
    textColumn("name", "Function", (row) => table[row].name, showInFlame),
    textColumn("file", "File", (row) => table[row].file),
  ], rows);
}

export function drawProcesses() {
  const event = currentEvent();
  const { tasks } = data;
  const { weights, counts } = sumCells(event.cells, selection(), taskFilter(event), "tasks", tasks.length);
  const whole = sumOf(weights) || 1;
  const filterBy = (/** @type {number} */ row) => update({ pid: String(tasks[row].pid), tab: "flame", focus: "" });
  drawTable([
    shareColumn("own", "Share", (row) => weights[row] / whole),
    numberColumn("weight", "Cost", (row) => weights[row], (weight) => formatWeight(event, weight)),
    numberColumn("count", event.span ? "Spans" : "Samples", (row) => counts[row], formatCount),
    numberColumn("pid", "PID", (row) => tasks[row].pid ?? -1, (pid) => (pid < 0 ? "" : String(pid))),
    textColumn("name", "Process", (row) => tasks[row].process, filterBy),
    textColumn("file", "Threads named", (row) => tasks[row].name),
  ], [...tasks.keys()].filter((task) => counts[task] > 0));
}
