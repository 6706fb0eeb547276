import { spawn } from '@tutti/core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { script } from '../harness/processes.js';
import { MODULE, trafficTests } from './pool-traffic.shared.js';

describe.each(['threads', 'processes'])('a pool of %s', (mode) => trafficTests({ mode }));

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
