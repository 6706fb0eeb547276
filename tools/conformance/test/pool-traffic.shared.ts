import { spawn, transfer } from '@tutti/core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { jobPath, node, script } from '../harness/processes.js';
import { POOL_SCENARIOS } from '../jobs/pool-scenarios.js';

export const MODULE = jobPath('pool-traffic');

/** `placement` has the options of `spawn` that say where the ranks run. */
export function trafficTests(placement) {
  const start = (options) => spawn(MODULE, { ranks: 2, backend: 'wasm-cpu', ...placement, ...options });
  const isThreads = placement.mode === 'threads';
  let pool;
  beforeAll(async () => (pool = await start()));
  afterAll(() => pool.close({ timeoutMs: 0 }));

  async function open(options) {
    const own = await start(options);
    onTestFinished(() => own.close({ timeoutMs: 0 }));
    return own;
  }

  test.each(Object.keys(POOL_SCENARIOS))('%s', (name) =>
    POOL_SCENARIOS[name]({ pool, open, sharesMemory: isThreads, movesBuffers: isThreads }),
  );

  test('env and resourceLimits hold for a replacement too, and for no other pool', async () => {
    const env = { TUTTI_TEST_OWN: 'own', HOME: undefined };
    const own = await open({ ranks: 1, restarts: 1, env, resourceLimits: { maxOldGenerationSizeMb: 48 } });
    env.TUTTI_TEST_OWN = 'changed';
    await expect(own.any.hoard()).rejects.toMatchObject({ code: 'ERR_PEER_LOST' });
    const read = ({ any }) => Promise.all(['TUTTI_TEST_OWN', 'HOME', 'PATH'].map(any.variable));
    const { PATH } = process.env;
    const HOME = placement.hosts === undefined ? process.env.HOME : expect.stringMatching(/\/[ab]$/);
    expect(await Promise.all([own, pool].map(read))).toEqual([
      ['own', undefined, PATH],
      [undefined, HOME, PATH],
    ]);
  });

  test("Ctrl-C leaves the calls under way to the program's own handler", async () => {
    const job = node([
      script(`
        const pool = await tutti.spawn('${MODULE}', { ranks: 1, backend: 'wasm-cpu', ...${JSON.stringify(placement)} });
        const calls = Promise.all([pool.any.napThenBlock(200, 100), pool.all.sum()]);
        process.once('SIGINT', () => pool.close().then(async () => console.log(JSON.stringify({ results: await calls }))));
        console.log('{}');`),
    ]);
    await job.printed(1);
    job.child.kill('SIGINT');
    expect(await job.done).toMatchObject({ status: 0, stderr: '', records: [{}, { results: [0, [1]] }] });
  });

  if (isThreads) {
    test("a short Buffer's shared memory is copied, and an array past the size of a clone is moved", async () => {
      const [array, neighbour, huge] = [Buffer.from([1, 2]), Buffer.from([3]), new Uint8Array(2 ** 30 + 1)];
      expect([...(await pool.any.double(transfer({ array }, [array.buffer]))), ...neighbour]).toEqual([2, 4, 3]);
      await pool.any.rank(transfer(huge, [huge.buffer]));
      expect(huge.length).toBe(0);
    });
  }
}
