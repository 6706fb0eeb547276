// The tests of a pool that depend on its transport. `pools.test.ts` and `pools.release.test.ts` divide the transports between them.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hash } from '@tutti/conformance/internal';
import { spawn } from '@tutti/core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { testWith } from '../harness/needs.js';
import { isRunning, node, scratchFolder, script } from '../harness/processes.js';

export const MODULE = new URL('../jobs/pool.js', import.meta.url);
export const failure = (promise) =>
  promise.then(
    (value) => expect.unreachable(`It resolved to ${JSON.stringify(value)}.`),
    (error) => error,
  );
export const moduleOf = (text, name = 'pool.mjs') => {
  const path = join(scratchFolder(), name);
  writeFileSync(path, text);
  return path;
};

const opener = (options, env) => async (more) => {
  const pool = await spawn(MODULE, { ...options, env, ranks: 3, ...more });
  onTestFinished(() => pool.close({ timeoutMs: 0 }));
  return pool;
};

/** Calls, their collectives, and the loss of a rank. */
export function callTests({ options, env, needs }) {
  const test = testWith(...needs);
  const open = opener(options, env);
  let spawned;
  const shared = () => (spawned ??= spawn(MODULE, { ...options, env, ranks: 3, data: 'shards' }));
  afterAll(async () => (await spawned)?.close({ timeoutMs: 0 }));

  test('answers calls to all, to one and to any, and keeps the collectives of many apart', async () => {
    const pool = await shared();
    expect(await pool.all.transport()).toEqual(Array(3).fill(env.TUTTI_TEST_TRANSPORT));
    expect(await pool.all.whoAmI()).toEqual([0, 1, 2].map((rank) => ({ rank, size: 3, setUps: 1, data: 'shards' })));
    expect(await pool.at(2).whoAmI()).toMatchObject({ rank: 2 });
    expect((await Promise.all([100, 100, 100].map((ms) => pool.any.nap(ms)))).sort()).toEqual([0, 1, 2]);
    const numbers = [...Array(100).keys()];
    expect(await Promise.all(numbers.map((one) => pool.all.twoSteps(one)))).toEqual(
      numbers.map((one) => Array(3).fill(6 * one)),
    );
    const tallies = await pool.all.tally();
    expect(tallies.map((tally) => tally - Math.min(...tallies)).sort()).toEqual([0, 1, 2]);
    // A call that ends well leaves its communicator to the next.
    const [[first], [second]] = [await pool.all.collectiveCount(), await pool.all.collectiveCount()];
    expect(second - first).toBe(1);

    for (const length of [2, 20_000, 2 ** 21, 2 ** 20]) {
      const array = Float32Array.from({ length }, (_, i) => length + (i % 9));
      const [calls, last] = [
        [pool.all.scribble(array), pool.all.scribble(array), pool.at(1).echo(array)],
        array.at(-1),
      ];
      const sent = Buffer.from(array.slice().buffer);
      array.fill(-1);
      const [once, again, echoed] = await Promise.all(calls);
      expect([once, again]).toEqual(
        Array(2).fill([0, 1, 2].map((rank) => ({ first: length + rank, last, isOwn: true }))),
      );
      expect(sent.equals(Buffer.from(echoed.buffer))).toBe(true);
    }
  });

  test('a throw, a timeout or a signal ends one call, even where ranks wait in a collective', async () => {
    const pool = await shared();
    const error = await failure(pool.all.throwOn([1]));
    expect(error).toMatchObject({
      code: 'ERR_REMOTE',
      ranks: [1],
      cause: { name: 'RangeError', message: 'boom 1', code: 'E_MINE' },
    });
    expect(error.cause.stack).toMatch(/pool\.js:\d+/);
    expect(await failure(pool.all.throwOn([0, 2]))).toMatchObject({
      ranks: [0, 2],
      message: expect.stringMatching(/throwOn threw.*boom 0/),
    });
    expect(await failure(pool.at(2).throwOn([2]))).toMatchObject({ code: 'ERR_REMOTE', ranks: [2] });
    expect(await failure(pool.any.sum(1))).toMatchObject({ code: 'ERR_REMOTE', cause: { code: 'ERR_UNSUPPORTED' } });
    expect(await failure(pool.at(1).shuffleOn('a'))).toMatchObject({ cause: { code: 'ERR_UNSUPPORTED' } });
    expect([await pool.at(1).probeSelf(), (await pool.all.shuffleOn('a'))[0]]).toEqual([3, { name: ['a', 'a', 'a'] }]);
    expect((await failure(pool.all.unclonable())).message).toMatch(/ERR_REMOTE.*result cannot be cloned/);
    expect((await failure(pool.any.callsInit())).message).toMatch(/already a rank of a pool/);

    const tallied = await pool.at(0).tally();
    const controller = new AbortController();
    const cancellable = pool.with({ signal: controller.signal });
    const calls = [
      cancellable.all.stall(),
      cancellable.all.tally(),
      pool.with({ timeoutMs: 50 }).all.tally(),
      cancellable.at(0).nap(60_000),
    ].map(failure);
    const next = pool.all.sum(1);
    expect((await calls[2]).message).toMatch(/ERR_TIMEOUT.*waiting for its turn after 50 ms/);
    controller.abort('enough');
    expect((await Promise.all(calls)).map(({ code }) => code)).toEqual([
      'ERR_ABORTED',
      'ERR_ABORTED',
      'ERR_TIMEOUT',
      'ERR_ABORTED',
    ]);
    expect(await next).toEqual([6, 6, 6]);
    expect(await failure(pool.with({ timeoutMs: 100 }).all.stall())).toMatchObject({
      code: 'ERR_TIMEOUT',
      ranks: [0, 1, 2],
    });
    expect(await failure(cancellable.any.tally())).toMatchObject({ code: 'ERR_ABORTED', cause: 'enough' });
    // None of the cancelled ones has run.
    expect(await pool.at(0).tally()).toBe(tallied + 1);

    for (const how of ['close', 'abort', 'pending']) {
      await pool.all.spoil(how);
      expect(await pool.all.sum(2)).toEqual([9, 9, 9]);
    }
  });

  test("no call to all meets another's messages", async () => {
    const pool = await shared();
    const requests = [...Array(8).keys()];
    expect(await Promise.all(requests.map(async (one) => (await pool.all.firstAnswer(one))[0]))).toEqual(requests);
    for (const what of ['send', 'receive', 'exchange', 'composed', 'late send', 'late receive', 'late collective']) {
      const [, [answer]] = await Promise.all([pool.all.leave(what), pool.all.slowAnswer(what)]);
      expect(answer).toEqual({ got: what, sum: 3, late: what.startsWith('late') ? 'ERR_CLOSED' : undefined });
    }
    await pool.at(2).leave('send');
    expect((await pool.all.slowAnswer('after at'))[0].got).toBe('after at');
    // Messages that have all been received do not cost the next call a new communicator.
    const [[first], [second]] = [await pool.all.passRound(), await pool.all.passRound()];
    expect(second).toBeGreaterThan(first);
  });

  test('values keep their depth and their joined views, and shared memory is shared or refused', async () => {
    const pool = await shared();
    const flat = new Float32Array(4);
    let list = [flat, flat.subarray(2)];
    for (let i = 0; i < 50_000; i++) list = { next: list };
    for (let copy of [await pool.any.echo(list), ...(await pool.all.echo(list))]) {
      for (let i = 0; i < 50_000; i++) copy = copy.next;
      copy[0].set([1, 2, 3, 4]);
      expect([...copy[1]]).toEqual([3, 4]);
    }
    const { code, cause } = await failure(pool.all.decode('%'));
    expect([code, cause instanceof DOMException, cause.name]).toEqual(['ERR_REMOTE', true, 'InvalidCharacterError']);
    const { buffer } = await pool.at(1).allocated();
    expect([buffer instanceof ArrayBuffer, [...new Int32Array(buffer)]]).toEqual([true, [1, 1]]);

    const counter = new Int32Array(new SharedArrayBuffer(8), 4);
    const calls = [pool.any.count({ counter }), pool.all.count({ counter, ballast: new Uint8Array(2 ** 20) })];
    if (options.mode === 'processes') {
      const message = expect.stringContaining('SharedArrayBuffer cannot be shared');
      expect(await Promise.all([...calls, pool.at(1).shared(1)].map(failure))).toMatchObject(
        ['ERR_INVALID_ARGUMENT', 'ERR_INVALID_ARGUMENT', 'ERR_REMOTE'].map((code) => ({ code, message })),
      );
    } else {
      await Promise.all(calls);
      (await pool.at(1).shared(1))[0] = 9;
      expect([counter[0], await pool.at(1).readShared()]).toEqual([4, 9]);
    }
  });

  test('a lost rank is replaced while restarts remain, and fails only the calls that needed it', async () => {
    const pool = await open({ restarts: 2, data: 'shards' });
    const [spared, doomed, lost, waiting] = [
      pool.at(2).nap(300),
      failure(pool.at(0).nap(60_000)),
      failure(pool.all.dieOn(0)),
      pool.all.sum(1),
    ];
    expect([await doomed, await lost]).toMatchObject(Array(2).fill({ code: 'ERR_PEER_LOST', ranks: [0] }));
    expect([await spared, await waiting]).toEqual([2, [6, 6, 6]]);
    expect(await pool.all.whoAmI()).toEqual(
      [1, 2, 2].map((setUps, rank) => ({ rank, size: 3, setUps, data: 'shards' })),
    );
    expect(await failure(pool.at(1).dieOn(1, 'uncaught'))).toMatchObject({
      code: 'ERR_PEER_LOST',
      ranks: [1],
      cause: { message: 'stray' },
    });
    expect((await pool.all.tally()).sort()).toEqual([0, 1, 2]);
    const last = [pool.at(2).dieOn(2), pool.at(0).nap(60_000)].map(failure);
    await last[0];
    expect(await Promise.all([...last, failure(pool.any.echo(1))])).toMatchObject(
      Array(3).fill({ code: 'ERR_PEER_LOST', ranks: [2], message: expect.stringContaining('no `restarts` left') }),
    );
  });
}

