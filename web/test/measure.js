/* Times a page for bench/view.py: node measure.js PAGE. Prints JSON, in milliseconds. */
import { launch, open } from "./browser.js";

const OPENINGS = 3;
const SELECTIONS = 15;

/** In the page: drags over the timeline, and gives the time from the move to the next finished frame. */
async function timeSelection([from, to]) {
  const canvas = document.querySelector("#events canvas");
  const box = canvas.getBoundingClientRect();
  const point = (type, share) => {
    canvas.dispatchEvent(new PointerEvent(type, { pointerId: 1, clientX: box.x + share * box.width, clientY: box.y }));
  };
  const nextFrame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const before = location.hash;
  point("pointerdown", from);
  await nextFrame();
  const start = performance.now();
  point("pointermove", to);
  await nextFrame();
  const time = performance.now() - start;
  point("pointerup", to);
  if (location.hash === before) throw new Error("nothing was selected");
  return time;
}

function median(values) {
  return [...values].sort((a, b) => a - b)[values.length >> 1];
}

const browser = await launch();
try {
  const openings = [];
  let page;
  for (let i = 0; i < OPENINGS; i++) {
    await page?.close();
    page = await open(browser, process.argv[2]);
    openings.push(await page.evaluate(() => performance.now()));
  }
  const selections = {};
  for (const fragment of ["event=cpu-clock", "event=span:offcpu", "event=span:offcpu&invert=1&compare=rest"]) {
    await page.evaluate((hash) => (location.hash = hash), fragment);
    const times = [];
    for (let i = 0; i < SELECTIONS; i++) times.push(await page.evaluate(timeSelection, [i / 50, 0.4 + i / 30]));
    selections[fragment] = { median: median(times), worst: Math.max(...times) };
  }
  if (page.problems.length) throw new Error(page.problems.join("\n"));
  console.log(JSON.stringify({ open: median(openings), selections }));
} finally {
  await browser.close();
}
