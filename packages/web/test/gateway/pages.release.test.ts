import { expect } from 'vitest';
import { SHM, testWith } from '../../../../tools/conformance/harness/needs.js';
import { ALL } from '../../../../tools/conformance/test/suite.shared.js';
import { passesSuite, useChromium } from './pages.shared.js';
import { finish, sizesOf, until } from './world.js';

const startJob = useChromium();

/* global init, gateway, takeSteps */

testWith('chromium', ...SHM).each([
  ['share a heap', {}],
  ['share no heap', { TUTTI_SHARED_HEAP: '0' }],
])('two pages, and two processes that %s, pass the whole suite', { timeout: 600_000 }, (_, env) =>
  passesSuite(startJob, ALL, env),
);

testWith('chromium')('a page outlasts 120 others that join and leave', { timeout: 600_000 }, async () => {
  const { served, url, open, members } = await startJob(1, ['steps']);
  const [staying, coming] = await Promise.all([open(), open()]);
  const result = staying.evaluate((url) => takeSteps(url), url);
  await sizesOf(members[0])(2);
  for (let i = 0; i < 120; i++) await coming.evaluate(async (url) => (await init({ join: gateway(url) })).close(), url);
  const [state] = await finish(members);
  expect(await result).toEqual(state);
  await until(() => served.attached.visitors === 0);
});

testWith('chromium')('a page tries again if a server leaves its request unanswered', async () => {
  const { served, url, open, members } = await startJob(1, ['steps']);
  served.attached.close();
  served.server.once('upgrade', (_, socket) => {
    socket.on('error', () => {}).resume();
    served.attached = served.attach();
  });
  const result = (await open()).evaluate((url) => takeSteps(url), url);
  await sizesOf(members[0])(2);
  const [state] = await finish(members);
  expect(await result).toEqual(state);
});