/** What is the same on every transport of processes. */
export function lifeTests({ options, env, needs }) {
  const test = testWith(...needs);
  const open = opener(options, env);

  test('a set-up that throws or dies rejects spawn', async () => {
    expect(await failure(open({ data: { throwsOn: 1 } }))).toMatchObject({
      code: 'ERR_REMOTE',
      ranks: [1],
      cause: { message: 'no shard' },
    });
    expect(await failure(open({ data: { diesOn: 2 }, restarts: 5 }))).toMatchObject({
      code: 'ERR_PEER_LOST',
      ranks: [2],
    });
  });

  test('of 10,000 requests at once, with throws, cancellations and kills, each gets its own outcome and runs once at most', async () => {
    const pool = await open({ restarts: 3 });
    const [log, before] = [join(scratchFolder(), 'runs'), process.memoryUsage.rss()];
    const requests = Array.from({ length: 10_000 }, (_, id) => {
      const fate = [2501, 5000, 7501].includes(id) ? 'kill' : (['throw', 'cancel'][hash(id, 0) % 20] ?? 'answer');
      const request = { id, log, fate, isAll: id % 20 === 0, ballast: new Uint8Array(hash(id, 1) % 2000) };
      const controller = new AbortController();
      if (fate === 'cancel') setTimeout(() => controller.abort(id), hash(id, 2) % 1500);
      const calls = pool.with({ signal: controller.signal });
      const methods = request.isAll ? calls.all : id % 3 === 0 ? calls.at((id % 9) / 3) : calls.any;
      return methods.request(request).then(
        (value) => ({ ...request, value }),
        (error) => ({ ...request, error }),
      );
    });
    const kinds = {};
    const wrong = (await Promise.all(requests)).filter(({ id, fate, isAll, ballast, value, error }) => {
      kinds[error?.code ?? 'value'] = (kinds[error?.code ?? 'value'] ?? 0) + 1;
      if (error?.code === 'ERR_PEER_LOST') return false;
      if (error?.code === 'ERR_ABORTED') return fate !== 'cancel' || error.cause !== id;
      if (error !== undefined || fate === 'throw' || fate === 'kill') return error?.cause?.message !== `request ${id}`;
      return String(value) !== String(isAll ? Array(3).fill(3 * id) : id + ballast.length);
    });
    expect(wrong.slice(0, 3)).toEqual([]);
    expect(kinds).toEqual({
      value: expect.toSatisfy((count) => count > 7500),
      ERR_REMOTE: expect.any(Number),
      ERR_ABORTED: expect.any(Number),
      ERR_PEER_LOST: expect.toSatisfy((count) => count >= 3 && count <= 3 * 257),
    });
    const runs = readFileSync(log, 'utf8').split('\n');
    expect(new Set(runs).size).toBe(runs.length);
    expect((process.memoryUsage.rss() - before) / 2 ** 20).toBeLessThan(400);
    expect(await pool.all.sum(0)).toEqual([3, 3, 3]);
  });

  test('idles past timeoutMs in silence and without the processor, and close waits for calls', async () => {
    const module = moduleOf(`
      export const cpuMs = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1000;
      export const later = (comm) => new Promise((resolve) => setTimeout(resolve, 200)).then(() => comm.allReduce(1));
      export const pid = () => process.pid;`);
    const job = script(`
      const pool = await tutti.spawn('${module}', { ...${JSON.stringify(options)}, ranks: 2, timeoutMs: 500 });
      const pids = await pool.all.pid();
      await sleep(300);
      const before = await pool.at(0).cpuMs();
      await sleep(800);
      const idleMs = (await pool.at(0).cpuMs()) - before;
      const [late, closed] = [pool.all.later(), pool.close()];
      const { code } = await pool.any.pid().catch((error) => error);
      await closed;
      console.log(JSON.stringify({ pids, idleMs, late: await late, code }));`);
    const { records, stderr, status } = await node([job], env).done;
    expect([status, stderr, records]).toMatchObject([
      0,
      '',
      [{ idleMs: expect.toSatisfy((ms) => ms < 15), late: [2, 2], code: 'ERR_CLOSED' }],
    ]);
    expect(records[0].pids.filter(isRunning)).toEqual([]);
  });
}

