/* Starts the Chromium on PATH, or the one that CHROMIUM names. */
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = process.env.CHROMIUM ?? folders.map((folder) => join(folder, "chromium")).find(existsSync);
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ];
  return chromium.launch({ executablePath, args });
}

/** Opens a page offline. Its `problems` collects errors, dialogs and requests for anything else. */
export async function open(browser, path, fragment = "", options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 }, offline: true, ...options });
  const url = pathToFileURL(path).href;
  page.problems = [];
  page.on("pageerror", (error) => page.problems.push(error.stack));
  page.on("console", (message) => message.type() === "error" && page.problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || page.problems.push(request.url()));
  page.on("dialog", (dialog) => {
    page.problems.push(dialog.message());
    dialog.dismiss();
  });
  await page.goto(url + fragment);
  await page.waitForFunction(() => !document.getElementById("loading").textContent.startsWith("Unpacking")
    || document.getElementById("loading").hidden);
  return page;
}

/** Drags across an element, between two shares of its width. */
export async function drag(page, selector, from, to) {
  await page.evaluate(() => scrollTo(0, 0));
  const box = await page.locator(selector).first().boundingBox();
  await page.mouse.move(box.x + from * box.width, box.y + box.height / 2);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + box.height / 2);
  await page.mouse.up();
}
