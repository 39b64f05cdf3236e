/* The tables of functions, of processes and of threads. */
import { sumOf } from "./cells.js";
import { FRAME, data, derived, frameLabel } from "./data.js";
import { chooseProcess, chooseThread } from "./filters.js";
import { costsByFrame, frameTable, judgedComparison, profile, taskCosts } from "./profile.js";
import { markMatch, matches } from "./search.js";
import { currentEvent, state, threadKey, update } from "./state.js";
import { comparedColumns, drawTable, numberColumn, shareColumn, shortenTable, textColumn } from "./table.js";
import { formatCount } from "./units.js";

/** @import { Task } from "./format.js" */
/** @import { TableColumn } from "./table.js" */
/** @typedef {{ name: string, file: string, before: number, after: number, count: number, total: number }} Cost */

/** @type {() => (Cost & { frame: number })[]} */
const functionRows = derived(() => [profile()], () => {
  const { costs, counts, reference } = profile();
  const [own, samples, other] = [costsByFrame(costs), costsByFrame(counts), reference && costsByFrame(reference)];
  shortenTable();
  return frameTable().flatMap(({ name, file, kind }, frame) => {
    const [before, after, count] = [other?.self[frame] ?? 0, own.self[frame], samples.self[frame]];
    const isPresent = other ? before > 0 || after > 0 : own.total[frame] > 0 || count > 0;
    const total = own.total[frame];
    return isPresent && kind < FRAME.THREAD ? [{ name, file, before, after, count, total, frame }] : [];
  }).sort((a, b) => b.total - a.total);
});

/** @returns {TableColumn<{ name: string, file: string }>[]} */
function functionColumns() {
  const showInFlame = (/** @type {{ name: string, file: string }} */ { name, file }) => {
    update({ tab: "flame", search: `"${name === "[unknown]" ? frameLabel(file) : name}"`, focus: "" });
  };
  return [
    textColumn("name", "Function", (row) => row.name, showInFlame, markMatch),
    textColumn("file", "File", (row) => row.file),
  ];
}

/**
 * @param {number} whole
 * @param {string} costTitle
 * @returns {TableColumn<Cost>[]}
 */
function costColumns(whole, costTitle) {
  return [
    shareColumn("own", "Share", (row) => row.after / (whole || 1)),
    numberColumn("weight", costTitle, (row) => row.after),
    numberColumn("count", currentEvent().span ? "Spans" : "Samples", (row) => row.count, formatCount),
  ];
}

export function drawFunctions() {
  const found = matches();
  const judged = judgedComparison();
  if (judged) {
    const names = found && new Set(frameTable().flatMap(({ name }, frame) => (found[frame] ? [name] : [])));
    const rows = judged.rows.filter(({ name }) => !names || names.has(name));
    drawTable("sort", [...comparedColumns(true), ...functionColumns()], rows);
    return;
  }
  const whole = profile().costs.total[0];
  /** @type {TableColumn<Cost>[]} */
  const figures = profile().reference
    ? comparedColumns(false)
    : [...costColumns(whole, "Own cost"), shareColumn("total", "With callees", (row) => row.total / (whole || 1))];
  drawTable("sort", [...figures, ...functionColumns()], functionRows().filter(({ frame }) => !found || found[frame]));
}

/** Processes, or threads. Ids differ between runs, so a comparison goes by names. */
export function drawTasks() {
  const byThread = state.tab === "threads";
  const { weights, counts, reference } = taskCosts();
  /** @type {Map<string, Cost & { task: Task }>} */
  const rows = new Map();
  data.tasks.forEach((task, index) => {
    if (!counts[index] && !reference?.[index]) return;
    const [process, thread] = reference ? [task.process, task.name] : [task.pid, threadKey(task)];
    const key = JSON.stringify([process, byThread && thread]);
    const row = rows.get(key) ?? { task, name: "", file: task.process, before: 0, after: 0, count: 0, total: 0 };
    rows.set(key, row);
    row.name = byThread ? task.name : task.process;
    row.before += reference?.[index] ?? 0;
    row.after += weights[index];
    row.count += counts[index];
  });
  const formatId = (/** @type {number} */ id) => (id < 0 ? "" : String(id));
  const choose = (/** @type {Cost & { task: Task }} */ { task }) => {
    if (byThread) chooseThread(task, { tab: "flame" });
    else chooseProcess(task, { tab: "flame" });
  };
  /** @type {TableColumn<Cost & { task: Task }>[]} */
  const columns = reference ? comparedColumns(false) : costColumns(sumOf(weights), "Cost");
  const idOf = (/** @type {{ task: Task }} */ { task }) => (byThread ? task.tid : task.pid) ?? -1;
  if (!reference) columns.push(numberColumn("id", byThread ? "TID" : "PID", idOf, formatId));
  columns.push(textColumn("name", byThread ? "Thread" : "Process", (row) => row.name, choose));
  if (byThread) columns.push(textColumn("file", "Process", (row) => row.file));
  drawTable("tasksort", columns, [...rows.values()]);
}
