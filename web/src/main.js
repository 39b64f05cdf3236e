/* Loads the data, and draws the page again whenever the state changes. */
import { drawCaseDetail } from "./case_detail.js";
import { caseKey, drawCases } from "./cases.js";
import { drawCauseCard, setUpCauseCard } from "./cause_card.js";
import { chosenCause } from "./causes.js";
import { drawControls, setUpControls } from "./controls.js";
import { data, loadData } from "./data.js";
import { byId, fill, ignoreSecondClicks, keepFocus } from "./dom.js";
import { checkFilters, drawFilters, setUpFilters } from "./filters.js";
import { drawFlame, setUpFlame } from "./flame.js";
import { drawHeader, incidentCase } from "./header.js";
import { drawHeatMap, setUpHeatMap } from "./heatmap.js";
import { drawHistogram, setUpHistogram } from "./histogram.js";
import { drawLanes, setUpLanes } from "./lanes.js";
import { PROFILE_TABS, drawProfileBar, setUpProfileBar } from "./profile_bar.js";
import { currentEvent, state, update, watchState } from "./state.js";
import { drawFunctions, drawTasks } from "./tables.js";
import { drawTimeline, setUpTimeline } from "./timeline.js";

/**
 * @param {string} id
 * @param {unknown} isShown
 * @param {(() => void)[]} drawings
 */
function showPanel(id, isShown, ...drawings) {
  byId(id).hidden = !isShown;
  if (isShown) for (const draw of drawings) draw();
}

function drawPanels() {
  checkFilters();
  if (!PROFILE_TABS.includes(state.tab)) state.tab = PROFILE_TABS[0];
  for (const draw of [drawControls, drawFilters, drawProfileBar]) draw();
  showPanel("cause", chosenCause(), drawCauseCard);
  drawTimeline();
  showPanel("heat-track", state.heat, drawHeatMap);
  showPanel("spans", currentEvent().span, drawHistogram, drawCases, drawCaseDetail);
  showPanel("flame-panel", state.tab === "flame", drawFlame);
  showPanel("table", state.tab !== "flame", state.tab === "functions" ? drawFunctions : drawTasks);
  showPanel("lanes", data.lanes ?? data.cpus, drawLanes);
}

function drawPage() {
  keepFocus(drawPanels);
}

async function startPage() {
  await loadData();
  drawHeader();
  if (!data.events.length) {
    fill(byId("loading"), "There are no samples to show.");
    return;
  }
  byId("loading").hidden = true;
  byId("main").hidden = false;
  setUpControls(drawPage);
  for (const setUp of [setUpFilters, setUpProfileBar, setUpCauseCard, ignoreSecondClicks]) setUp();
  for (const setUp of [setUpTimeline, setUpHeatMap, setUpHistogram, setUpFlame, setUpLanes]) setUp();
  watchState(drawPage);
  addEventListener("resize", drawPage);
  // A snapshot shows the event that fired it. Where no cause is known, the span itself is opened.
  const incident = location.hash ? undefined : incidentCase();
  if (incident) Object.assign(state, { event: incident.event.name, heat: "" });
  if (incident && !chosenCause()) state.case = caseKey(incident);
  update({}, { transient: true });
}

startPage().catch((error) => {
  byId("loading").hidden = false;
  fill(byId("loading"), `This page cannot be shown: it is cut short, or the browser is older than 2023. (${error})`);
});
