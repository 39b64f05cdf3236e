/* The card that a snapshot opens on: the chosen explanation, and for many snapshots, their list by cause. */
import { casesOf, momentLabel, openCase, showStretch } from "./cases.js";
import { causeView } from "./cause_view.js";
import { causeKey, chosenCause, explains, offeredCauses } from "./causes.js";
import { data, derived } from "./data.js";
import { button, byId, el, fill, menuItem, setPressed } from "./dom.js";
import { revealOwnFrames } from "./stack_view.js";
import { update } from "./state.js";
import { formatDuration, plural } from "./units.js";

/** @import { Explained } from "./format.js" */

/** The menu reaches the others. */
const CASES_IN_GROUP = 8;

const causeMenu = /** @type {HTMLSelectElement} */ (byId("cause-menu"));

/** @param {Explained} one */
function spanOfCause(one) {
  const event = data.events.find(({ name }) => name === `span:${one.span}`);
  return event && casesOf(event).find((span) => explains(span, one));
}

/** @param {(typeof data.causes.groups)[number]} group @param {number} index */
function groupItem(group, index) {
  const members = data.causes.cases.filter((one) => one.group === index).slice(0, CASES_IN_GROUP);
  const chips = members.map((one) => {
    const text = `${formatDuration(one.duration)} at ${momentLabel(one.start)}`;
    const chip = button("", () => update({ cause: causeKey(one) }), text);
    return Object.assign(chip, { title: one.file, value: causeKey(one) });
  });
  const kind = el("span", "kind", group.kind);
  kind.dataset.kind = group.kind;
  const more = group.count > chips.length ? `and ${group.count - chips.length} more; ` : "";
  return el(
    "li",
    "",
    el("b", "count", `${group.count} ×`),
    el("p", "", kind, ": ", group.summary),
    el("div", "bar-row", ...chips, el("span", "status", `${more}${formatDuration(group.total_ns)} in all`)),
  );
}

export const drawCauseCard = derived(() => [chosenCause()], () => {
  const one = /** @type {Explained} */ (chosenCause());
  causeMenu.value = causeKey(one);
  for (const chip of byId("cause-groups").querySelectorAll("button")) setPressed(chip, chip.value === causeKey(one));
  fill(byId("cause-body"), causeView(one, spanOfCause(one)?.detail ?? ""));
  revealOwnFrames(byId("cause-body"));
});

export function setUpCauseCard() {
  const { files, groups } = data.causes;
  fill(causeMenu, ...offeredCauses().map((one) => {
    const text = [`${one.span} ${formatDuration(one.duration)}`, one.thread, momentLabel(one.start)];
    return menuItem(causeKey(one), text.join(" · "));
  }));
  causeMenu.addEventListener("change", () => update({ cause: causeMenu.value }));
  byId("cause-select").addEventListener("click", () => {
    const one = /** @type {Explained} */ (chosenCause());
    const span = spanOfCause(one);
    if (span) openCase(span);
    else showStretch({ start: one.start, end: one.start + one.duration }, { case: "" });
    byId("timeline").scrollIntoView();
  });
  byId("cause-list").hidden = files < 2 || !groups.length;
  if (files > 1) {
    const cases = groups.reduce((sum, { count }) => sum + count, 0);
    fill(byId("cause-count"), `${plural(cases, "case")} in ${plural(files, "recording")}, by cause`);
    fill(byId("cause-groups"), ...groups.map(groupItem));
  }
  // Without a trigger or a span of the user's, nothing need have gone wrong, so the profile comes first.
  const isIncident = files > 1 || data.facts.some(({ kind }) => kind !== "mark");
  if (!isIncident && ["stall", "wait"].includes(chosenCause()?.span ?? "")) byId("lanes").before(byId("cause"));
}
