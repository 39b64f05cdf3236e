/* Elements, canvases and the tooltip. Strings only ever become text nodes. */

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const present = /** @type {(Node | string)[]} */ (children.filter(Boolean));
  parent.replaceChildren(...present);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(className, action, ...children) {
  const element = el("button", className, ...children);
  element.addEventListener("click", action);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {boolean} isOn
 */
export function setPressed(element, isOn) {
  element.setAttribute("aria-pressed", String(isOn));
}

/**
 * Unlike `disabled` and `hidden`, this leaves a button its place and the keyboard focus.
 * @param {HTMLElement} element
 * @param {boolean} isEnabled
 */
export function setEnabled(element, isEnabled) {
  element.setAttribute("aria-disabled", String(!isEnabled));
}

/**
 * @param {string} value
 * @param {string} text
 */
export function menuItem(value, text) {
  return Object.assign(el("option", "", text), { value });
}

let noticeTimer = 0;

/** @param {string} text Shows for a few seconds. */
export function announce(text) {
  const NOTICE_MS = 6000;
  fill(byId("notice"), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(byId("notice")), NOTICE_MS);
}

/** @param {() => void} change If it removes or hides what has the keyboard focus, the card around that gets it. */
export function keepFocus(change) {
  const card = /** @type {HTMLElement | null | undefined} */ (document.activeElement?.closest("section"));
  change();
  const now = document.activeElement;
  if (now === document.body || !now?.getClientRects().length) card?.focus({ preventScroll: true });
}

/** The first click of a double click can change what lies under the pointer, so the second must do nothing. */
export function ignoreSecondClicks() {
  addEventListener("click", (event) => {
    const isStepper = event.target instanceof HTMLElement && event.target.matches(".stepper");
    if (event.detail > 1 && !isStepper) event.stopPropagation();
  }, { capture: true });
}

/**
 * Replaces the children, and moves the keyboard focus to the successor of the button that had it.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function refill(parent, ...children) {
  const focused = [...parent.querySelectorAll("button")].findIndex((one) => one === document.activeElement);
  fill(parent, ...children);
  parent.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
}

/**
 * A bar behind a table cell's text.
 * @param {number} share
 * @param {string} text
 */
export function barCell(share, text) {
  const cell = el("td", "number bar", text);
  cell.style.setProperty("--share", `${Math.min(100, 100 * share || 0)}%`);
  return cell;
}

/** @type {Map<string, string>} Asking the browser makes it work out the page's styles anew. */
const knownColours = new Map();

/** @param {string} name A colour of the current theme, or the font, without its dashes. */
export function colour(name) {
  const root = document.documentElement;
  const key = `${root.dataset.theme} ${name}`;
  const value = knownColours.get(key) ?? getComputedStyle(root).getPropertyValue(`--${name}`);
  knownColours.set(key, value);
  return value;
}

/**
 * Clears the canvas at its laid-out width, for drawing in CSS pixels.
 * @param {HTMLElement} element
 * @param {number} height
 */
export function paint(element, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (element);
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${colour("sans")}`;
  pen.textBaseline = "middle";
  return { pen, width };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
export function fitText(pen, text, room) {
  const NARROWEST_LETTER = 3;
  let kept = text.slice(0, Math.max(0, room / NARROWEST_LETTER));
  if (kept === text && pen.measureText(text).width <= room) return text;
  for (let width; kept && (width = pen.measureText(`${kept}…`).width) > room;) {
    kept = kept.slice(0, Math.max(0, Math.min(kept.length - 1, kept.length * room / width)));
  }
  return kept.length > 1 ? `${kept}…` : "";
}

/**
 * @param {MouseEvent} event
 * @param {HTMLElement} element
 */
export function pointIn(event, element) {
  const box = element.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top, width: box.width };
}

/**
 * Shows what `describe` gives for the point under the pointer: a heading, then lines.
 * @param {HTMLElement} element
 * @param {(point: ReturnType<typeof pointIn>) => (string | false)[] | null} describe
 */
export function addTooltip(element, describe) {
  const MARGIN = 14;
  const tip = byId("tooltip");
  element.addEventListener("pointermove", (event) => {
    const lines = describe(pointIn(event, element));
    tip.hidden = !lines;
    if (!lines) return;
    fill(tip, ...lines.map((line, index) => line && el("div", index ? "" : "heading", line)));
    const below = event.clientY + MARGIN;
    const top = below + tip.offsetHeight < innerHeight ? below : event.clientY - MARGIN - tip.offsetHeight;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + MARGIN, innerWidth - tip.offsetWidth - 2 * MARGIN))}px`;
    tip.style.top = `${top}px`;
  });
  element.addEventListener("pointerleave", () => (tip.hidden = true));
}
