/* Comparing, searching, copying, and what clicks and keys do. */
import assert from "node:assert/strict";
import { formatDuration } from "../src/units.js";
import { drag } from "./browser.js";
import { clickFlame, pageTest, perfreelJson, resize, tableRows, text, texts, waitForText } from "./support.js";

const focused = (page) => page.evaluate(() => document.activeElement.id || document.activeElement.tagName);

pageTest("a baseline is compared as diff does it", "phases", "#tab=functions", async (page) => {
  await page.click("#compare-baseline");
  const [{ rows }] = perfreelJson("diff", "before.data", "phases.data", "--kallsyms", "phases.kallsyms").events;
  const shown = await tableRows(page);
  assert.deepEqual(shown.map((row) => [row[5], row[0], row[1]]),
    rows.map((row) => [row.sym, formatDuration(row.baseline_period), formatDuration(row.period)]));
  assert.deepEqual(shown.map((row) => row.slice(2, 5)),
    [["+500 ms", "+500.0%", "slower"], ["+250 ms", "new", "slower"], ["+150 ms", "new", "slower"]]);
  assert.equal(await text(page, "#compare-note"), "100 ms before, 1 s after (+900.0%, slower).");
  await resize(page, 600);
  assert.ok((await page.locator("td.name").first().boundingBox()).width > 130);
});

pageTest("a new function can be noise, as in diff", "pool", "#tab=functions&compare=baseline", async (page) => {
  assert.deepEqual((await tableRows(page))[0].slice(2, 6), ["+1 ms", "new", "noise", "lock"]);
});

pageTest("one of a pool is compared with the baseline as all of its name", "pool", "#pid=1&thread=3", async (page) => {
  assert.equal(await text(page, "#profile-total"), "100 ms in 100 samples");
  await page.click("#compare-baseline");
  assert.match(await text(page, "#compare-note"), /^300 ms before, 300 ms after .* all threads named worker\./);
});

pageTest("a process that the baseline lacks is new", "joined", "#tab=processes&compare=baseline", async (page) => {
  assert.deepEqual(await tableRows(page),
    [["0 ns", "50 ms", "+50 ms", "new", "guest"], ["100 ms", "100 ms", "0 ns", "0.0%", "app"]]);
  assert.equal(await page.locator("td.more").count(), 0);
});

pageTest("a range is compared with the rest, scaled", "phases", "#range=500000000-999000001", async (page) => {
  await page.click("#compare-rest");
  await clickFlame(page, 5, 3);
  assert.match(await text(page, "#flame-status"), /^parse .* −299 ms \(−59\.9%\) from 499 ms in the rest$/);
});

pageTest("the gaps between inputs do not dilute a comparison", "apart", "#range=0-50000000", async (page) => {
  for (const other of ["rest", "baseline"]) {
    await page.click(`#compare-${other}`);
    assert.match(await text(page, "#compare-note"), /^50\.\d ms before, 50 ms after/);
  }
});

pageTest("search steps through its matches, and Esc ends it", "phases", "", async (page) => {
  await page.keyboard.type("/lock");
  await page.keyboard.press("Enter");
  assert.equal(await text(page, "#matched"), "1 of 2 matches, 25.0%");
  assert.match(decodeURIComponent(page.url()), /focus=app;main;render;lock/);
  await page.click("#next-match");
  assert.match(await text(page, "#flame-status"), /^lock .* 10\.0% /);
  await page.click("#tab-functions");
  await page.fill("#search", "END");
  assert.deepEqual(await texts(page, "#table mark"), ["end"]);
  await page.keyboard.press("Escape");
  assert.deepEqual([await page.inputValue("#search"), (await tableRows(page)).length], ["", 4]);
  assert.equal(await focused(page), "SECTION");
});

pageTest("a click on a function finds no other", "crowd", "#tab=functions", async (page) => {
  await page.getByRole("button", { name: "f1", exact: true }).click();
  await page.click("#tab-functions");
  assert.deepEqual(await texts(page, "td.name"), ["f1"]);
});

pageTest("a bad or endless pattern says so", "joined", "", async (page) => {
  await page.fill("#search", "/(/");
  assert.equal(await text(page, "#matched"), "Not a valid pattern");
  await page.fill("#search", "/^(a+)+$/");
  await page.click("#tab-functions");
  await waitForText(page, "#matched", /takes too long|could not be run/);
  assert.equal((await tableRows(page)).length, 3);
});

pageTest("a stack is copied as text", "phases", "#focus=app;main;parse;lock", async (page) => {
  await page.evaluate(() => (navigator.clipboard.writeText = async (copied) => (globalThis.copied = copied)));
  await page.click("#copy-flame");
  await waitForText(page, "#notice", "copied");
  assert.equal(await page.evaluate(() => globalThis.copied), "lock\nparse\nmain\napp\n");
});

pageTest("zooming moves no control, and a double click does one thing", "phases", "", async (page) => {
  const places = () => page.locator("nav > *, #lanes").evaluateAll((all) => {
    return all.map(({ offsetLeft, offsetHeight }) => [offsetLeft, offsetHeight]);
  });
  const before = await places();
  await drag(page, "#events canvas", 0.5, 0.9);
  await page.click("#zoom-in");
  assert.deepEqual(await places(), before);
  await page.click("#clear");
  assert.equal(await focused(page), "clear");
  await page.dblclick("#flame", { position: { x: 1300, y: 70 } });
  assert.match(decodeURIComponent(page.url()), /focus=app;main;render$/);
});

pageTest("each table keeps its order, and closing a case keeps the focus near", "machine", "", async (page) => {
  await page.click("#tab-functions");
  await page.click("th.name button");
  await page.click("#tab-threads");
  await page.click("th.id button");
  await page.click("#tab-functions");
  assert.equal(await text(page, "th[aria-sort]"), "Function");
  await page.keyboard.type("ej");
  await page.getByRole("button", { name: "Close" }).press("Enter");
  assert.equal(await focused(page), "spans");
});

pageTest("the folded processes can be chosen", "coarse", "#tab=processes", async (page) => {
  await page.locator("#table").getByRole("button", { name: "[other processes]" }).click();
  assert.equal(await page.inputValue("#process"), "null");
  assert.match(await text(page, "#notice"), /--pid/);
});

pageTest("one hot CPU among 1,024 is seen first, and can be chosen", "hot", "", async (page) => {
  await page.hover("#lane-chart", { position: { x: 500, y: 5 } });
  assert.match(await text(page, "#tooltip"), /^CPU 517, .*100\.0% busy.*spinner \(7\)/);
  await page.click("#lane-labels", { position: { x: 20, y: 5 } });
  assert.equal(await text(page, "#profile-total"), "100 ms in 100 samples");
});

pageTest("no more CPUs are busy than there are, however far one zooms in", "wide", "", async (page) => {
  for (let step = 0; step < 4; step++) {
    const [, peak] = /peak ([\d,.]+) CPUs/.exec(await text(page, "button.event .total"));
    assert.ok(Number(peak.replace(",", "")) <= 1024, peak);
    await page.keyboard.type("ww");
  }
});

pageTest("in a merged lane, no thread runs inside its own wait", "merged", "#event=span:offcpu", async (page) => {
  assert.match(await text(page, "#lane-note"), /resolution/);
  await page.click("#histogram");
  await page.click("#cases tbody tr");
  assert.doesNotMatch(await text(page, "#case .meanwhile p"), /running/);
});
