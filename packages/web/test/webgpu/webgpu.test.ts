// webgpuDevice in real Chromium, on its software adapter. The checks themselves run in the page.
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { buildSite, openPage, startChromium, WAYS } from '../../../../tools/conformance/browser/harness.js';
import { testWith } from '../../../../tools/conformance/harness/needs.js';
import { node, script } from '../../../../tools/conformance/harness/processes.js';
import { newRendezvous, startGateway, TOKEN } from '../gateway/world.js';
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

  test("through a gateway, a page's GPUBuffer meets a process's array", async () => {
    const rendezvous = await newRendezvous();
    const { url } = await startGateway({ rendezvous, origins: [page.url()] });
    const length = 1_500_001;
    const member = script(`
      const alone = await tutti.init({ elastic: true, rank: 0, size: 1, backend: 'wasm-cpu' });
      const comm = await alone.grow({ ranks: 1, timeoutMs: 100_000 });
      const sums = await comm.allReduce(new Int32Array(${length}).map((_, i) => i));
      console.log(sums.every((sum, i) => sum === 3 * i));
      await Promise.all([alone.close(), comm.close()]);`);
    const { done } = node([member], { TUTTI_RENDEZVOUS: rendezvous, TUTTI_TOKEN: TOKEN });
    const inPage = page.evaluate((args) => globalThis.exchangeThrough(...args), [url, length]);
    expect(await Promise.all([inPage, done])).toMatchObject([true, { status: 0, stdout: 'true\n' }]);
  });
});
