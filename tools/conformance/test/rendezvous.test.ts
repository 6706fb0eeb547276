// Processes that are started by hand.
import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { freePort, jobPath, node, scratchFolder, script, tutti } from '../harness/processes.js';

const rank = (number, size, where, env, job = jobPath('hello')) =>
  node([job], {
    TUTTI_RANK: number,
    TUTTI_WORLD_SIZE: size,
    TUTTI_RENDEZVOUS: where,
    TUTTI_JOIN_TIMEOUT_MS: 20_000,
    ...env,
  });
const outcomes = async (ranks) =>
  (await Promise.all(ranks.map(({ done }) => done))).map(({ records, stderr }) => records[0] ?? stderr);
const sums = async (ranks) => (await outcomes(ranks)).map((outcome) => outcome.sum ?? outcome);
const failure = (message, ranks, code = 'ERR_RENDEZVOUS') =>
  expect.objectContaining({ code, message: expect.stringMatching(message), ...(ranks && { ranks }) });
const newFile = () => join(scratchFolder(), 'meet');

test.each(['127.0.0.1:PORT', 'TCP://LocalHost:PORT/ \r', '[::1]:PORT'])('ranks meet at %j', async (pattern) => {
  const where = pattern.replace('PORT', await freePort());
  expect(await sums([rank(0, 2, where), rank(1, 2, where)])).toEqual([1, 1]);
});

describe.each([
  ['tcp', async () => `tcp://127.0.0.1:${await freePort()}`],
  ['file', async () => `file://${newFile()}`],
])('%s', (_, make) => {
  test('ranks may start in any order', async () => {
    const where = await make();
    const early = [rank(2, 3, where), rank(1, 3, where)];
    await sleep(700);
    expect(await sums([rank(0, 3, where), ...early])).toEqual([3, 3, 3]);
  });

  test('a process can join twice in a row', async () => {
    const job = script(`
      let sum = 0;
      for (let i = 0; i < 3; i++) { const comm = await tutti.init(); sum += await comm.allReduce(1); await comm.close(); }
      console.log(JSON.stringify({ sum }));`);
    const where = await make();
    expect(await sums([0, 1, 2].map((number) => rank(number, 3, where, {}, job)))).toEqual([9, 9, 9]);
  });

  test('ranks 0, 1, 0, 1 in a world of 4 are told of the duplicate', async () => {
    const where = await make();
    expect(await outcomes([0, 1, 0, 1].map((number) => rank(number, 4, where)))).toEqual(
      Array(4).fill(failure(/rank [01] joined twice/)),
    );
  });

  test('the timeout names the absent ranks, rank 0 among them', async () => {
    const [where, other, env] = [await make(), await make(), { TUTTI_JOIN_TIMEOUT_MS: 2000 }];
    const ranks = [rank(0, 4, where, env), rank(2, 4, where, env), rank(1, 2, other, env)];
    expect(await outcomes(ranks)).toEqual([
      failure(/ranks 1, 3 of 4/, [1, 3]),
      failure(/ranks 1, 3 of 4/, [1, 3]),
      failure(/rank 0 of 2/, [0]),
    ]);
  });

  test('ranks that disagree on the size all fail', async () => {
    const where = await make();
    expect(await outcomes([rank(0, 2, where), rank(1, 3, where)])).toEqual(
      Array(2).fill(failure(/world of 3.*one of 2/, [1])),
    );
  });

  test('a wrong token is turned away, and the job goes on', async () => {
    const where = await make();
    const first = rank(0, 2, where, { TUTTI_TOKEN: 'right' });
    expect(await outcomes([rank(1, 2, where, { TUTTI_TOKEN: 'wrong' }), rank(1, 2, where)])).toEqual(
      Array(2).fill(failure(/tokens differ/)),
    );
    expect(await sums([first, rank(1, 2, where, { TUTTI_TOKEN: 'right\r' })])).toEqual([1, 1]);
  });
});

test('a port that is taken is a prompt error that names it', async () => {
  const server = createServer((socket) => socket.on('error', () => {})).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const { port } = server.address();
  expect(await outcomes([rank(0, 2, `127.0.0.1:${port}`, { TUTTI_JOIN_TIMEOUT_MS: 600_000 })])).toEqual([
    failure(`port ${port} is taken`),
  ]);
});

test('two jobs that are given no port both work', async () => {
  const jobs = await Promise.all(
    [0, 100].map((base) => tutti(['run', '-n', 2, '--mode', 'processes', jobPath('hello'), base]).done),
  );
  expect(jobs.map(({ records }) => records.map(({ sum }) => sum))).toEqual([
    [1, 1],
    [201, 201],
  ]);
});

