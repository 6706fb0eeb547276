import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect } from 'vitest';
import { buildSite, openPage, startChromium } from '../../tools/conformance/browser/harness.js';
import { testWith } from '../../tools/conformance/harness/needs.js';

const test = testWith('chromium');
let browser, site;
beforeAll(async () => {
  [browser, site] = await Promise.all([
    startChromium(),
    buildSite(fileURLToPath(new URL('../browser', import.meta.url))),
  ]);
}, 60_000);
afterAll(() => Promise.all([browser?.close(), site?.close()]));

/** The picture at a fixed step, at which the page's frames are stopped. */
async function picture(isolated, workers) {
  const page = await openPage(browser, 'about:blank');
  await page.addInitScript(() => {
    let frames = 0;
    globalThis.requestAnimationFrame = (draw) => ++frames < 10 && setTimeout(() => draw(frames * 1000));
  });
  await page.goto(`${await site.serve(isolated)}?workers=${workers}`);
  await expect.poll(() => page.textContent('#step'), { timeout: 60_000 }).toBe('240');
  const readout = await page.locator('dd').allTextContents();
  const pixels = await page.locator('canvas').evaluate((canvas) => canvas.toDataURL());
  expect(page.errors).toEqual([]);
  await page.close();
  return { readout, pixels };
}

test('the page draws the same picture on any number of workers, by either transport', async () => {
  const [shared, ported] = [await picture(true, 2), await picture(false, 5)];
  const rate = expect.stringMatching(/^[\d.]+ [MG]B\/s$/);
  expect(shared.readout).toEqual(['Shared heap', '24', rate, rate, '240']);
  expect(ported.readout).toEqual(['Message ports', '24', rate, rate, '240']);
  // A blank canvas compresses to under 3,000 characters.
  expect(shared.pixels.length).toBeGreaterThan(20_000);
  expect(ported.pixels === shared.pixels).toBe(true);
});
