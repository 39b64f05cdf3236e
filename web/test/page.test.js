/* Compares what pages show in a browser with report and latency. tests/slow/test_view_browser.py runs it. */
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { formatCount, formatDuration, formatShare } from "../src/units.js";
import { drag, isFirefox, open } from "./browser.js";
import {
  FLAME_ROW, browser, clickFlame, pageTest, perfreelJson, pixels, tableRows, text, texts, timeOption, waitForText,
} from "./support.js";

const HOSTILE_NAME = "</script><script>alert(1)</script>";

function perfreel(command, name, ...words) {
  const symbols = command === "latency" ? [] : ["--kallsyms", `${name}.kallsyms`];
  return perfreelJson(command, ...symbols, `${name}.data`, ...words);
}

function report(name, event, ...words) {
  const which = event.startsWith("span:") ? ["--span", event.slice("span:".length)] : ["--event", event];
  return perfreel("report", name, "--sort", "sym,dso", ...which, ...words).events.find((one) => one.name === event);
}

/** Expects the table of functions to be open. */
async function assertFunctions(page, truth) {
  const rows = (await tableRows(page)).filter((row) => row[2] !== "0");
  const expected = truth.rows.map(({ sym, dso, period, samples }) => {
    return [formatShare(period / truth.period), formatDuration(period), formatCount(samples), sym, dso];
  });
  assert.ok(expected.length > 0);
  assert.deepEqual(rows.map((row) => [...row.slice(0, 3), ...row.slice(4)]).sort(), expected.sort());
  assert.ok((await text(page, "#profile-total")).startsWith(`${formatDuration(truth.period)} in `));
}

pageTest("the table has report's figures, for everything and for a dragged range", "machine", "", async (page) => {
  await page.click("#tab-functions");
  await assertFunctions(page, report("machine", "cpu-clock"));
  await drag(page, "#events canvas", 0.3, 0.45);
  const range = await timeOption(page);
  await assertFunctions(page, report("machine", "cpu-clock", ...range));
  await page.click("button.event:has-text('Off CPU')");
  await assertFunctions(page, report("machine", "span:offcpu", ...range));
  await page.selectOption("#process", "1008");
  await assertFunctions(page, report("machine", "span:offcpu", ...range, "--pid", "1008"));
  await page.selectOption("#thread", { index: 2 });
  const [, tid] = (await page.inputValue("#thread")).split(" ");
  await assertFunctions(page, report("machine", "span:offcpu", ...range, "--tid", tid));
});

pageTest("an aggregated page says so, and is as exact", "coarse", "#tab=functions", async (page) => {
  assert.match(await text(page, "#resolution"), /aggregated to \d.* least busy processes/);
  await drag(page, "#events canvas", 0.7, 0.5);
  await assertFunctions(page, report("coarse", "cpu-clock", ...await timeOption(page)));
});

pageTest("costs with callees count recursion once, as report does", "crowd", "#tab=functions", async (page) => {
  const truth = report("crowd", "cpu-clock", "--children");
  const expected = truth.rows.map((row) => [row.sym, formatShare(row.children_period / truth.period)]);
  assert.deepEqual((await tableRows(page)).map((row) => [row[4], row[3]]).sort(), expected.sort());
});

pageTest("the table sorts by any column, both ways", "crowd", "#tab=functions", async (page) => {
  await tableRows(page);
  const counts = async () => (await texts(page, "td.count")).map((count) => Number(count.replaceAll(",", "")));
  await page.click("th:has-text('Samples') button");
  const descending = await counts();
  assert.deepEqual(descending, [...descending].sort((a, b) => b - a));
  await page.click("th:has-text('Samples') button");
  assert.deepEqual(await counts(), descending.reverse());
  await page.click("th:has-text('Function') button");
  assert.deepEqual(await texts(page, "td.name"), (await texts(page, "td.name")).sort());
});

pageTest("the flame graph zooms, searches and inverts", "phases", "", async (page) => {
  await clickFlame(page, 5, 3);
  assert.equal(await text(page, "#flame-status"), "parse · [kernel.kallsyms] · 70.0% · 700 ms · 700 samples");
  await clickFlame(page, 150, 4);
  assert.match(await text(page, "#flame-status"), /^lock .* 10\.0% /);
  await clickFlame(page, 5, 0);
  const plain = await pixels(page, "#flame");
  await page.keyboard.press("/");
  await page.keyboard.type("LOCK");
  assert.equal(await text(page, "#matched"), "2 matches, 25.0%");
  assert.notEqual(await pixels(page, "#flame"), plain);
  await page.fill("#search", "/^(parse|lock)$/");
  await waitForText(page, "#matched", "3 matches, 85.0%");
  await page.click("#invert");
  await clickFlame(page, 0.7 * 1330, 1);
  assert.match(await text(page, "#flame-status"), /^lock .* 25\.0% /);
  await clickFlame(page, 5, 2);
  assert.match(await text(page, "#flame-status"), /^render .* 15\.0% /);
});

