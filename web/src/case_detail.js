/* One span in full: its stack, its waker, and what its thread did meanwhile. */
import {
  CASE_FLAG, caseDuration, closeCase, explainingWait, momentLabel, openCase, openedCase, spansDuring, threadLabel,
} from "./cases.js";
import { FRAME, eventLabel } from "./data.js";
import { button, byId, el, refill } from "./dom.js";
import { framesOf } from "./profile.js";
import { THREAD_STATES, describeStates, threadLanes, timeInStates } from "./thread_states.js";

/** @import { Case } from "./cases.js" */

const MOST_LINKS = 3;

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

/**
 * @param {string} title
 * @param {number} tid
 * @param {Case} during
 */
function threadMeanwhile(title, tid, during) {
  const lane = threadLanes().find((candidate) => candidate.tid === tid);
  const times = lane ? timeInStates(lane, during) : [];
  const parts = times.map((time, index) => {
    const part = el("span", "");
    part.style.width = `${100 * time / (during.end - during.start)}%`;
    part.style.background = `var(--${THREAD_STATES[index]})`;
    return part;
  });
  const links = spansDuring(tid, during).slice(0, MOST_LINKS).map((other) => {
    const text = [`${eventLabel(other.event)}: ${caseDuration(other)}`, other.detail].filter(Boolean).join(" · ");
    return el("li", "", button("link", () => openCase(other), text));
  });
  if (!times.some(Boolean) && !links.length) return [];
  const bar = lane && el("div", "states", ...parts);
  return [el("h3", "", title), bar, el("p", "status", describeStates(times).join(" · ")), el("ul", "", ...links)];
}

export function drawCaseDetail() {
  const one = openedCase();
  byId("case").hidden = !one;
  if (!one) {
    byId("case").classList.remove("first");
    return;
  }
  const wait = explainingWait(one);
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
  const meanwhile = [
    ...threadMeanwhile("The thread meanwhile", one.tid, one),
    ...(wait.waker > 0 ? threadMeanwhile("The waker meanwhile", wait.waker, wait) : []),
  ];
  refill(
    byId("case"),
    el("div", "bar-row", heading, el("span", "status grow", facts.filter(Boolean).join(" · ")),
      button("", closeCase, "Close")),
    el(
      "div",
      "columns",
      stackColumn(wait === one ? "Stack" : `Where it waited for ${caseDuration(wait)}`, wait.stack,
        isApproximate && "From an earlier sample of the thread."),
      (byInterrupt || wait.waker >= 0) &&
        stackColumn(`Woken by ${byInterrupt ? "an interrupt" : waker}`, wait.wakerStack, false),
      meanwhile.length > 0 && el("div", "meanwhile", ...meanwhile),
    ),
  );
}
