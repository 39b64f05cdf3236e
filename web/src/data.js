/* Unpacks the recording that the page carries. Columns are decoded when they are first needed. */
import { byId } from "./dom.js";
import { formatCount, formatDuration, formatSeconds, formatShort } from "./units.js";

/** @import { Column, Stored, StoredEvent } from "./format.js" */

export const FRAME = { USER: 0, KERNEL: 1, UNKNOWN: 2, THREAD: 3, OMITTED: 4 };

/** Empty until loadData is done. */
export const data = /** @type {Stored} */ ({});
let columnBytes = new Uint8Array(0);

/** @param {string} text */
function fromBase64(text) {
  const native = /** @type {{ fromBase64?: (text: string) => Uint8Array<ArrayBuffer> }} */ (Uint8Array);
  if (native.fromBase64) return native.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

export async function loadData() {
  const holder = byId("data");
  const packed = new Blob([fromBase64(holder.textContent ?? "")]);
  holder.remove();
  const stream = packed.stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const lineEnd = bytes.indexOf("\n".charCodeAt(0));
  Object.assign(data, JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd))));
  columnBytes = bytes.subarray(lineEnd + 1);
}

/** @param {Column} column */
export function readColumn([offset, count]) {
  const bytes = columnBytes;
  const values = new Float64Array(count);
  for (let i = 0; i < count; i++) {
    let byte = bytes[offset++];
    let value = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) {
      byte = bytes[offset++];
      value += (byte & 127) * scale;
    }
    values[i] = value;
  }
  return values;
}

/** @param {Column} column */
export function readSignedColumn(column) {
  const values = readColumn(column);
  for (let i = 0; i < values.length; i++) {
    const half = Math.floor(values[i] / 2);
    values[i] = 2 * half === values[i] ? half : -half - 1;
  }
  return values;
}

/**
 * Computes a value once for each object.
 * @template {object} Key
 * @template Value
 * @param {(key: Key) => Value} compute
 * @returns {(key: Key) => Value}
 */
export function cached(compute) {
  const values = new WeakMap();
  return (key) => {
    if (!values.has(key)) values.set(key, compute(key));
    return values.get(key);
  };
}

/**
 * Computes a value again only when what it depends on has changed.
 * @template Value
 * @param {() => unknown[]} inputs
 * @param {() => Value} compute
 * @returns {() => Value}
 */
export function derived(inputs, compute) {
  /** @type {{ inputs: unknown[], value: Value } | null} */
  let last = null;
  return () => {
    const now = inputs();
    if (!last || last.inputs.some((input, index) => input !== now[index])) last = { inputs: now, value: compute() };
    return last.value;
  };
}

/** @param {string} file Gives the label of code there that has no name. */
export function frameLabel(file) {
  return file.startsWith("[") ? file : `[${file}]`;
}

/** @param {StoredEvent} event */
export function isTimed(event) {
  return event.kind === "clock" || event.kind === "span";
}

/** @param {StoredEvent} event */
export function eventLabel(event) {
  if (event.kind === "clock") {
    return data.events.some((other) => other !== event && other.kind === "clock") ? `On CPU (${event.name})` : "On CPU";
  }
  const names = new Map([
    ["span:offcpu", "Off CPU"], ["span:wakeup", "Wake-up delay"], ["span:cpu-wait", "Waiting for a CPU"],
  ]);
  return names.get(event.name) ?? (event.span ? `${event.name.slice("span:".length)} spans` : event.name);
}

/** @param {StoredEvent} event */
export function eventColour(event) {
  if (event.kind !== "span") return event.kind === "trace" ? "trace" : "running";
  if (event.name === "span:offcpu") return "blocked";
  return ["span:wakeup", "span:cpu-wait"].includes(event.name) ? "waiting" : "span";
}

/**
 * @param {StoredEvent} event
 * @param {number} weight
 */
export function formatWeight(event, weight) {
  return isTimed(event) ? formatDuration(weight) : weight < 1e6 ? formatCount(weight) : formatShort(weight);
}

/** @param {{ start: number, end: number }} range Gives its length without the gaps between inputs. */
export function coveredTime({ start, end }) {
  const inGaps = data.gaps.map((gap) => Math.max(0, Math.min(end, gap.end) - Math.max(start, gap.start)));
  return inGaps.reduce((left, length) => left - length, end - start);
}

/** @param {{ start: number, end: number }} range Gives the option that selects it in other commands. */
export function timeOption({ start, end }) {
  return `--time ${[start, end].map((time) => formatSeconds(BigInt(data.origin_ns) + BigInt(time))).join(",")}`;
}

/** @param {number} time Gives "2026-01-31 12:00:00.000" in UTC, or "" if the recording has no wall clock. */
export function wallClock(time) {
  if (data.wall_ns === null) return "";
  const date = new Date(Number((BigInt(data.wall_ns) + BigInt(Math.round(time))) / 1000000n));
  return date.toISOString().replace("T", " ").replace("Z", "");
}
