// Vitest's own `onTestFinished` goes by the test that started last, which is the wrong one among concurrent tests.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, aroundEach, beforeAll } from 'vitest';

/** Starting ranks is most of a waiting test's work. If many tests did it at once, their deadlines would suffer. */
const STAGGER_MS = 400;

const contexts = new AsyncLocalStorage();
let nextStart = 0;

aroundEach(async (runTest, context) => {
  if (context.task.concurrent) {
    const delay = Math.max(0, nextStart - performance.now());
    nextStart = performance.now() + delay + STAGGER_MS;
    await sleep(delay);
  }
  await contexts.run(context, runTest);
}, 60_000);

/** The context of the test that the caller is a part of. */
export const currentTest = () => contexts.getStore();
export const onTestFinished = (cleanUp) => currentTest().onTestFinished(cleanUp);

/** Runs `setUp` before a suite's tests. What it would leave to be cleaned up after a test is cleaned up after the suite. */
export function beforeSuite(setUp) {
  const cleanUps = [];
  beforeAll(() => contexts.run({ onTestFinished: (cleanUp) => cleanUps.unshift(cleanUp) }, setUp), 120_000);
  afterAll(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });
}
