// webgpuDevice in real Chromium, on its software adapter. The checks themselves run in the page.
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { buildSite, openPage, startChromium, WAYS } from '../../../../tools/conformance/browser/harness.js';
import { testWith } from '../../../../tools/conformance/harness/needs.js';
import { CHECKS } from './site/checks.js';

const test = testWith('chromium');

let browser, site;
beforeAll(async () => {
  [browser, site] = await Promise.all([startChromium(), buildSite(fileURLToPath(new URL('site', import.meta.url)))]);
}, 120_000);
afterAll(() => Promise.all([browser?.close(), site?.close()]));

describe.each(WAYS)('WebGPU, $way', ({ isolated }) => {
  let page;
  beforeAll(async () => (page = await openPage(browser, await site.serve(isolated))), 120_000);
  afterAll(() => page?.close());

  test.each(Object.keys(CHECKS))('%s', async (name) => {
    const uncapturedErrors = await page.evaluate((name) => globalThis.check(name), name);
    expect([uncapturedErrors, page.errors.splice(0)]).toEqual([[], []]);
  });
});
