/* Starts the Chromium on PATH, or the one that CHROMIUM names; or with BROWSER_UNDER_TEST=firefox-esr, that. */
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, firefox } from "playwright-core";

export const isFirefox = process.env.BROWSER_UNDER_TEST === "firefox-esr";

function findOnPath(name) {
  return (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)).find(existsSync);
}

/**
 * This channel drives a stock Firefox, through WebDriver BiDi. The preferences keep it off the network.
 * package.json holds Playwright at 1.64: 1.66 sends emulation.setMediaFeaturesOverride, which Firefox 153 refuses.
 */
function launchFirefox() {
  const firefoxUserPrefs = {
    "app.normandy.enabled": false,
    "app.update.enabled": false,
    "browser.region.update.enabled": false,
    "browser.safebrowsing.update.enabled": false,
    "datareporting.policy.dataSubmissionEnabled": false,
    "dom.push.connection.enabled": false,
    "extensions.update.enabled": false,
    "media.gmp-manager.updateEnabled": false,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
    "network.dns.disabled": true,
    "toolkit.telemetry.enabled": false,
  };
  return firefox.launch({ channel: "moz-firefox", executablePath: findOnPath("firefox-esr"), firefoxUserPrefs });
}

export function launch() {
  if (isFirefox) return launchFirefox();
  const executablePath = process.env.CHROMIUM ?? findOnPath("chromium");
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
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 }, offline: !isFirefox, ...options });
  const url = pathToFileURL(path).href;
  const isOwn = (address) => [url, "blob:", "data:"].some((start) => address.startsWith(start));
  page.problems = [];
  page.on("pageerror", (error) => page.problems.push(error.stack));
  page.on("console", (message) => message.type() === "error" && page.problems.push(message.text()));
  page.on("request", (request) => isOwn(request.url()) || page.problems.push(request.url()));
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
  await page.locator(selector).first().evaluate((element) => element.scrollIntoView({ block: "center" }));
  const box = await page.locator(selector).first().boundingBox();
  await page.mouse.move(box.x + from * box.width, box.y + box.height / 2);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + box.height / 2);
  await page.mouse.up();
}
