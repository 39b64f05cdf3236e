/* A stack as a list, with a button that copies it. */
import { announce, button, el } from "./dom.js";

/** @param {string[]} names A line for each. Control characters are spelt out, as the text may go to a terminal. */
export function copyStack(names) {
  const spell = (/** @type {string} */ letter) => `\\x${letter.charCodeAt(0).toString(16).padStart(2, "0")}`;
  const text = names.map((name) => `${name.replace(/\p{Cc}/gu, spell)}\n`).join("");
  Promise.resolve().then(() => navigator.clipboard.writeText(text)).then(
    () => announce("The stack is copied, with its innermost function first."),
    () => announce("The browser does not let this page use the clipboard."),
  );
}

/**
 * @param {string} title
 * @param {{ label: string, isOwn: boolean, file?: string }[]} frames Innermost first.
 * @param {(string | false)[]} notes
 */
export function stackColumn(title, frames, ...notes) {
  const items = frames.map(({ label, isOwn, file }) => {
    const item = el("li", isOwn ? "own" : "system", el("span", "", label), file && el("span", "file", file));
    item.title = label;
    return item;
  });
  const copy = items.length > 0 && button("copy", () => copyStack(frames.map(({ label }) => label)), "Copy stack");
  return el(
    "div",
    "stack-column",
    el("div", "heading-row", el("h3", "", title), copy),
    ...notes.map((note) => note && el("p", "status", note)),
    items.length ? el("ol", "stack", ...items) : el("p", "status", "No stack was recorded."),
  );
}

/** @param {HTMLElement} parent Scrolls its stacks to the program's own code, which the kernel's frames can hide. */
export function revealOwnFrames(parent) {
  const ROWS_ABOVE = 3;
  for (const list of parent.querySelectorAll(".stack")) {
    const own = /** @type {HTMLElement | null} */ (list.querySelector(".own"));
    if (own) list.scrollTop = own.offsetTop - ROWS_ABOVE * own.offsetHeight;
  }
}
