// Real Chromium, with pages that join a job of Node processes.
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect } from 'vitest';
import { buildSite } from '../../../../tools/conformance/browser/harness.js';
import { onTestFinished } from '../../../../tools/conformance/harness/current-test.js';
import { startBrowser } from './tabs.js';
import { newRendezvous, startGateway, startMembers } from './world.js';

/* global init, gateway, runSuite */

/** Starts the browser for a file's tests. Returns a function that starts a job with a gateway, and opens pages for it. */
export function useChromium() {
  let browser, site, urls;
  beforeAll(async () => {
    [browser, site] = await Promise.all([startBrowser(), buildSite(fileURLToPath(new URL('site', import.meta.url)))]);
    urls = { isolated: await site.serve(true), plain: await site.serve(false) };
  }, 120_000);
  afterAll(() => Promise.all([browser?.close(), site?.close()]), 120_000);

  return async (size, args, env = {}, options = {}) => {
    const rendezvous = await newRendezvous();
    const served = await startGateway({ rendezvous, origins: Object.values(urls), ...options });
    const open = async (kind = 'plain') => {
      const page = await browser.open(urls[kind]);
      onTestFinished(() => page.close());
      return page;
    };
    return { served, url: served.url, rendezvous, open, members: startMembers(rendezvous, size, args, env) };
  };
}

/** Runs scenarios on two processes, a page that is cross-origin isolated, and one that is not. */
export async function passesSuite(startJob, names, env) {
  const transport = env.TUTTI_SHARED_HEAP === '0' ? 'tcp' : 'shared heap and tcp';
  const { url, open, members } = await startJob(2, ['suite', JSON.stringify(names)], env);
  const pages = await Promise.all([open('isolated'), open('plain')]);
  // The timers of a tab in the background fire up to a second late, and some scenarios race a timeout.
  for (const page of pages) await page.send('Emulation.setFocusEmulationEnabled', { enabled: true });
  const visit = async ([url, names]) => {
    const comm = await init({ join: gateway(url) });
    const { size, localRank, selection } = comm;
    const complaints = await runSuite(comm, names);
    await comm.close();
    return { isolated: globalThis.crossOriginIsolated, size, localRank, via: selection.details.transport, complaints };
  };
  expect(await Promise.all(pages.map((page) => page.evaluate(visit, [url, names])))).toEqual(
    [true, false].map((isolated) => ({ isolated, size: 4, localRank: 0, via: 'websocket', complaints: {} })),
  );
  for (const { done } of members) expect(await done).toMatchObject({ status: 0, records: [{ size: 4, transport }] });
  for (const { done } of members) expect((await done).records[0].complaints).toEqual({});
  expect(pages.flatMap((page) => page.errors)).toEqual([]);
}
