/* One span in full: its explanation if the page has one, its stack, its waker, and what both did meanwhile. */
import {
  CASE_FLAG, caseDuration, closeCase, explainingWait, momentLabel, openedCase, revealCase, spansDuring, threadLabel,
} from "./cases.js";
import { causeView } from "./cause_view.js";
import { explanationOf } from "./causes.js";
import { FRAME, data, derived, eventLabel, timeOption } from "./data.js";
import { button, byId, el, refill } from "./dom.js";
import { framesOf } from "./profile.js";
import { revealOwnFrames, stackColumn } from "./stack_view.js";
import { THREAD_STATES, describeStates, isBelowResolution, threadLanes, timeInStates } from "./thread_states.js";

/** @import { Case } from "./cases.js" */

const MOST_LINKS = 3;

/** @param {number} stack */
function recordedFrames(stack) {
  return framesOf(stack).map(({ label, kind, file, ownership }) => {
    return { label, isOwn: ownership > 1, file: kind <= FRAME.KERNEL ? file : "" };
  });
}

/**
 * @param {string} title
 * @param {number} tid
 * @param {Case} during
 */
function threadMeanwhile(title, tid, during) {
  const isOpenWait = during === openedCase() && during.event.name === "span:offcpu";
  const isKnown = !isBelowResolution(during) || (isOpenWait && during.tid === tid);
  const lane = isKnown ? threadLanes().find((candidate) => candidate.tid === tid) : undefined;
  const times = lane ? timeInStates(lane, during) : [];
  const parts = times.map((time, index) => {
    const part = el("span", "");
    part.style.width = `${100 * time / (during.end - during.start)}%`;
    part.style.background = `var(--${THREAD_STATES[index]})`;
    return part;
  });
  const links = spansDuring(tid, during).slice(0, MOST_LINKS).map((other) => {
    const text = [`${eventLabel(other.event)}: ${caseDuration(other)}`, other.detail].filter(Boolean).join(" · ");
    return el("li", "", button("link", () => revealCase(other), text));
  });
  if (!times.some(Boolean) && !links.length) return [];
  const bar = lane && el("div", "states", ...parts);
  return [el("h3", "", title), bar, el("p", "status", describeStates(times).join(" · ")), el("ul", "", ...links)];
}

/** @param {Case} one */
function recordedColumns(one) {
  const wait = explainingWait(one);
  const byInterrupt = Boolean(wait.flags & CASE_FLAG.BY_INTERRUPT);
  const waker = byInterrupt ? "an interrupt" : threadLabel(wait.wakerName, wait.waker);
  const meanwhile = [
    ...threadMeanwhile("The thread meanwhile", one.tid, one),
    ...(wait.waker > 0 ? threadMeanwhile("The waker meanwhile", wait.waker, wait) : []),
  ];
  return el(
    "div",
    "columns recorded",
    stackColumn(wait === one ? "Stack" : `Where it waited for ${caseDuration(wait)}`, recordedFrames(wait.stack),
      Boolean(wait.flags & CASE_FLAG.APPROXIMATE) && "From an earlier sample of the thread."),
    (byInterrupt || wait.waker >= 0) && stackColumn(`Woken by ${waker}`, recordedFrames(wait.wakerStack)),
    meanwhile.length > 0 && el("div", "meanwhile", ...meanwhile),
  );
}

export const drawCaseDetail = derived(() => [openedCase()], () => {
  const one = openedCase();
  byId("case").hidden = !one;
  if (!one) return;
  const facts = [
    `from ${momentLabel(one.start)}`,
    one.detail,
    one.flags & CASE_FLAG.OPEN_START ? "began before the recording" : "",
    one.flags & CASE_FLAG.OPEN_END ? "had not ended" : "",
  ];
  const heading = el("b", "", `${caseDuration(one)} in ${threadLabel(one.name, one.tid)}`);
  const explanation = explanationOf(one);
  const command = el("code", "command", `perfreel explain --tid ${one.tid} ${timeOption(one)} FILE`);
  refill(
    byId("case"),
    el("div", "bar-row", heading, el("span", "status fill", facts.filter(Boolean).join(" · ")),
      button("", closeCase, "Close")),
    explanation && causeView(explanation, ""),
    explanation
      ? el("details", "", el("summary", "", "The span's own stack and waker"), recordedColumns(one))
      : recordedColumns(one),
    !explanation && one.tid > 0 && Boolean(data.lanes) && el("p", "status", "For its cause: ", command),
  );
  revealOwnFrames(byId("case"));
});
