/* The flame graph, with its root at the top. */
import { FRAME, formatWeight } from "./data.js";
import { addTooltip, byId, colour, fill, fitText, paint, pointIn, setEnabled } from "./dom.js";
import { boxAt, childrenOf, lineOf, pathOf, rootBox } from "./flame_tree.js";
import { comparison, frameTable } from "./profile.js";
import { matches } from "./search.js";
import { copyStack } from "./stack_view.js";
import { currentEvent, state, update } from "./state.js";
import { clamp, formatDelta, formatGrowth, formatShare, plural } from "./units.js";

/** @import { Box } from "./flame_tree.js" */

const FLAME_ROW = 20;
const NARROWEST_BOX = 1;
const NARROWEST_LABEL = 28;
const NARROWEST_TOWER = 6;
const SLIVER_ROWS = 3;
/** Browsers limit the height of a canvas. Zooming in shows what lies deeper. */
const DEEPEST_ROW = 300;
/** A zoomed box keeps this many of its callers above it, and the root. */
const CALLERS_SHOWN = 12;

/** @type {{ box: Box, x: number, width: number, row: number }[]} */
let placedBoxes = [];
/** The path of the box that the keyboard is on. */
let flameCursor = "";

/** @param {number} fullWidth */
function placeBoxes(fullWidth) {
  const focus = boxAt(state.focus);
  const line = lineOf(focus);
  line.splice(1, line.length - 2 - CALLERS_SHOWN);
  const placed = line.map((box, row) => ({ box, x: 0, width: fullWidth, row }));
  for (let i = placed.length - 1; i < placed.length && placed[i].row < DEEPEST_ROW; i++) {
    let { x } = placed[i];
    for (const box of childrenOf(placed[i].box)) {
      const width = fullWidth * box.weight / focus.weight;
      if (width >= NARROWEST_BOX) placed.push({ box, x, width, row: placed[i].row + 1 });
      x += width;
    }
  }
  // One deep sliver would push the rest of the page far down.
  const lastRow = (placed.findLast(({ width }) => width >= NARROWEST_TOWER)?.row ?? 0) + SLIVER_ROWS;
  return placed.filter(({ row }) => row <= lastRow);
}

/** @param {Box} box Gives how much its cost has grown, as a share of the larger of the two totals. */
function changeOf(box) {
  return (box.weight - box.reference) / Math.max(rootBox().weight, rootBox().reference);
}