/** Restarts that wait for real timeouts. The simulation of the dispatcher checks the same rules on its own clock. */
export function slowRestartTests({ options, env, needs }) {
  const test = testWith(...needs);
  const open = opener(options, env);

  test('a replacement whose set-up outlasts timeoutMs costs one restart', async () => {
    const slowAfter = join(scratchFolder(), 'started');
    const pool = await open({ restarts: 1, timeoutMs: 700, data: { slowAfter, ms: 1500 } });
    writeFileSync(slowAfter, '');
    await failure(pool.at(1).dieOn(1));
    expect(await pool.all.sum(0)).toEqual([3, 3, 3]);
    // Calls have their own timeout again.
    expect((await failure(pool.all.stall())).message).toMatch(/ERR_TIMEOUT.*700 ms/s);
  });

  test('a replacement may take joinTimeoutMs to load, and no longer', async () => {
    const delay = join(scratchFolder(), 'delay');
    const module = moduleOf(`
      import { readFileSync, writeFileSync } from 'node:fs';
      const ms = Number(readFileSync('${delay}', 'utf8'));
      writeFileSync('${delay}', '0');
      await new Promise((resolve) => setTimeout(resolve, ms));
      export const die = () => process.exit(1);
      export const sum = (comm) => comm.allReduce(1);`);
    writeFileSync(delay, '0');
    const limits = { ranks: 2, restarts: 2, timeoutMs: 300, joinTimeoutMs: 3000 };
    const pool = await spawn(module, { ...options, env, ...limits });
    onTestFinished(() => pool.close());
    const outcomes = [];
    for (const ms of ['1000', '60000']) {
      writeFileSync(delay, ms);
      await failure(pool.at(1).die());
      outcomes.push(await pool.all.sum().catch(({ message }) => message));
    }
    expect(outcomes).toEqual([[2, 2], expect.stringMatching(/rank 1 kept the others waiting past `joinTimeoutMs`/)]);
  });

  test('a rank that a cancelled call has left spinning is replaced, and one that hangs in a restart too', async () => {
    const pool = await open({ restarts: 3, timeoutMs: 1500 });
    expect(await failure(pool.with({ timeoutMs: 200 }).all.spinOn(1))).toMatchObject({
      code: 'ERR_TIMEOUT',
      ranks: [1],
    });
    const stuck = { code: 'ERR_PEER_LOST', message: expect.stringContaining('kept the others waiting') };
    expect([await pool.all.sum(0), pool.stats().restarts]).toEqual([[3, 3, 3], 1]);
    const [spinning, dying] = [pool.at(2).spinOn(2), pool.at(0).dieOn(0)].map(failure);
    expect([await dying, await spinning]).toMatchObject([{ ranks: [0] }, { ...stuck, ranks: [2] }]);
    expect(await pool.all.sum(0)).toEqual([3, 3, 3]);
  });
}
