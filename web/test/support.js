/* What the test files share: one browser, and ways to read a page. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, test } from "node:test";
import { launch, open } from "./browser.js";

export const FLAME_ROW = 20;
export let browser;

before(async () => (browser = await launch()));
after(() => browser.close());

export function perfreelJson(...words) {
  return JSON.parse(execFileSync(process.env.PERFREEL, [...words, "--json"], { stdio: ["ignore", "pipe", "ignore"] }));
}

export function pageTest(title, name, fragment, body) {
  test(title, async (context) => {
    const page = await open(browser, `${name}.html`, fragment);
    try {
      await body(page, context);
      assert.deepEqual(page.problems, []);
    } finally {
      await page.close();
    }
  });
}

export const text = (page, selector) => page.locator(selector).first().textContent();
export const texts = (page, selector) => page.locator(selector).allTextContents();
export const timeOption = async (page) => (await text(page, "#time-option")).split(" ");
export const pixels = (page, selector) => page.locator(selector).first().evaluate((canvas) => canvas.toDataURL());
export const clickFlame = (page, x, row) => page.click("#flame", { position: { x, y: (row + 0.5) * FLAME_ROW } });

export async function tableRows(page) {
  while (await page.locator(".more-rows").count()) await page.click(".more-rows");
  return page.locator("#table tbody tr").evaluateAll((rows) => {
    return rows.map((row) => [...row.cells].map((cell) => cell.textContent));
  });
}

export const waitForText = (page, selector, hasText) => page.locator(selector, { hasText }).waitFor();

/** Waits for the page to be drawn again, as that replaces the elements that a test would measure. */
export async function resize(page, width) {
  await page.setViewportSize({ width, height: 900 });
  await page.waitForFunction((wanted) => innerWidth === wanted, width);
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(resolve)));
}
