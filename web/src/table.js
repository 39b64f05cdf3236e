/* A sortable table, and the kinds of its columns. */
import { formatWeight, isTimed } from "./data.js";
import { barCell, button, byId, el, refill } from "./dom.js";
import { currentEvent, state, update } from "./state.js";
import { formatCount, formatDelta, formatGrowth, formatShare } from "./units.js";

/**
 * `value` is what a column sorts by: numbers from the largest, texts from the first.
 * @template Row
 * @typedef {object} TableColumn
 * @property {string} key
 * @property {string} title
 * @property {(row: Row) => number | string} value
 * @property {(row: Row) => HTMLElement} cell
 */

/** @typedef {{ before: number, after: number, is_significant?: boolean }} Compared */

const ROWS_AT_ONCE = 25;
let rowLimit = ROWS_AT_ONCE;

export function shortenTable() {
  rowLimit = ROWS_AT_ONCE;
}

/**
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number} value
 * @param {(value: number) => string} [format] The default is for costs.
 * @returns {TableColumn<Row>}
 */
export function numberColumn(key, title, value, format = (weight) => formatWeight(currentEvent(), weight)) {
  return { key, title, value, cell: (row) => el("td", "number", format(value(row))) };
}

/**
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number} value
 * @returns {TableColumn<Row>}
 */
export function shareColumn(key, title, value) {
  return { key, title, value, cell: (row) => barCell(value(row), formatShare(value(row))) };
}

/**
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => string} value
 * @param {(row: Row) => void} [action]
 * @param {(text: string) => (Node | string)[]} [decorate]
 * @returns {TableColumn<Row>}
 */
export function textColumn(key, title, value, action, decorate = (text) => [text]) {
  const cell = (/** @type {Row} */ row) => {
    const made = el("td", "", action ? button("link", () => action(row), ...decorate(value(row))) : value(row));
    return Object.assign(made, { title: value(row) });
  };
  return { key, title, value, cell };
}

/** @param {Compared} row Gives "new", "noise", "more" or "less". */
function toneOf({ before, after, is_significant: isSignificant }) {
  const LEAST_GROWTH = 0.0005;
  if (isSignificant === false || Math.abs(after - before) <= LEAST_GROWTH * before) return "noise";
  return !before ? "new" : after > before ? "more" : "less";
}

/** @param {Compared} row In the words of `diff`. */
export function verdictOf({ before, after, is_significant: isSignificant }) {
  const [less, more] = isTimed(currentEvent()) ? ["faster", "slower"] : ["less", "more"];
  return !isSignificant ? "noise" : after > before ? more : less;
}

/**
 * Before, after, delta and change. The delta sorts by its size, as in `diff`.
 * @param {boolean} withVerdict
 * @returns {TableColumn<Compared>[]}
 */
export function comparedColumns(withVerdict) {
  /** @type {(text: (row: Compared) => string) => (row: Compared) => HTMLElement} */
  const toned = (text) => (row) => el("td", `number ${toneOf(row)}`, text(row));
  const delta = toned((row) => formatDelta(row.after - row.before, (size) => formatWeight(currentEvent(), size)));
  /** @type {TableColumn<Compared>[]} */
  const columns = [
    numberColumn("before", "Before", (row) => row.before),
    numberColumn("after", "After", (row) => row.after),
    { key: "delta", title: "Delta", value: (row) => Math.abs(row.after - row.before), cell: delta },
    {
      key: "change",
      title: "Change",
      value: (row) => row.after / row.before || 0,
      cell: toned((row) => formatGrowth(row.before, row.after)),
    },
    { key: "verdict", title: "Verdict", value: (row) => Number(row.is_significant), cell: toned(verdictOf) },
  ];
  return withVerdict ? columns : columns.slice(0, -1);
}

/**
 * @template Row
 * @param {"sort" | "tasksort"} orderKey The part of the state that holds the table's order.
 * @param {TableColumn<Row>[]} columns The default order is by delta, or else by the first.
 * @param {Row[]} rows Their order settles ties.
 */
export function drawTable(orderKey, columns, rows) {
  const byKey = (/** @type {string} */ wanted) => columns.find(({ key }) => key === wanted);
  const sorted = byKey(state[orderKey].replace("-", "")) ?? byKey("delta") ?? columns[0];
  const isText = rows.length > 0 && typeof sorted.value(rows[0]) === "string";
  const direction = state[orderKey] === `-${sorted.key}` ? -1 : 1;
  const sign = isText ? direction : -direction;
  const keyed = rows.map((row) => ({ row, key: sorted.value(row) }));
  keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)));
  const headings = columns.map((column) => {
    const order = { [orderKey]: column === sorted && direction > 0 ? `-${column.key}` : column.key };
    const isNumber = rows.length > 0 && typeof column.value(rows[0]) === "number";
    const heading = el("th", isNumber ? "number" : "", button("link", () => update(order), column.title));
    heading.classList.add(column.key);
    if (column === sorted) heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    return heading;
  });
  const body = keyed.slice(0, rowLimit).map(({ row }) => el("tr", "", ...columns.map(({ key, cell }) => {
    const made = cell(row);
    made.classList.add(key);
    return made;
  })));
  const showMore = () => {
    rowLimit *= 4;
    drawTable(orderKey, columns, rows);
  };
  refill(
    byId("table"),
    rows.length > 0 && el("table", "", el("thead", "", el("tr", "", ...headings)), el("tbody", "", ...body)),
    !rows.length && el("p", "status", "Nothing in this selection."),
    rows.length > rowLimit && button("more-rows", showMore, `Show more of ${formatCount(rows.length)}`),
  );
}
