/*
 * The data in a page, as src/page/page_data.c writes it: one line of JSON, then the columns, gzipped, in base64.
 * Times are nanoseconds from `origin_ns`. The script travels with its data, so this format can change freely.
 */

/** Where unsigned LEB128 numbers start among the columns, and how many there are. Signed ones are zigzagged. */
export type Column = [offset: number, count: number];

/** Sums by time bucket, task and item, in that order. An item is a stack or a histogram bin. */
export interface StoredCells {
  /** The number of cells in each bucket. */
  sizes: Column;
  /** Steps from the previous cell of the bucket. */
  tasks: Column;
  /** Steps from the previous cell of the bucket and task. */
  items: Column;
  /** Samples; or spans that start in the bucket. */
  counts: Column;
  /** For spans, signed: how many more start than end in the bucket. Each of those fills the buckets that follow. */
  open?: Column;
  /** Signed for spans. Absent where every sample has the same `period`. */
  weights?: Column;
  period?: number;
}

/** A column for each field of the longest spans, longest first. Texts and threads are indexes. */
export interface StoredCases {
  /** Signed. */
  starts: Column;
  durations: Column;
  /** Of an offcpu span: its last part, spent waiting for a CPU. */
  cpu_waits: Column;
  /** 1: began before the recording. 2: open at its end. 4: the stack is approximate. 8: an interrupt woke it. */
  flags: Column;
  tasks: Column;
  names: Column;
  /** These and `wakers` are one more than the id, and 0 where it is not known. */
  tids: Column;
  stacks: Column;
  details: Column;
  wakers: Column;
  waker_names: Column;
  waker_stacks: Column;
}

export interface StoredSpan {
  /** These cover the spans with both ends in the recording. */
  count: number;
  total_ns: number;
  p50_ns: number;
  p99_ns: number;
  max_ns: number;
  /** By the bucket where they end. Bin 0 holds 0 ns, and bin n starts at 2 ** ((n - 1) / 8) ns. */
  durations: StoredCells;
  cases: StoredCases;
  /** Every span longer than this is among the cases; null if all are. */
  all_cases_above: number | null;
}

export interface Change {
  name: string;
  file: string;
  before: number;
  after: number;
  is_significant: boolean;
}

export interface StoredEvent {
  name: string;
  /** A clock's and a span's weights are nanoseconds. A sampler counts something else; a trace counts occurrences. */
  kind: "clock" | "sampler" | "trace" | "span";
  samples: number;
  period: number;
  /** Its own costs go to the program's innermost function, and not to the scheduler's. */
  is_wait: boolean;
  /** Weights by bin; and the idle task's part of them. */
  activity: Column;
  idle?: Column;
  cells: StoredCells;
  span?: StoredSpan;
  /** All in one bucket. */
  baseline?: StoredCells;
  /** What `diff` gives, with the largest changes first. */
  diff?: { total: Change; rows: Change[]; omitted: number };
}

/** One thread while it has one name; or, without a tid, the other threads of the process that have that name. */
export interface Task {
  /** null for the processes that were folded together. */
  pid: number | null;
  tid?: number;
  name: string;
  process: string;
  baseline?: boolean;
}

export interface Fact {
  at: number;
  /** "mark", or the kind of trigger. */
  kind: string;
  text: string;
  value: string;
  /** The span had not ended, so the value is its age. */
  is_open: boolean;
  detail: string;
  held_back: number;
  tid: number | null;
}

export interface StoredLanes {
  /** Changes of state that lie closer together than this are merged. 0: none are. */
  resolution: number;
  omitted: number;
  threads: { pid: number; tid: number; name: string; segments: number }[];
  /** Segments, thread after thread. A gap runs from the end of the thread's previous segment. */
  gaps: Column;
  lengths: Column;
  /** Shares of the segment, in 255ths. */
  running: Column;
  waiting: Column;
  blocked: Column;
}

export interface StoredCpus {
  /** The event that the levels come from. */
  source: string;
  /** The levels are shares of time. Otherwise they are relative to the highest. */
  is_share: boolean;
  count: number;
  bin_ns: number;
  bins: number;
  /** In 255ths, CPU after CPU. */
  levels: Column;
  /** The threads that had more than half of a CPU's work. */
  holders: { cpu: number; pid: number; tid: number; name: string }[];
}

/** A thread and where it was. The tid is -1 if it is not known, and the stack is one of StoredCauses. */
export interface Party {
  tid: number;
  thread: string;
  stack: number;
}

export interface Cause extends Party {
  kind: string;
  ns: number;
  details: string[];
  /** What the recording lacks, and the command that would have told. */
  gap?: string;
  remedy?: string;
}

/** One case of `explain`, which docs/explain.md describes. */
export interface Explained extends Party {
  file: string;
  span: string;
  summary: string;
  /** These two are of the part that is explained. */
  start: number;
  duration: number;
  true_start: number;
  usual_count: number;
  usual_ns: number;
  group?: number;
  fields: string[];
  /** The largest. */
  causes: Cause[];
  chain: (Party & { text: string })[];
  /** The longest of the path. Kinds, names and objects are among `names`. Ids are one more, and 0 if not known. */
  steps: Record<"starts" | "lengths" | "depths" | "kinds" | "names" | "objects" | "stacks" | "tids" | "wakers" | "cpus",
    Column>;
  omitted_steps: number;
}

export interface StoredCauses {
  files: number;
  groups: { summary: string; kind: string; count: number; total_ns: number }[];
  /** What `explain` prints for the same inputs; and the longest spans of each event. */
  cases: Explained[];
  worst: Explained[];
  /** Innermost first. A frame is twice its place among the names, and one more if it is the program's own. */
  stacks: number[][];
  names: string[];
}

export interface Stored {
  title: string;
  baseline: string | null;
  /** Its duration, without the gaps between its inputs. */
  baseline_covered: number;
  hosts: string[];
  /** 0 if it is not known. */
  cpu_count: number;
  system: string;
  command: string;
  selectors: string;
  /** Decimal, as these outgrow a double. */
  origin_ns: string;
  wall_ns: string | null;
  duration: number;
  complete: boolean;
  /** Other reasons why the recording holds less than it should. */
  caveats: string[];
  /** As `info` counts them: with stored spans, their wakers, marks and triggers. */
  samples: number;
  lost: number;
  /** Stretches in which events were lost, or that no input covers. */
  losses: { start: number; end: number; count: number }[];
  gaps: { start: number; end: number }[];
  facts: Fact[];
  omitted_facts: number;
  /** The width of activity bins, and of the buckets of cells, which is a multiple of it. */
  bin_ns: number;
  bucket_ns: number;
  /** How many processes share one task; and the share of an event below which a stack lost its callers. */
  folded_processes: number;
  pruned_below: number;
  texts: string[];
  /** Frame kinds are those of FRAME in data.js. Names and files are texts. src/analysis/own_code.h has ownership. */
  frames: { names: Column; files: Column; kinds: Column; ownerships: Column };
  /** A tree. Stack 0 is the root, and its children are thread names. A parent is given as a step back. */
  stacks: { parents: Column; frames: Column };
  tasks: Task[];
  events: StoredEvent[];
  lanes: StoredLanes | null;
  cpus: StoredCpus | null;
  causes: StoredCauses;
}
