/* The controls above the flame graph and the tables: tabs, totals, search and comparisons. */
import { activityOf } from "./activity.js";
import { formatWeight } from "./data.js";
import { byId, fill, setEnabled, setPressed } from "./dom.js";
import { boxAt, pathOfStack } from "./flame_tree.js";
import { comparison, judgedComparison, profile } from "./profile.js";
import { matchedStacks, searchResult } from "./search.js";
import { chosenTask, currentEvent, selection, state, update } from "./state.js";
import { verdictOf } from "./table.js";
import { formatCount, formatGrowth, formatShare, plural } from "./units.js";

export const PROFILE_TABS = ["flame", "functions", "processes", "threads"];
export const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** The place among the matches of the box that is zoomed to; or -1. */
function currentMatch() {
  return state.focus && !state.invert ? matchedStacks().stacks.indexOf(boxAt(state.focus).stacks[0]) : -1;
}

/** @param {number} step Zooms to the next or the previous match. */
export function stepMatch(step) {
  const { stacks } = matchedStacks();
  const now = currentMatch();
  const next = stacks.at(now < 0 ? Math.min(step, 0) : (now + step) % stacks.length);
  if (next) update({ tab: "flame", invert: "", focus: pathOfStack(next) }, { transient: now >= 0 });
}

/** @param {string} other */
export function toggleComparison(other) {
  update({ compare: comparison() === other ? "" : other });
}

function describeMatches() {
  const { found, problem } = searchResult();
  if (!found) return problem;
  const { stacks, weight } = matchedStacks();
  const place = currentMatch() < 0 ? "" : `${formatCount(currentMatch() + 1)} of `;
  const share = formatShare(weight / profile().costs.total[0]);
  return stacks.length ? `${place}${plural(stacks.length, "match", "matches")}, ${share}` : "No match";
}

function describeComparison() {
  const { costs, reference } = profile();
  if (!reference) return "";
  const judged = judgedComparison();
  const total = judged?.total ?? { before: reference.total[0], after: costs.total[0] };
  const [before, after] = [total.before, total.after].map((weight) => formatWeight(currentEvent(), weight));
  const verdict = judged ? `, ${verdictOf(total)}` : "";
  const named = comparison() === "baseline" && chosenTask();
  const namesakes = named && (state.thread ? `threads named ${named.name}` : `processes named ${named.process}`);
  return [
    `${before} before, ${after} after (${formatGrowth(total.before, total.after)}${verdict}).`,
    namesakes && `Both cover all ${namesakes}.`,
    !selection().isAll && `Before is the ${comparison()}, scaled to the length of the selection.`,
    !judged && "Noise is not judged here.",
    judged?.omitted && `The table leaves out ${plural(judged.omitted, "smaller change")}.`,
  ].filter(Boolean).join(" ");
}

export function drawProfileBar() {
  const event = currentEvent();
  const { costs, counts } = profile();
  const { start, end } = selection();
  if (searchBox.value !== state.search) searchBox.value = state.search;
  for (const tab of PROFILE_TABS) setPressed(byId(`tab-${tab}`), state.tab === tab);
  for (const other of ["rest", "baseline"]) setPressed(byId(`compare-${other}`), comparison() === other);
  for (const id of ["previous-match", "next-match"]) setEnabled(byId(id), matchedStacks().stacks.length > 0);
  setEnabled(byId("invert"), state.tab === "flame");
  setEnabled(byId("compare-rest"), !selection().isAll);
  byId("compare-baseline").hidden = !event.baseline;
  byId("comparison").hidden = !comparison();
  byId("compare-legend").hidden = state.tab !== "flame";
  fill(byId("compare-note"), describeComparison());
  const count = plural(counts.total[0], event.span ? "span" : "sample");
  const idle = activityOf(event).hiddenIdle(start, end);
  fill(byId("profile-total"), `${formatWeight(event, costs.total[0])} in ${count}`,
    idle > 0 && `, besides ${formatWeight(event, idle)} idle`);
  fill(byId("matched"), describeMatches());
}

export function setUpProfileBar() {
  for (const tab of PROFILE_TABS) byId(`tab-${tab}`).addEventListener("click", () => update({ tab }));
  searchBox.addEventListener("input", () => update({ search: searchBox.value }, { transient: Boolean(state.search) }));
  searchBox.addEventListener("keydown", (event) => {
    if (event.key === "Enter") stepMatch(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") update({ search: "" });
  });
}
