import { spawn, transfer } from '@tutti/core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { jobPath, node, script } from '../harness/processes.js';
import { POOL_SCENARIOS } from '../jobs/pool-scenarios.js';

const MODULE = jobPath('pool-traffic');

describe.each(['threads', 'processes'])('a pool of %s', (mode) => {
  const start = (options) => spawn(MODULE, { ranks: 2, mode, backend: 'wasm-cpu', ...options });
  const isThreads = mode === 'threads';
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
    const { HOME, PATH } = process.env;
    expect(await Promise.all([own, pool].map(read))).toEqual([
      ['own', undefined, PATH],
      [undefined, HOME, PATH],
    ]);
  });

  test("Ctrl-C leaves the calls under way to the program's own handler", async () => {
    const job = node([
      script(`
        const pool = await tutti.spawn('${MODULE}', { ranks: 1, mode: '${mode}', backend: 'wasm-cpu' });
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
});

test('a process that is paused holds up no call by `any`, runs no call that has timed out, and does not hold up close', async () => {
  const module = script(`export * from '${MODULE}'; export const pid = () => process.pid;`);
  const pool = await spawn(module, { ranks: 2, mode: 'processes', backend: 'wasm-cpu' });
  onTestFinished(() => pool.close({ timeoutMs: 0 }));
  const [pid] = await pool.all.pid();
  const pause = async () => {
    process.kill(pid, 'SIGSTOP');
    await expect(pool.with({ timeoutMs: 50 }).at(0).note('late')).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  };
  await pause();
  expect(await Promise.all([1, 2, 3].map(() => pool.any.rank()))).toEqual([1, 1, 1]);
  process.kill(pid, 'SIGCONT');
  expect(await pool.at(0).takeEvents()).toEqual([]);
  await pause();
  await pool.close({ timeoutMs: 0 });
  expect(() => process.kill(pid, 0)).toThrow('ESRCH');
});

test.each([
  [{ concurrency: 0 }, /`concurrency` must be an integer of at least 1/],
  [{ maxQueue: 'auto' }, /`maxQueue` must be an integer of at least 0/],
  [{ env: ['A=1'] }, /`env` must be an object of variables/],
  [{ env: { PORT: 80 } }, /`env.PORT` must be a string/],
  [{ env: { 'A=B': '' } }, /cannot be a variable's name/],
  [{ resourceLimits: { maxOldSpace: 1 } }, /no option `maxOldSpace`/],
  [{ resourceLimits: { stackSizeMb: -1 } }, /`resourceLimits.stackSizeMb` must be a positive number/],
  [{ resourceLimits: { stackSizeMb: 1 }, mode: 'processes' }, /ERR_UNSUPPORTED.*only for threads/],
])('spawn refuses %j', (options, message) => expect(spawn(MODULE, { ranks: 1, ...options })).rejects.toThrow(message));
