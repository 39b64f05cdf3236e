/* Sums over cells: the exact totals of each time bucket, task and item. */
import { cached, data, readColumn, readSignedColumn } from "./data.js";

/** @import { StoredCells } from "./format.js" */

const decodeCells = cached((/** @type {StoredCells} */ stored) => {
  const sizes = readColumn(stored.sizes);
  const tasks = new Uint32Array(readColumn(stored.tasks));
  const items = new Uint32Array(readColumn(stored.items));
  const starts = new Uint32Array(sizes.length + 1);
  for (let bucket = 0; bucket < sizes.length; bucket++) {
    starts[bucket + 1] = starts[bucket] + sizes[bucket];
    for (let cell = starts[bucket] + 1; cell < starts[bucket + 1]; cell++) {
      if (!tasks[cell]) items[cell] += items[cell - 1];
      tasks[cell] += tasks[cell - 1];
    }
  }
  const counts = readColumn(stored.counts);
  const open = stored.open && readSignedColumn(stored.open);
  const readWeights = open ? readSignedColumn : readColumn;
  const weights = stored.weights ? readWeights(stored.weights) : counts.map((count) => count * (stored.period ?? 0));
  return { starts, tasks, items, counts, open, weights };
});

/**
 * Sums the buckets from `first` up to `last`, by item or by task. A span gives the part of it that lies there.
 * @param {StoredCells} stored
 * @param {{ first: number, last: number }} buckets
 * @param {Uint8Array} filter By task.
 * @param {"items" | "tasks"} by
 * @param {number} size Of the results.
 */
export function sumCells(stored, { first, last }, filter, by, size) {
  const cells = decodeCells(stored);
  const { starts, tasks, open } = cells;
  const keys = cells[by];
  const weights = new Float64Array(size);
  const counts = new Float64Array(size);
  if (open) {
    for (let cell = 0; cell < starts[first]; cell++) counts[keys[cell]] += filter[tasks[cell]] * open[cell];
    for (let key = 0; key < size; key++) weights[key] = counts[key] * (last - first) * data.bucket_ns;
  }
  for (let bucket = first; bucket < last; bucket++) {
    const timeLeft = (last - bucket - 1) * data.bucket_ns;
    for (let cell = starts[bucket]; cell < starts[bucket + 1]; cell++) {
      if (!filter[tasks[cell]]) continue;
      weights[keys[cell]] += cells.weights[cell] + (open ? open[cell] * timeLeft : 0);
      counts[keys[cell]] += cells.counts[cell];
    }
  }
  return { weights, counts };
}

/**
 * @param {StoredCells} stored
 * @param {Uint8Array} filter By task.
 */
export function weightsByBucket(stored, filter) {
  const { starts, tasks, open, weights } = decodeCells(stored);
  const sums = new Float64Array(starts.length - 1);
  for (let bucket = 0, filling = 0; bucket < sums.length; bucket++) {
    sums[bucket] = filling * data.bucket_ns;
    for (let cell = starts[bucket]; cell < starts[bucket + 1]; cell++) {
      if (!filter[tasks[cell]]) continue;
      sums[bucket] += weights[cell];
      if (open) filling += open[cell];
    }
  }
  return sums;
}

/** @param {Float64Array} values */
export function sumOf(values) {
  let sum = 0;
  for (let i = 0; i < values.length; i++) sum += values[i];
  return sum;
}
