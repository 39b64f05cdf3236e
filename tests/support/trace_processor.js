// node trace_processor.js UI_FOLDER TRACE SQL...: prints each query's rows as one line of JSON.
// It drives the WebAssembly build of Perfetto's trace processor through the RPC protocol that Perfetto's UI uses.
const { readFileSync } = require("fs");
const { runInThisContext } = require("vm");
const [folder, trace, ...queries] = process.argv.slice(2);
const { exit } = process;

// The engine expects to run in a web worker.
Object.assign(globalThis, {
  self: globalThis,
  location: { href: "file:///engine" },
  importScripts() {},
  XMLHttpRequest: class {
    open() {}
    send() {
      this.response = readFileSync(`${folder}/trace_processor.wasm`);
    }
  },
});
const bundle = readFileSync(`${folder}/engine_bundle.js`, "utf8");
const exposed = bundle.replace("const wasmBridge = ", "const wasmBridge = globalThis.engine = ");
runInThisContext(`(process => {${exposed}\n})`)(undefined);

function varint(number) {
  const rest = Math.floor(number / 128);
  return rest ? [(number % 128) | 128, ...varint(rest)] : [number];
}

/** One field of a message: a number, or bytes. */
function field(id, value) {
  if (typeof value === "number") return Buffer.from([...varint(id * 8), ...varint(value)]);
  return Buffer.concat([Buffer.from([...varint(id * 8 + 2), ...varint(value.length)]), value]);
}

class Reader {
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }
  number() {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.bytes[this.at++];
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return Number(BigInt.asIntN(64, value));
    }
  }
  take(size) {
    return this.bytes.subarray(this.at, (this.at += size));
  }
}

/** The values of one field in all of the messages. */
function values(messages, id) {
  const found = [];
  for (const message of messages) {
    for (const reader = new Reader(message); reader.at < message.length; ) {
      const tag = reader.number();
      const type = tag & 7;
      const value = type === 0 ? reader.number() : reader.take(type === 2 ? reader.number() : type === 1 ? 8 : 4);
      if (tag >> 3 === id) found.push(value);
    }
  }
  return found;
}

const [APPEND, FINALIZE, QUERY] = [1, 2, 3];
const [CELL_NUMBER, CELL_TEXT] = [2, 4];
let replies = [];
let sequence = 0;

function call(method, ...parts) {
  replies = [];
  const request = field(1, Buffer.concat([field(1, sequence++), field(2, method), ...parts]));
  globalThis.engine.onMessage({ data: new Uint8Array(request) });
  return values([Buffer.concat(replies)], 1);
}

function refuse(errors) {
  if (!errors.some((error) => error.length)) return;
  console.error(errors.join("\n"));
  exit(1);
}

function rowsOf(query) {
  const results = values(call(QUERY, field(103, field(1, Buffer.from(query)))), 203);
  refuse(values(results, 2));
  const cells = values(results, 3).flatMap((batch) => {
    const numbers = new Reader(Buffer.concat(values([batch], 2)));
    const texts = values([batch], 5).join("").split("\0");
    const types = [...Buffer.concat(values([batch], 1))];
    return types.map((type) => (type === CELL_NUMBER ? numbers.number() : type === CELL_TEXT ? texts.shift() : null));
  });
  const width = values(results.slice(0, 1), 1).length;
  return Array.from({ length: cells.length / width }, (_, row) => cells.slice(row * width, (row + 1) * width));
}

globalThis.engine.whenInitialized.then(() => {
  globalThis.engine.initialize({ postMessage: (bytes) => replies.push(Buffer.from(bytes)) });
  refuse(values(values(call(APPEND, field(101, readFileSync(trace))), 201), 2));
  call(FINALIZE);
  process.stdout.write(queries.map((query) => JSON.stringify(rowsOf(query)) + "\n").join(""), () => exit(0));
});
