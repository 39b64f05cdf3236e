/* One span in full: its stack, its waker, and what its thread did meanwhile. */
import { CASE_FLAG, caseDuration, casesOf, closeCase, momentLabel, openCase } from "./cases.js";
import { openedCase, threadLabel } from "./cases.js";
import { FRAME, data, eventLabel } from "./data.js";
import { button, byId, el, refill } from "./dom.js";
import { framesOf } from "./profile.js";
import { THREAD_STATES, describeStates, threadLanes, timeInStates } from "./thread_states.js";

/** @import { Case } from "./cases.js" */

const MOST_COMPANIONS = 4;

/**
 * @param {string} title
 * @param {number} stack
 * @param {string | false} note
 */
function stackColumn(title, stack, note) {
  const items = framesOf(stack).map((frame) => {
    const item = el("li", frame.kind === FRAME.USER ? "" : "system", el("span", "", frame.label));
    if (frame.kind <= FRAME.KERNEL) item.append(el("span", "file", frame.file));
    item.title = frame.label;
    return item;
  });
  const body = items.length ? el("ol", "stack", ...items) : el("p", "status", "No stack was recorded.");
  return el("div", "", el("h3", "", title), note && el("p", "status", note), body);
}

/** @param {Case} one Gives the other spans of its thread that share the most time with it. */
function companionsOf(one) {
  const overlap = (/** @type {Case} */ other) => Math.min(one.end, other.end) - Math.max(one.start, other.start);
  const others = data.events.flatMap((event) => {
    return casesOf(event).filter((other) => other.tid === one.tid && other !== one && overlap(other) > 0);
  });
  return others.sort((a, b) => overlap(b) - overlap(a)).slice(0, MOST_COMPANIONS);
}

/**
 * @param {Case} one
 * @param {Case[]} companions
 */
function meanwhileColumn(one, companions) {
  const lane = threadLanes().find(({ tid }) => tid === one.tid);
  const times = lane ? timeInStates(lane, one) : [];
  const parts = times.map((time, index) => {
    const part = el("span", "");
    part.style.cssText = `width: ${100 * time / (one.end - one.start)}%; background: var(--${THREAD_STATES[index]})`;
    return part;
  });
  const links = companions.map((other) => {
    const text = [`${eventLabel(other.event)}: ${caseDuration(other)}`, other.detail].filter(Boolean).join(" · ");
    return el("li", "", button("link", () => openCase(other), text));
  });
  return (parts.length > 0 || links.length > 0) && el(
    "div",
    "meanwhile",
    el("h3", "", "The thread meanwhile"),
    lane && el("div", "states", ...parts),
    el("p", "status", describeStates(times).join(" · ")),
    el("ul", "", ...links),
  );
}

/**
 * A span such as a request has no waker, but a wait that fills most of it does, and tells where the time went.
 * @param {Case} one
 * @param {Case[]} companions
 */
function explainingWait(one, companions) {
  const isWait = (/** @type {Case} */ other) => ["span:offcpu", "span:wakeup"].includes(other.event.name);
  const wait = companions.find((other) => other.event.name === "span:offcpu");
  return !isWait(one) && wait && 2 * (wait.end - wait.start) > one.end - one.start ? wait : one;
}

export function drawCaseDetail() {
  const one = openedCase();
  byId("case").hidden = !one;
  if (!one) return;
  const companions = companionsOf(one);
  const wait = explainingWait(one, companions);
  const facts = [
    `from ${momentLabel(one.start)}`,
    one.detail,
    one.flags & CASE_FLAG.OPEN_START ? "began before the recording" : "",
    one.flags & CASE_FLAG.OPEN_END ? "had not ended" : "",
  ];
  const heading = el("b", "", `${caseDuration(one)} in ${threadLabel(one.name, one.tid)}`);
  const isApproximate = Boolean(wait.flags & CASE_FLAG.APPROXIMATE);
  const byInterrupt = Boolean(wait.flags & CASE_FLAG.BY_INTERRUPT);
  const waker = threadLabel(wait.wakerName, wait.waker);
  refill(
    byId("case"),
    el("div", "bar-row", heading, el("span", "status grow", facts.filter(Boolean).join(" · ")),
      button("", closeCase, "Close")),
    el(
      "div",
      "columns",
      meanwhileColumn(one, companions),
      stackColumn(wait === one ? "Stack" : `Where it waited for ${caseDuration(wait)}`, wait.stack,
        isApproximate && "From an earlier sample of the thread."),
      wait.waker >= 0 && stackColumn(`Woken by ${byInterrupt ? "an interrupt" : waker}`, wait.wakerStack,
        byInterrupt && `It interrupted ${waker}.`),
    ),
  );
}