/** @param {string} text Gives a number from 0 to 1 that is always the same for it. */
function scatter(text) {
  let hash = 0;
  for (let i = 0; i < Math.min(text.length, 64); i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return (hash >>> 8 & 255) / 255;
}

/** @returns {(box: Box) => string} */
function boxPainter() {
  const found = matches();
  const [plain, thread, match, added] = ["flame-plain", "flame-thread", "flame-match", "flame-new"].map(colour);
  const [light, saturation, neutral] = ["flame-light", "flame-saturation", "flame-neutral"].map(colour).map(Number);
  const isCompared = Boolean(comparison());
  const largest = placedBoxes.reduce((most, { box }) => Math.max(most, Math.abs(changeOf(box))), 0.05);
  const [userHue, kernelHue] = currentEvent().kind === "span" ? [198, 228] : [12, 38];
  return (box) => {
    const frame = frameTable()[box.frame];
    if (found) return found[box.frame] ? match : plain;
    if (isCompared && !box.reference) return added;
    if (isCompared) {
      const strength = Math.sqrt(Math.abs(changeOf(box)) / largest);
      const lightness = neutral + (light - 6 - neutral) * strength;
      return `hsl(${changeOf(box) > 0 ? 4 : 214} ${saturation * strength}% ${lightness}%)`;
    }
    if (!frame || frame.kind === FRAME.THREAD) return thread;
    if (frame.kind !== FRAME.USER && frame.kind !== FRAME.KERNEL) return plain;
    const noise = scatter(frame.name);
    const hue = (frame.kind === FRAME.KERNEL ? kernelHue : userHue) + 14 * noise;
    return `hsl(${hue} ${saturation}% ${light + 6 * (noise * 16 % 1) - 3}%)`;
  };
}

/** @param {Box} box */
function boxLabel(box) {
  return box.parent ? frameTable()[box.frame].label : "all";
}

/** @param {Box} box */
function describeBox(box) {
  const event = currentEvent();
  const frame = frameTable()[box.frame];
  const count = plural(box.count, event.span ? "span" : "sample");
  const format = (/** @type {number} */ weight) => formatWeight(event, weight);
  const change = `${formatDelta(box.weight - box.reference, format)} (${formatGrowth(box.reference, box.weight)})`;
  return [
    boxLabel(box),
    Boolean(frame) && (frame.kind === FRAME.THREAD ? "threads of this name" : frame.file),
    `${formatShare(box.weight / rootBox().weight)} · ${format(box.weight)} · ${count}`,
    Boolean(comparison()) && `${change} from ${format(box.reference)} in the ${comparison()}`,
  ];
}

export function drawFlame() {
  const canvas = byId("flame");
  placedBoxes = rootBox().weight > 0 ? placeBoxes(canvas.clientWidth) : [];
  const rows = placedBoxes.reduce((most, { box, row }) => Math.max(most, row + (box.children?.length ? 2 : 1)), 0);
  // Zooming in keeps the height, so that the page does not move under the pointer.
  const { pen } = paint(canvas, Math.max(rows * FLAME_ROW, state.focus ? canvas.clientHeight : 0));
  const painter = boxPainter();
  const ink = colour("flame-ink");
  const focus = boxAt(state.focus);
  const focusIndex = placedBoxes.findIndex(({ box }) => box === focus);
  const sliver = colour("flame-plain");
  placedBoxes.forEach(({ box, x, width, row }, index) => {
    // What is too narrow to draw shows as one plain strip. The wider children are drawn over it.
    const below = index < focusIndex ? 0 : (box.children ?? []).reduce((sum, child) => sum + child.weight, 0);
    pen.globalAlpha = 0.6;
    pen.fillStyle = sliver;
    pen.fillRect(x, (row + 1) * FLAME_ROW, Math.max(0, width * below / box.weight - 1), FLAME_ROW - 1);
    pen.globalAlpha = index < focusIndex ? 0.55 : 1;
    pen.fillStyle = painter(box);
    pen.fillRect(x, row * FLAME_ROW, width > 3 ? width - 1 : width, FLAME_ROW - 1);
    if (width < NARROWEST_LABEL) return;
    pen.fillStyle = ink;
    pen.fillText(fitText(pen, boxLabel(box), width - 9), x + 5, (row + 0.5) * FLAME_ROW);
  });
  const cursor = placedCursor();
  if (cursor && canvas.matches(":focus-visible")) {
    pen.strokeStyle = colour("text");
    pen.lineWidth = 2;
    pen.strokeRect(cursor.x + 1, cursor.row * FLAME_ROW + 1, cursor.width - 3, FLAME_ROW - 3);
  }
  const described = cursor ? describeBox(cursor.box).filter(Boolean).join(" · ") : "Nothing in this selection.";
  fill(byId("flame-status"), described);
  setEnabled(byId("copy-flame"), Boolean(cursor?.box.parent));
}

/** The stack of the box that the keyboard is on, or else of the one that is zoomed to. */
export function copyFlameStack() {
  const box = placedCursor()?.box;
  const names = box ? lineOf(box).slice(1).map(boxLabel) : [];
  if (names.length) copyStack(state.invert ? names : names.reverse());
}

function placedCursor() {
  const at = (/** @type {string} */ path) => {
    const box = boxAt(path);
    return placedBoxes.find((placed) => placed.box === box);
  };
  return (document.activeElement === byId("flame") ? at(flameCursor) : undefined) ?? at(state.focus);
}

/** @param {{ x: number, y: number }} point */
function boxUnder({ x, y }) {
  const row = Math.floor(y / FLAME_ROW);
  return placedBoxes.find((placed) => placed.row === row && x >= placed.x && x < placed.x + placed.width)?.box;
}

/** @param {KeyboardEvent} event */
function moveFlameCursor(event) {
  const here = placedCursor();
  if (!here) return;
  const row = placedBoxes.filter((placed) => placed.row === here.row);
  const below = placedBoxes.filter((placed) => placed.box.parent === here.box).sort((a, b) => b.width - a.width);
  const targets = new Map([
    ["ArrowLeft", row[row.indexOf(here) - 1]],
    ["ArrowRight", row[row.indexOf(here) + 1]],
    ["ArrowUp", placedBoxes.find((placed) => placed.box === here.box.parent)],
    ["ArrowDown", below[0]],
    ["Enter", here],
  ]);
  if (!targets.has(event.key) || event.altKey) return;
  event.preventDefault();
  flameCursor = pathOf((targets.get(event.key) ?? here).box);
  if (event.key === "Enter") update({ focus: flameCursor });
  else drawFlame();
  const scroller = byId("flame-scroller");
  const top = (placedCursor()?.row ?? 0) * FLAME_ROW;
  scroller.scrollTop = clamp(scroller.scrollTop, top + FLAME_ROW - scroller.clientHeight, top);
}

export function setUpFlame() {
  const canvas = byId("flame");
  addTooltip(canvas, (point) => {
    const box = boxUnder(point);
    canvas.style.cursor = box ? "pointer" : "";
    return box ? describeBox(box) : null;
  });
  canvas.addEventListener("click", (event) => {
    const box = boxUnder(pointIn(event, canvas));
    if (!box) return;
    flameCursor = pathOf(box);
    update({ focus: flameCursor });
    byId("flame-scroller").scrollTop = 0;
  });
  canvas.addEventListener("keydown", moveFlameCursor);
  canvas.addEventListener("focus", () => {
    flameCursor = state.focus;
    drawFlame();
  });
  canvas.addEventListener("blur", drawFlame);
}
