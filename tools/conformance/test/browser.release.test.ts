// The scenarios that browser.test.ts leaves out.
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { buildSite, openPage, startChromium, WAYS } from '../browser/harness.js';
import { testWith } from '../harness/needs.js';
import { SWEEPS } from './suite.shared.js';

/* global tutti, workers */

testWith('chromium').each(WAYS)(
  "in Chromium, the suite's sweeps pass by $way",
  { timeout: 400_000 },
  async ({ isolated }) => {
    const site = await buildSite(fileURLToPath(new URL('../browser/site', import.meta.url)));
    onTestFinished(() => site.close());
    const browser = await startChromium();
    onTestFinished(() => browser.close());
    const page = await openPage(browser, await site.serve(isolated));
    expect(page.errors).toEqual([]);
    const options = { ranks: 3, data: SWEEPS, timeoutMs: 60_000 };
    const complaints = await page.evaluate((options) => tutti.launch(workers.suite, options), options);
    expect([complaints, page.errors]).toEqual([[{}, {}, {}], []]);
  },
);
