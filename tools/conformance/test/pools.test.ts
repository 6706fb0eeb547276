import { setTimeout as sleep } from 'node:timers/promises';
import { spawn } from '@tutti/core';
import { describe, expect, test } from 'vitest';
import { isRunning, node, script } from '../harness/processes.js';
import { TCP, THREADS } from '../transports.js';
import { callTests, failure, lifeTests, MODULE, moduleOf } from './pool-tests.js';

describe.each([THREADS, TCP])('a pool on $name', (transport) => {
  callTests(transport);
  if (transport === THREADS) lifeTests(transport);
});

test('past its queue a pool refuses calls, and takes them again later', async () => {
  await using pool = await spawn(MODULE, { ranks: 1 });
  const calls = Array.from({ length: 65_536 }, (_, i) => pool.any.echo(i));
  expect((await failure(pool.all.echo(1))).message).toMatch(/ERR_OUT_OF_MEMORY.*at most 65536 calls/);
  expect((await Promise.all(calls)).every((value, i) => value === i)).toBe(true);
  expect(await pool.all.echo(1)).toEqual([1]);
});

test("a pool's methods are the module's named functions and nothing else", async () => {
  await using pool = await spawn(MODULE, { ranks: 1 });
  const names = ['default', 'notAMethod', 'constructor', '__proto__', 'then', 'toString', 'echo'];
  for (const methods of [pool.all, pool.any, pool.at(0)])
    expect(names.filter((name) => name in methods)).toEqual(['echo']);
  expect(() => pool.at(1)).toThrow(/`rank` must be an integer from 0 to 0/);
  expect((await failure(pool.any.echo(() => 1))).message).toMatch(
    /ERR_INVALID_ARGUMENT: echo: the arguments cannot be cloned/,
  );
  const hostile = JSON.parse('{ "__proto__": { "polluted": 1 }, "then": 2 }');
  expect(Object.keys(await pool.any.echo(hostile))).toEqual(['__proto__', 'then']);
});

test.each([
  ['pool.cjs', 'module.exports = { twice: (_, n) => 2 * n };'],
  ['pool.ts', 'enum By { Two = 2 }\nexport const twice = (_: unknown, n: number): number => By.Two * n;'],
])('the module may be %s', async (name, text) => {
  const job = script(`
    const pool = await tutti.spawn('${moduleOf(text, name)}', { ranks: 1 });
    console.log(await pool.any.twice(4));
    await pool.close();`);
  expect(await node([job]).done).toMatchObject({ status: 0, stdout: '8\n' });
});

test.each([
  ['export default () => {};', {}, /exports no function by name/],
  ['export default 3; export const f = () => 1;', {}, /default export must be a function or absent/],
  ['throw new Error("at load")', {}, /at load/],
  ['export const f = () => 1;', { restarts: -1 }, /`restarts` must be an integer of at least 0/],
  ['export const f = () => 1;', { restart: 1 }, /no option `restart`/],
  ['export const f = () => 1;', { data: () => 1 }, /spawn: the ranks cannot be started with this `data`/],
])('spawn of %j with %j is refused', async (text, options, message) => {
  expect((await failure(spawn(moduleOf(text), { ranks: 2, ...options }))).message).toMatch(message);
});

test('a rank that is lost while another is being replaced is replaced too', async () => {
  await using pool = await spawn(MODULE, { ranks: 3, restarts: 2 });
  const lost = [pool.at(0).dieOn(0), pool.at(1).dieOn(1)].map(failure);
  expect((await Promise.all(lost)).map(({ ranks }) => ranks)).toEqual([[0], [1]]);
  expect(await pool.all.sum(0)).toEqual([3, 3, 3]);
});

test('a signal that ends the program ends its pool, and replaces no rank', async () => {
  const job = node([
    script(`
      const pool = await tutti.spawn('${moduleOf('export const pid = () => process.pid;')}', { ranks: 2, mode: 'processes', restarts: Infinity });
      console.log(JSON.stringify({ pids: await pool.all.pid() }));`),
  ]);
  const [{ pids }] = await job.printed(1);
  await sleep(100);
  job.child.kill('SIGTERM');
  expect([(await job.done).signal, pids.filter(isRunning)]).toEqual(['SIGTERM', []]);
});
