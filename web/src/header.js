/* What the recording is, how far it can be trusted, and why it was saved. */
import { casesOf, momentLabel, revealCase } from "./cases.js";
import { coveredTime, data, wallClock } from "./data.js";
import { button, byId, el, fill } from "./dom.js";
import { rangeText, update } from "./state.js";
import { formatCount, formatDuration, formatSeconds, formatShare, plural } from "./units.js";

/** @import { Fact } from "./format.js" */

const MOST_TRIGGERS = 3;
const MOST_HOSTS = 3;

/**
 * @param {string} name
 * @param {string} value
 * @param {string | false} note
 * @param {boolean} [isWarning]
 */
function headerFact(name, value, note, isWarning) {
  return el("div", isWarning ? "warning" : "", el("dt", "", name), el("dd", "", value), note && el("dd", "note", note));
}

function timeFact() {
  const [start, end] = [0, data.duration].map((time) => wallClock(time).split(" "));
  if (data.wall_ns !== null) {
    const days = start[0] === end[0] ? start[0] : `${start[0]} to ${end[0]}`;
    return headerFact("Time", `${start[1]} – ${end[1]}`, `${days}, UTC`);
  }
  const [first, last] = [0, data.duration].map((time) => formatSeconds(BigInt(data.origin_ns) + BigInt(time)));
  return headerFact("Time", `${first.slice(0, -6)} – ${last.slice(0, -6)} s`, "no wall clock was recorded");
}

/** @param {Fact} fact Gives the span that fired this trigger, if the page has it. */
function causeOf(fact) {
  const event = data.events.find(({ name, span }) => span && name === `span:${fact.text.split(/[\s>]/)[0]}`);
  const isCause = (/** @type {import("./cases.js").Case} */ one) => {
    return one.start <= fact.at && fact.at <= one.end + data.bin_ns && (fact.tid === null || one.tid === fact.tid);
  };
  return event && casesOf(event).find(isCause);
}

/** @param {Fact} fact */
function triggerBanner(fact) {
  const LEAD_UP = 1e9;
  const cause = causeOf(fact);
  const range = rangeText({ start: fact.at - Math.min(LEAD_UP, data.duration / 10), end: fact.at });
  const notes = [
    fact.is_open ? `still open after ${fact.value}` : fact.value,
    fact.detail,
    `at ${momentLabel(fact.at)}`,
    fact.held_back > 0 && `${plural(fact.held_back, "earlier firing")} held back`,
  ];
  return el(
    "div",
    "trigger",
    el("span", "tag", "Trigger"),
    el("b", "", fact.text || fact.kind),
    el("span", "fill", notes.filter(Boolean).join(" · ")),
    cause && button("", () => revealCase(cause), "Show the span"),
    !cause && button("", () => update({ range, case: "" }), "Select the lead-up"),
  );
}

function triggerFacts() {
  return data.facts.filter(({ kind }) => kind !== "mark");
}

/** The span that fired the latest trigger. */
export function incidentCase() {
  const fact = triggerFacts().at(-1);
  return fact && causeOf(fact);
}

function footnotes() {
  return [
    `Times are aggregated to ${formatDuration(data.bucket_ns)}.`,
    data.folded_processes > 0
    && `The ${formatCount(data.folded_processes)} least busy processes are shown as one; use --pid for one of them.`,
    data.pruned_below > 0
    && `Callers with less than ${Number((100 * data.pruned_below).toPrecision(2))}% of every event are left out.`,
    data.omitted_facts > 0 && `${formatCount(data.omitted_facts)} marks and triggers are left out.`,
    data.selectors && `Selected with ${data.selectors}.`,
  ].filter(Boolean).join(" ");
}

export function drawHeader() {
  document.title = `${data.title} · perfreel`;
  fill(byId("title"), data.title);
  fill(byId("command"), data.command);
  byId("command").title = data.command;
  const missing = data.duration - coveredTime({ start: 0, end: data.duration });
  const hosts = data.hosts.length > MOST_HOSTS ? plural(data.hosts.length, "host") : data.hosts.join(", ");
  const doubts = [!data.complete && "the file is damaged or unfinished", ...data.caveats].filter(Boolean).join("; ");
  const lostShare = formatShare(data.lost / (data.lost + data.samples));
  fill(
    byId("facts"),
    headerFact("Host", hosts || "not recorded", data.system),
    timeFact(),
    headerFact(
      "Coverage",
      formatDuration(data.duration - missing),
      doubts || (missing > 0 && `${formatDuration(missing)} in gaps`),
      Boolean(doubts || missing),
    ),
    headerFact("Samples", formatCount(data.samples), false),
    headerFact("Lost events", data.lost ? formatCount(data.lost) : "none", data.lost > 0 && lostShare, data.lost > 0),
    data.baseline !== null && headerFact("Baseline", data.baseline, false),
  );
  const triggers = triggerFacts();
  // The list by cause stands for the triggers of many snapshots.
  byId("triggers").hidden = data.causes.files > 1 && data.causes.cases.length > 0;
  fill(
    byId("triggers"),
    ...triggers.slice(-MOST_TRIGGERS).map(triggerBanner),
    triggers.length > MOST_TRIGGERS && el("p", "status", `${triggers.length - MOST_TRIGGERS} more on the timeline.`),
  );
  fill(byId("resolution"), footnotes());
}