pageTest("the figures of spans are latency's", "machine", "#event=span:wakeup", async (page) => {
  const [whole] = perfreel("latency", "machine", "--span", "wakeup").spans;
  const durations = ["total_ns", "p50_ns", "p99_ns", "max_ns"].map((key) => formatDuration(whole[key]));
  assert.deepEqual(await texts(page, "#span-figures dd"), [formatCount(whole.count), ...durations]);
  assert.equal(await text(page, "#cases td"), formatDuration(whole.max_ns));
  await page.selectOption("#process", "1008");
  const [part] = perfreel("latency", "machine", "--span", "wakeup", "--pid", "1008").spans;
  const [count, total, median] = await texts(page, "#span-figures dd");
  assert.deepEqual([count, total], [formatCount(part.count), formatDuration(part.total_ns)]);
  assert.ok(Math.abs(parseFloat(median.slice(2)) * 1000 / part.p50_ns - 1) < 0.1, median);
});

pageTest("a worst case shows its place, stack and waker", "machine", "#event=span:offcpu", async (page) => {
  const rows = readFileSync("machine.jsonl", "utf8").trim().split("\n").map((line) => JSON.parse(line));
  const spans = rows.filter((row) => row.event === "span:offcpu");
  const [worst, second] = spans.sort((a, b) => b.duration_ns - a.duration_ns);
  const waker = rows.find((row) => row.event === "waker:offcpu" && row.start_ns === worst.start_ns);
  await page.click("#cases tbody tr");
  assert.equal(await text(page, "#case b"), `${formatDuration(worst.duration_ns)} in ${worst.comm} (${worst.tid})`);
  assert.deepEqual(await texts(page, "#case .recorded > :nth-child(1) li :first-child"), worst.stack.reverse());
  assert.equal(await text(page, "#case .recorded > :nth-child(2) h3"), `Woken by ${waker.comm} (${waker.tid})`);
  assert.deepEqual(await texts(page, "#case .recorded > :nth-child(2) li :first-child"), waker.stack.reverse());
  assert.match(await text(page, "#case .meanwhile"), /waiting for a CPU · .* blocked/);
  const [start, end] = (await timeOption(page))[1].split(",").map((time) => Number(time.replace(".", "")));
  assert.ok(start <= worst.start_ns && worst.time_ns <= end && end - start < 1.1 * worst.duration_ns);
  await page.keyboard.press("j");
  assert.ok((await text(page, "#case b")).endsWith(`(${second.tid})`));
  await page.keyboard.press("Escape");
  assert.ok(await page.isHidden("#case") && await page.isDisabled("#clear"));
});

pageTest("a bar of the histogram lists its own cases", "triggered", "#event=span:offcpu", async (page) => {
  const longest = await text(page, "#cases td");
  await page.click("#histogram");
  const listed = await texts(page, "#cases td.bar");
  assert.ok(listed.length > 0 && listed.every((duration) => duration.endsWith("µs")), listed.join());
  await page.click("#histogram", { position: { x: 1, y: 1 } });
  assert.ok((await texts(page, "#cases td.bar")).every((duration) => duration.endsWith("ns")));
  await page.click("#cases-note button");
  assert.equal(await text(page, "#cases td"), longest);
});

pageTest("a snapshot opens on its cause", "triggered", "", async (page) => {
  assert.match(await text(page, "#facts"), /fixture.*22:13:20\.000 – .*2023-11-14.*Lost events3/);
  assert.match(await text(page, "#triggers"), /offcpu > 5ms5\.00 ms/);
  const [truth] = perfreel("latency", "triggered", "--span", "offcpu").spans;
  assert.ok((await page.locator("#cause-menu option:checked").textContent()).includes(formatDuration(truth.max_ns)));
  const [{ summary }] = perfreel("explain", "triggered", "--span", "offcpu").cases;
  assert.equal(await text(page, "#cause .summary"), summary);
  await page.hover("#axis", { position: { x: 1, y: 25 } });
  assert.match(await text(page, "#tooltip"), /Mark: deploy <b>/);
});