test("a restarted job passes over the last run's file, which only its user can read", async () => {
  const path = newFile();
  const crashed = rank(0, 2, `file://${path}`);
  await vi.waitUntil(() => existsSync(path), { timeout: 10_000 });
  crashed.child.kill('SIGKILL');
  await crashed.done;
  expect(statSync(path).mode & 0o777).toBe(0o600);
  const early = rank(1, 2, `file://${path}`);
  await sleep(500);
  expect(await sums([rank(0, 2, `file://${path}`), early])).toEqual([1, 1]);
  expect(existsSync(path)).toBe(false);
});

test('a file that is something else is left as it is', async () => {
  const path = newFile();
  writeFileSync(path, 'my notes');
  expect(await outcomes([rank(0, 2, `file://${path}`)])).toEqual([failure(/not a rendezvous file/)]);
  expect(readFileSync(path, 'utf8')).toBe('my notes');
});

test('ranks that ask for different backends all fail', async () => {
  const where = `file://${newFile()}`;
  const ranks = [rank(0, 3, where), rank(1, 3, where, { TUTTI_BACKEND: 'wasm-cpu' }), rank(2, 3, where)];
  expect(await outcomes(ranks)).toEqual(
    Array(3).fill(failure(/ranks 0, 2: auto\n {2}rank 1: +wasm-cpu/, [1], 'ERR_NO_BACKEND')),
  );
});

test('ranks that speak different protocols all fail', async () => {
  // Stands in for another release: the same code, with another number in what it sends.
  const other = script(`
    const { stringify } = JSON;
    JSON.stringify = (value) => stringify(value?.value?.version ? { value: { ...value.value, version: 99 } } : value);
    await import('${jobPath('hello')}');`);
  const where = `file://${newFile()}`;
  expect(await outcomes([rank(0, 2, where), rank(1, 2, where, {}, other)])).toEqual(
    Array(2).fill(failure(/rank 1: version 99/, [1])),
  );
});

test('a rank that dies while others are awaited fails them at once', async () => {
  const where = `127.0.0.1:${await freePort()}`;
  // It dies once it has said who it is. Any sooner, and it would only be absent.
  const dying = script(`
    const { prototype } = (await import('node:net')).Socket, { write } = prototype;
    prototype.write = function (bytes, ...rest) {
      if (!Buffer.from(bytes).includes('hello')) return write.call(this, bytes, ...rest);
      return write.call(this, bytes, () => process.kill(process.pid, 'SIGKILL'));
    };
    await tutti.init();`);
  const env = { TUTTI_JOIN_TIMEOUT_MS: 600_000 };
  const [first, second] = [rank(0, 3, where, env), rank(1, 3, where, env, dying)];
  expect(await second.done).toMatchObject({ signal: 'SIGKILL' });
  expect(await outcomes([first])).toEqual([failure(/rank 1 ended/, [1])]);
});

test('a rank that comes just as rank 0 gives up names the rank that ended first', async () => {
  const path = newFile();
  // The file is the one in which a launcher lists the ranks that have ended.
  const leaving = script(`
    const { prototype } = (await import('node:net')).Socket, { emit } = prototype, fs = await import('node:fs');
    let hellos = 0;
    prototype.emit = function (event, ...rest) {
      if (event !== 'data' || !rest[0].includes('hello') || ++hellos < 2) return emit.call(this, event, ...rest);
      fs.writeFileSync(${JSON.stringify(`${path}.ended`)}, '1\\n');
      process.kill(process.pid, 'SIGKILL');
    };
    await tutti.init();`);
  const [host, late] = [rank(0, 3, `file://${path}`, {}, leaving), rank(2, 3, `file://${path}`)];
  expect(await host.done).toMatchObject({ signal: 'SIGKILL' });
  expect(await outcomes([late])).toEqual([failure(/rank 1 ended/, [1])]);
});

test('a signal gives up joining, and leaves nothing to hold the process', async () => {
  const job = script(
    `await tutti.init({ signal: AbortSignal.timeout(300) }).catch(({ code }) => console.log(JSON.stringify({ code })));`,
  );
  const ranks = [rank(0, 2, `file://${newFile()}`, {}, job), rank(1, 2, `127.0.0.1:${await freePort()}`, {}, job)];
  expect(await outcomes(ranks)).toEqual(Array(2).fill({ code: 'ERR_ABORTED' }));
});
