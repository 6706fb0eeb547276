import { once } from 'node:events';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { openPage, startChromium } from '../../tools/conformance/browser/harness.js';
import { testWith } from '../../tools/conformance/harness/needs.js';
import { node } from '../../tools/conformance/harness/processes.js';
import { afterRound, NO_PROGRESS } from '../dist/tabs/progress.js';
import { example } from './examples.shared.js';

const test = testWith('chromium');
const PATIENT = { timeout: 100_000, interval: 100 };
const MARKUP = '<img src=x onerror=f()>';

let browser;
beforeAll(async () => (browser = await startChromium()), 120_000);
afterAll(() => browser?.close());

/** Resolves to the server's link, and a function that gives what it has printed. */
async function startServer() {
  const { output } = node([example('tabs/server'), '--port', 0]);
  const [link] = await vi.waitUntil(() => /http:\S+(?= )/.exec(output.stdout), PATIENT);
  return { link, printed: () => output.stdout };
}

async function openTab(link) {
  const page = await openPage(browser, link);
  onTestFinished(() => page.close());
  return page;
}

/** What a page shows, all from one moment. */
const shown = (page) =>
  page.locator('body').evaluate((body) => {
    const text = (selector, within = body) => within.querySelector(selector).textContent;
    const rowOf = (row) => ({ name: text('bdi', row), detail: text('small', row), weights: row.title });
    return {
      tabs: Number(text('#tabs')),
      loss: Number(text('#loss')),
      accuracy: parseFloat(text('#accuracy')),
      weights: text('#weights'),
      step: Number(/step ([\d,]+)/.exec(text('#weights'))?.[1].replaceAll(',', '')),
      rows: [...body.querySelectorAll('li:not(.gone)')].map(rowOf),
      gone: [...body.querySelectorAll('li.gone')].map(rowOf),
      heights: [...body.querySelector('polyline').points].map(({ y }) => y),
    };
  });
const showing = (page, isAwaited) => vi.waitUntil(() => shown(page).then((now) => isAwaited(now) && now), PATIENT);

test('tabs train one network as they come and go', { timeout: 400_000 }, async () => {
  const { link, printed } = await startServer();
  expect(link).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/#[\da-f]{32}$/);
  const first = await openTab(link);
  await first.fill('#name', MARKUP);
  await showing(first, ({ rows }) => rows[0]?.name === MARKUP);

  const second = await openTab(link);
  const both = await showing(second, ({ tabs }) => tabs === 2);
  expect(both.rows.map(({ name }) => name)).toEqual([MARKUP, await second.inputValue('#name')]);
  expect(both.rows.map(({ detail }) => detail.split(' · ')[0])).toEqual(['share 1', 'share 2']);
  expect(both.weights).toContain('all 3 ranks hold the same weights');
  expect(both.rows[1].weights).toBe(both.rows[0].weights);
  expect(await second.locator('img').count()).toBe(0);

  expect(first.errors).toEqual([]);
  await first.close();
  const alone = await showing(second, ({ tabs, step }) => tabs === 1 && step >= Math.max(160, both.step + 20));
  expect(alone.gone[0]).toMatchObject({ name: MARKUP, detail: 'share 1 · has left' });
  expect(alone.weights).toContain('all 2 ranks hold the same weights');
  expect(alone.rows[0].weights).not.toBe(both.rows[1].weights);
  // A guess has a loss of 2.3, and an accuracy of 10%. The chart counts downwards.
  expect([alone.loss < 1, alone.accuracy > 70, alone.heights.at(-1) > alone.heights[0] + 0.2]).toEqual([
    true,
    true,
    true,
  ]);

  // With no tab left, the server keeps the weights for the next.
  const earlier = printed().length;
  await second.click('button');
  await vi.waitUntil(() => printed().includes(`${alone.rows[0].name} has left`, earlier), PATIENT);
  await second.click('button');
  const again = await showing(second, ({ rows }) => rows[0].detail.startsWith('share 3'));
  expect([again.tabs, again.step > alone.step, again.accuracy > 60]).toEqual([1, true, true]);
  expect(second.errors).toEqual([]);
});

test('without the key, a visitor gets neither digits nor a place in the job', async () => {
  const { link, printed } = await startServer();
  const { host } = new URL(link);
  const page = await openTab(`http://${host}/#guess`);
  await expect.poll(() => page.textContent('#status'), PATIENT).toContain('no valid key');
  const [, reason] = await once(new WebSocket(`ws://${host}/tutti?key=guess`, 'tutti'), 'close');
  expect([String(reason), printed()]).toEqual([
    expect.stringContaining('`admit`'),
    expect.not.stringContaining('joined'),
  ]);
});

test('the record of a long run stays short, and its names stay plain', () => {
  let progress = NO_PROGRESS;
  const reportOf = (id, name) => ({ tab: { id, name, share: 0 }, loss: 0.5, checksum: '' });
  for (let round = 0; round < 3000; round++) {
    const reports = [reportOf('stays', ` \x1b[2J${'🎻'.repeat(99)}`), reportOf(`passes ${round}`, '\n')];
    progress = afterRound(progress, 4, 128, reports);
  }
  const { losses, visits } = progress;
  expect([losses.length < 400, losses.at(-1), visits.length]).toEqual([true, [12_000, 0.5], 12]);
  expect(visits[0]).toMatchObject({ name: `[2J${'🎻'.repeat(21)}`, from: 0, to: 12_000 });
  expect(visits.at(-1)).toMatchObject({ name: 'Anonymous', from: 11_996 });
});