pageTest("the URL and the Back button keep what was chosen", "machine", "", async (page) => {
  await drag(page, "#heat-map", 0.2, 0.6);
  await page.click("#zoom-in");
  await clickFlame(page, 5, 1);
  const chosen = [await text(page, "nav"), await text(page, "#flame-status"), await pixels(page, "#axis")];
  await page.click("#invert");
  await page.goBack();
  const again = await open(browser, "machine.html", new URL(page.url()).hash);
  for (const one of [page, again]) {
    assert.deepEqual([await text(one, "nav"), await text(one, "#flame-status"), await pixels(one, "#axis")], chosen);
  }
  await again.close();
});

pageTest("the keyboard reaches everything", "phases", "", async (page) => {
  await page.keyboard.type("]]]");
  assert.match(await text(page, "#selection"), /^0\.100\d* s – 0\.200\d* s/);
  await page.keyboard.press("Escape");
  await page.focus("#flame");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"]) await page.keyboard.press(key);
  assert.match(await text(page, "#flame-status"), /^render /);
  assert.match(page.url(), /focus=/);
  await page.keyboard.type("f?");
  assert.ok(await page.isVisible("#table") && await page.isVisible("#help"));
});

pageTest("the theme follows the system until it is chosen", "phases", "", async (page, context) => {
  if (isFirefox) {
    context.skip("this Firefox cannot be told the system's theme");
    return;
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = [await background(), await pixels(page, "#flame")];
  await page.emulateMedia({ colorScheme: "dark" });
  await page.waitForSelector("html[data-theme=dark]");
  assert.notEqual(await background(), light[0]);
  assert.notEqual(await pixels(page, "#flame"), light[1]);
  await page.keyboard.press("t");
  assert.deepEqual([await background(), await pixels(page, "#flame")], light);
});

pageTest("1,024 CPUs go in bands that open", "wide", "#lanes=cpus", async (page) => {
  const describe = async (y) => {
    await page.hover("#lane-chart", { position: { x: 500, y } });
    return text(page, "#tooltip");
  };
  assert.match(await describe(20), /CPUs 32–63: 100\.0% busy/);
  await page.click("#lane-labels", { position: { x: 20, y: 20 } });
  assert.match(await describe(35), /^CPU 32: /);
  await page.click("#show-threads");
  assert.match(await text(page, "#lane-note"), /^4,096 threads/);
  assert.match(await describe(10), /^worker-\d+ \(\d+\).*running/);
});

pageTest("idle samples are hidden until they are asked for", "idle", "", async (page) => {
  assert.match(await text(page, "#profile-total"), / in 1 sample, besides 3 ns idle$/);
  await page.click("#idle");
  assert.match(await text(page, "#profile-total"), / in 4 samples$/);
});

pageTest("hostile names stay text", "hostile", "", async (page) => {
  await page.hover("#flame", { position: { x: 5, y: 2.5 * FLAME_ROW } });
  assert.ok((await text(page, "#facts")).includes(HOSTILE_NAME));
  for (const tab of ["functions", "processes"]) {
    await page.click(`#tab-${tab}`);
    assert.ok((await texts(page, "td.name")).includes(HOSTILE_NAME));
  }
  await page.keyboard.press("e");
  assert.equal(await page.locator("img, body script").count(), 1);
});

for (const name of ["machine", "triggered", "hostile", "extreme", "requests"]) {
  pageTest(`no URL and no run of keys breaks ${name}`, name, "", async (page) => {
    const keys = "event range zoom pid thread tab search compare focus sort case listed cause lasting band".split(" ");
    for (const value of ["__proto__", "-1", "1e999", "0-1", "5-1e30", "1e30-2e30", "0", "/(/", "1.2.3"]) {
      await page.evaluate((hash) => (location.hash = hash), keys.map((key) => `${key}=${value}`).join("&"));
      await page.keyboard.type("ej");
    }
    await page.evaluate(() => (location.hash = ""));
    const actions = "eE[]{}zwsadhicbfjklnN";
    for (let step = 0, seed = 1; step < 60; step++) {
      seed = seed * 48271 % 2147483647;
      await page.keyboard.press(seed % 9 ? actions[seed % actions.length] : "Escape");
      assert.doesNotMatch(await page.locator("body").innerText(), /NaN|undefined|Infinity/);
    }
  });
}

test("a page without samples, and one that was cut short, say so", async () => {
  const html = readFileSync("machine.html", "utf8");
  writeFileSync("cut.html", html.replace(/.{400}<\/script>/, "</script>"));
  for (const [name, message] of [["empty", /no samples/], ["cut", /cut short/]]) {
    const page = await open(browser, `${name}.html`);
    assert.match(await text(page, "#loading"), message);
    await page.close();
  }
});
