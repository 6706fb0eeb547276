import { loadCheckpoint } from '@tutti/checkpoint';
import { initAll } from '@tutti/core';
import { expect } from 'vitest';
import { SHM, testWith } from '../../../../tools/conformance/harness/needs.js';
import { scratchFolder } from '../../../../tools/conformance/harness/processes.js';
import { statusComesTo } from '../../../../tools/conformance/test/status.shared.js';
import { WITHOUT_SWEEPS } from '../../../../tools/conformance/test/suite.shared.js';
import { passesSuite, useChromium } from './pages.shared.js';
import { finish, sizesOf, startMembers, until } from './world.js';

const test = testWith('chromium');
/* global takeSteps, takeStepsInWorker */

const startJob = useChromium();

/** Resolves to the page's last state, or its error. A page that is closed meanwhile gives nothing. */
const steps = (page, url, options = {}) =>
  page.evaluate(([url, options]) => takeSteps(url, options), [url, options]).catch(() => undefined);

testWith('chromium', ...SHM)(
  'two pages and two processes pass the suite, but for its sweeps, as one world',
  { timeout: 400_000 },
  () => passesSuite(startJob, WITHOUT_SWEEPS, {}),
);

test('a job goes on while tabs join, close, freeze and thaw, and while its gateway is away', async () => {
  const { served, url, open, members } = await startJob(2, ['steps']);
  const reaches = sizesOf(members[0]);
  const [closing, freezing, withWorker] = await Promise.all([open(), open(), open()]);
  await reaches(2);
  void steps(closing, url);
  await reaches(3);
  // These join a world that has a visitor already.
  const results = [steps(freezing, url), withWorker.evaluate((url) => takeStepsInWorker(url), url)];
  await reaches(5);
  await closing.close();
  await reaches(4);

  // The job's timeout is five minutes, so it goes on only because the page hangs up.
  await freezing.send('Page.setWebLifecycleState', { state: 'frozen' });
  await reaches(3);
  await freezing.send('Page.setWebLifecycleState', { state: 'active' });
  await reaches(4);

  served.attached.close();
  await reaches(2);
  served.attached = served.attach();
  await reaches(4);

  const [state, other] = await finish(members);
  expect(state.step).toBeGreaterThan(14);
  expect([other, ...(await Promise.all(results))]).toEqual([state, state, state]);
  await until(() => served.attached.visitors === 0);
  expect([...freezing.errors, ...withWorker.errors]).toEqual([]);
});

test('one process goes on without two silent tabs, which come back into its world', async () => {
  const { url, open, members } = await startJob(1, ['steps'], { TUTTI_TIMEOUT_MS: '3000' });
  const reaches = sizesOf(members[0]);
  const pages = await Promise.all([open(), open()]);
  const results = pages.map((page) => steps(page, url));
  await reaches(3);
  for (const tab of pages) await tab.send('Debugger.enable');
  await Promise.all(pages.map((tab) => tab.send('Debugger.pause')));
  await reaches(1);
  for (const tab of pages) await tab.send('Debugger.disable');
  await reaches(3);
  const [state] = await finish(members);
  expect(await Promise.all(results)).toEqual([state, state]);
});

test('a tab whose timers never fire takes its steps, and one that computes is waited for', async () => {
  const { url, open, members } = await startJob(1, ['steps']);
  const page = await open();
  await page.evaluate(() => void (globalThis.setTimeout = globalThis.setInterval = () => 0));
  const result = steps(page, url);
  await sizesOf(members[0])(2);
  await page.evaluate(() => {
    for (const end = performance.now() + 1500; performance.now() < end;);
  });
  const [state] = await finish(members);
  expect(await result).toEqual(state);
  expect((await members[0].done).records.at(-2)).toEqual({ size: 2 });
});

test('tabs do not go on once the processes have died, nor do they join the next job there', async () => {
  const { url, rendezvous, open, members } = await startJob(1, ['steps']);
  const pages = await Promise.all([open(), open()]);
  const reaches = sizesOf(members[0]);
  const results = pages.map((page) => steps(page, url));
  await reaches(3);
  members[0].child.kill('SIGKILL');
  await members[0].done;
  const next = startMembers(rendezvous, 1, ['steps']);
  for (const error of await Promise.all(results))
    expect(error).toEqual({
      code: 'ERR_NO_QUORUM',
      message: expect.stringMatching('now leads to another'),
    });
  await finish(next);
  expect((await next[0].done).records.filter(({ size }) => size > 1)).toEqual([]);
});

test("a job goes on without a worker that is terminated, and ends if a tab's body throws", async () => {
  const { url, open, members } = await startJob(1, ['steps']);
  const [reaches, page] = [sizesOf(members[0]), await open()];
  await page.evaluate((url) => void takeStepsInWorker(url), url);
  await reaches(2);
  await page.evaluate(() => globalThis.worker.terminate());
  await reaches(1);
  const thrown = await page.evaluate((url) => takeSteps(url, {}, () => Promise.reject(new Error('snapped'))), url);
  expect(thrown).toEqual({ message: 'snapped' });
  expect((await members[0].done).records.at(-1)).toEqual({
    code: 'ERR_ABORTED',
    message: expect.stringContaining('snapped'),
  });
});

test.each([
  [{ admit: () => false }, '`admit` did not let it in'],
  [{ origins: [] }, "not of the gateway's own origin"],
])('a page that is refused is told why', async (options, why) => {
  const { url, open } = await startJob(0, [], {}, options);
  expect(await steps(await open(), url)).toEqual({ code: 'ERR_RENDEZVOUS', message: expect.stringContaining(why) });
});

test('a page takes part in a job that keeps checkpoints, and `tutti status` lists it', async () => {
  const folder = scratchFolder();
  const { url, open, members } = await startJob(2, ['steps', folder]);
  const result = steps(await open(), url);
  await sizesOf(members[0])(3);
  const ranks = [...members.map(({ child }) => ({ pid: child.pid })), { host: 'a browser', state: 'unknown' }];
  await statusComesTo({ ranks }, [members[0].child.pid]);
  const [state] = await finish(members);
  const [alone] = await initAll(1);
  expect([await result, await loadCheckpoint(alone, folder)]).toEqual([state, state]);
  await alone.close();
});
