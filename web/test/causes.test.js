/* The view of a cause, and the list of many snapshots, against explain. */
import assert from "node:assert/strict";
import { formatDuration } from "../src/units.js";
import { drag } from "./browser.js";
import { pageTest, perfreelJson, resize, text, texts } from "./support.js";

const REQUEST = ["--span", "request = test:begin -> test:end"];

/** Whether nothing sticks out sideways, and each of these is at least so wide. */
async function assertFits(page, widths) {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  for (const [selector, least] of Object.entries(widths)) {
    const { width } = await page.locator(selector).first().boundingBox();
    assert.ok(width >= least, `${selector} is ${width} wide`);
  }
}

/** The captions and figures that do not fit their boxes. */
function cutTexts(page) {
  return page.locator("h2, .status, .event span, #selected, .number").evaluateAll((all) => {
    const boxes = all.filter((one) => getComputedStyle(one).display !== "inline");
    return boxes.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent);
  });
}

pageTest("a cause has explain's sentence and sizes, and an arrow for its wake-up", "requests", "", async (page) => {
  const [truth] = perfreelJson("explain", "requests.data", ...REQUEST).cases;
  assert.equal(await text(page, "#cause .summary"), truth.summary);
  assert.deepEqual(await texts(page, "#cause .causes td.bar"), truth.causes.map(({ ns }) => formatDuration(ns)));
  assert.deepEqual(await texts(page, "#cause .path-labels div"), ["worker (11)", "<img/src=x> (12)"]);
  const [arrow, wait] = [".wake.up", ".step[data-kind=blocked]"].map((selector) => page.locator(`#cause ${selector}`));
  const [from, to] = [await arrow.boundingBox(), await wait.boundingBox()];
  assert.ok(Math.abs(from.x - to.x - to.width) < 2 && Math.abs(from.y - to.y - to.height / 2) < 2);
  await wait.click();
  assert.match(await text(page, "#cause .stack-column h3"), /^worker \(11\): .* 198 ms$/);
  assert.deepEqual(await texts(page, "#cause .stack li"), truth.path.find(({ kind }) => kind === "blocked").stack);
  await page.keyboard.press("ArrowRight");
  assert.match(await text(page, "#cause .stack-column h3"), /\(12\): running, 198 ms$/);
  assert.equal(await page.locator("img").count(), 0);
});

pageTest("any worst case can be chosen, and a wait for a CPU names it and its holder", "requests", "", async (page) => {
  await page.selectOption("#cause-menu", { index: 1 });
  assert.match(await text(page, "#cause .causes tr"), /^98 ms.*cpu-waitbehind hog \(13\) on CPU 1$/);
  assert.deepEqual(await texts(page, "#cause .path-labels div"), ["worker (11)", "on CPU 1"]);
  await page.click("#cause-select");
  assert.equal(await text(page, "#case .summary"), await text(page, "#cause .summary"));
  await page.keyboard.press("k");
  assert.match(await text(page, "#case .summary"), /^request took 200 ms/);
  await page.keyboard.press("Escape");
  await page.selectOption("#event", "span:cpu-wait");
  assert.match(await text(page, "#cases tbody tr"), /^98 ms.*worker/);
});

pageTest("a path has its threads' latest names, and claims no CPU for steps it lacks", "restless", "", async (page) => {
  assert.deepEqual(await texts(page, "#cause .path-labels div"), ["worker (11)", "on CPU 1"]);
  assert.match(await text(page, "#cause .causes tr"), /behind hog \(13\), partly on CPU 1$/);
});

pageTest("the list of worst cases follows the selection", "requests", "", async (page) => {
  await page.click("#cases tbody tr");
  await drag(page, "#events canvas", 0.75, 0.9);
  assert.deepEqual(await texts(page, "#cases td.bar"), ["100 ms"]);
  assert.match(await text(page, "#cases td.detail"), /^throughout/);
});

pageTest("many snapshots are listed by cause", "snapshots", "", async (page) => {
  const { groups, cases } = perfreelJson("explain", "snapshots", ...REQUEST);
  assert.deepEqual(await texts(page, "#cause-groups p"), groups.map(({ kind, summary }) => `${kind}: ${summary}`));
  assert.deepEqual(await texts(page, "#cause-groups .count"), ["2 ×", "1 ×"]);
  await page.click("#cause-groups li:last-child button");
  assert.equal(await text(page, "#cause .summary"), cases.find(({ file }) => file.endsWith(".1")).summary);
});

for (const colorScheme of ["light", "dark"]) {
  pageTest(`pages fit from 600 to 1,920 pixels, in ${colorScheme}`, "triggered", "#event=span:offcpu", async (page) => {
    if (await page.getAttribute("html", "data-theme") !== colorScheme) await page.click("#theme");
    await page.click("#tab-functions");
    for (const width of [600, 760, 960, 1920]) {
      await resize(page, width);
      await assertFits(page, { "td.name": 130, "#cases td.thread": 100, ".trigger .fill": 200, ".path-chart": 350 });
      assert.deepEqual(await cutTexts(page), [], `at ${width} pixels`);
      if (process.env.SCREENSHOTS) await page.screenshot({ path: `${colorScheme}-${width}.png`, fullPage: true });
    }
  });
}
