// Ranks that fail together, over the real exchange of ranks in one thread.
import { expect, test } from 'vitest';
import { localBootstraps } from '../dist/membership/bootstrap.js';
import { attempt } from '../dist/transport/attempt.js';

const reason = (thrown) => thrown.message;

/** Runs an attempt on three ranks, and then shows that they are still in step. */
function attemptOnAll(run) {
  return Promise.all(
    localBootstraps(3).map(async ({ rank, exchange }) => {
      const outcome = await attempt(exchange, (within) => run(rank, within), reason);
      expect(await exchange(`after ${rank}`)).toEqual(['after 0', 'after 1', 'after 2']);
      return outcome;
    }),
  );
}

test.each([0, 1, 2])('a rank that fails after %i exchanges ends the attempt on all', async (count) => {
  const outcomes = await attemptOnAll(async (rank, exchange) => {
    for (let round = 0; round < 3; round++) {
      if (rank === 1 && round === count) throw new Error('snap');
      expect(await exchange(10 * round + rank)).toEqual([0, 1, 2].map((other) => 10 * round + other));
    }
  });
  expect(outcomes).toEqual(Array(3).fill({ failures: [[1, 'snap']] }));
});

test('so does a rank that fails while an exchange of its own is under way', async () => {
  const outcomes = await attemptOnAll(async (rank, exchange) => {
    const twice = async () => [await exchange(rank), await exchange(rank)];
    if (rank === 2) await new Promise(setImmediate);
    return Promise.race([twice(), ...(rank === 1 ? [Promise.reject(new Error('snap'))] : [])]);
  });
  expect(outcomes).toEqual(Array(3).fill({ failures: [[1, 'snap']] }));
});

test('an attempt rejects if the exchange underneath fails', async () => {
  const [first, second] = localBootstraps(2);
  const [outcome, error] = [attempt(first.exchange, (exchange) => exchange(0), reason), new Error('gone')];
  second.finish(error);
  await expect(outcome).rejects.toBe(error);
});
