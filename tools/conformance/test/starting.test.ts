// init, initAll, tickets and launch, within one process.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { createThreadGroup, init, initAll, launch, launchSettled } from '@tutti/core';
import { wasmCpu } from '@tutti/wasm-cpu';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { node, scratchFolder, script } from '../harness/processes.js';

afterEach(() => vi.unstubAllEnvs());

/** A test double: the real backend under another name, which some ranks cannot run. */
const picky = (refusing) => ({
  ...wasmCpu,
  name: 'picky',
  probe: async ({ rank }) => (refusing.includes(rank) ? { refused: 'no widget' } : {}),
});
const inWorker = (ticket, body) =>
  new Worker(script(`import { workerData as ticket } from 'node:worker_threads';\n${body}`), {
    workerData: ticket,
    transferList: ticket.transfer,
  });

test('with nothing set, init gives a world of one that says why it chose its backend', async () => {
  const comm = await init();
  expect(comm).toMatchObject({ rank: 0, size: 1, localRank: 0, backend: 'wasm-cpu', capabilities: { blocking: true } });
  expect(Object.keys(comm.selection.passedOver)).toEqual(['cuda', 'ucx']);
  await comm.close();
});

test('a closed world gives its heap back, however many are made', async () => {
  for (let i = 0; i < 300; i++) {
    const comms = await initAll(2);
    expect(await Promise.all(comms.map((comm) => comm.allReduce(i)))).toEqual([2 * i, 2 * i]);
    await Promise.all(comms.map((comm) => comm.close()));
  }
});

test('a backend must suit every rank', async () => {
  const comms = await initAll(3, { backend: [picky([1]), 'wasm-cpu'] });
  expect(comms.map(({ selection }) => selection)).toEqual(
    Array(3).fill({
      chosen: 'wasm-cpu',
      passedOver: { picky: 'on rank 1: no widget' },
      details: { heap: 'shared by 3 ranks', transport: 'shared heap' },
    }),
  );
  await Promise.all(comms.map((comm) => comm.close()));
  await expect(initAll(3, { backend: picky([0, 2]) })).rejects.toMatchObject({
    code: 'ERR_NO_BACKEND',
    ranks: [0, 2],
    message: expect.stringContaining('no widget'),
  });
});

test('a backend that breaks on one rank fails all', async () => {
  const backend = {
    ...wasmCpu,
    open: (group, events) => (group.rank === 1 ? Promise.reject(new Error('snap')) : wasmCpu.open(group, events)),
  };
  await expect(initAll(2, { backend })).rejects.toThrow(/ERR_NO_BACKEND.*rank 1: snap/);
});

test.each([
  [{ backend: 'mpi' }, {}, '`backend`'],
  [{ timeout: 5 }, {}, '`timeout`'],
  [{ ticket: { rank: 0 } }, {}, '`ticket`'],
  [{ rank: 1 }, {}, 'size'],
  [{}, { TUTTI_TIMEOUT_MS: 'soon' }, 'TUTTI_TIMEOUT_MS'],
  [{}, { TUTTI_BACKEND: 'nccl' }, 'TUTTI_BACKEND'],
])('init(%o) with %o names %s', async (options, env, named) => {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  await expect(init(options)).rejects.toMatchObject({
    code: 'ERR_INVALID_ARGUMENT',
    message: expect.stringContaining(named),
  });
});

test('past 65,536 waiting sends to one rank, another is refused and the communicator goes on', async () => {
  const comm = await init();
  const data = new Uint8Array(40_000);
  const sends = Array.from({ length: 65_536 }, () => comm.send(data, { to: 0 }));
  expect(() => comm.send(data, { to: 0 })).toThrow(/ERR_OUT_OF_MEMORY.*65536 sends/);
  const out = new Uint8Array(40_000);
  for (const send of sends) await Promise.all([comm.recv(out, { from: 0 }), send]);
  await comm.close();
});

test('an object past 1 GiB is refused at the call', async () => {
  const comm = await init();
  expect(() => comm.sendObject(new Uint8Array(2 ** 30), { to: 0 })).toThrow(/ERR_OUT_OF_MEMORY.*1 GiB/);
  await comm.close();
});

describe('tickets', () => {
  test('a blocked creator still notices a terminated worker within a second', async () => {
    const [own, other] = createThreadGroup(2);
    const worker = inWorker(other, 'await (await tutti.init({ ticket })).barrier(); for (;;);');
    const comm = await init({ ticket: own });
    await comm.barrier();
    worker.terminate();
    expect(() => comm.barrier({ timeoutMs: 1000 }).waitSync()).toThrow(/ERR_PEER_LOST: rank 1/);
    await comm.close();
    await expect(init({ ticket: own })).rejects.toThrow(/already used/);
  });

  test('the timeout names those who never came', async () => {
    const tickets = createThreadGroup(4);
    const errors = await Promise.all(
      [1, 3].map((rank) => init({ ticket: tickets[rank], joinTimeoutMs: 100 }).catch((error) => error)),
    );
    expect(errors).toMatchObject(Array(2).fill({ code: 'ERR_RENDEZVOUS', ranks: [0, 2] }));
  });

  test('a worker that ends without joining is noticed at once', async () => {
    const [own, other] = createThreadGroup(2);
    await once(inWorker(other, ''), 'exit');
    await expect(init({ ticket: own, joinTimeoutMs: Infinity })).rejects.toThrow(/rank 1 ended before joining/);
  });
});

describe.each(['threads', 'processes'])('launch on %s', (mode) => {
  const run = (body, options) => launch(script(body), { ranks: 2, mode, ...options });

  test('hands over data, and returns copies of the results in rank order', async () => {
    const results = await run(
      'export default (comm, data) => (setInterval(() => {}, 10), comm.alloc("i32", 2).fill(comm.rank + data.get("base")))',
      { data: new Map([['base', 5]]) },
    );
    expect(results).toEqual([Int32Array.of(5, 5), Int32Array.of(6, 6)]);
    expect(results[0].buffer.byteLength).toBe(8);
  });

  test.each([
    ['export const main = () => {}', {}, /default export/],
    ['export default () => () => {}', {}, /result of rank \d.*cloned/],
    ['export default () => 1', { data: () => {} }, /`data`/],
    ['export default (', {}, /rank \d threw/],
    ['export default () => new Promise(() => {})', {}, /rank \d ended .* before its function returned/],
    ['export default (comm) => void comm.allReduce(new Int8Array(comm.rank))', {}, /ERR_MISMATCH/],
    ['export default (comm) => comm.rank ? sleep(9000) : comm.barrier()', { timeoutMs: 100 }, /ERR_TIMEOUT/],
  ])('explains %s', async (body, options, message) => {
    await expect(run(body, options)).rejects.toThrow(message);
  });

  test('launchSettled does not wait for a rank that failed before joining', async () => {
    const job = script('if (process.env.TUTTI_RANK === "1") throw new Error("early"); export default () => 1');
    const outcomes = await launchSettled(job, { ranks: 3, mode });
    expect(outcomes.map(({ reason }) => [reason.code, reason.ranks])).toEqual([
      ['ERR_RENDEZVOUS', [1]],
      ['ERR_ABORTED', [1]],
      ['ERR_RENDEZVOUS', [1]],
    ]);
  });

  test('a preload that prints before the rank starts does not break its output', async () => {
    const job = script('export default async () => console.log("rank", await sleep(100, "done"))');
    const parent = script(`await tutti.launch('${job}', { ranks: 1, mode: '${mode}' })`);
    const preload = join(scratchFolder(), 'preload.cjs');
    writeFileSync(preload, 'if (process.env.TUTTI_RANK) console.log("preload")');
    expect(await node(['--require', preload, parent]).done).toMatchObject({
      status: 0,
      stdout: 'preload\nrank done\n',
    });
  });

  test('works from node --input-type=module --eval, and passes output on', async () => {
    const [job, core] = [
      script('export default (comm) => console.log("rank", comm.rank)'),
      import.meta.resolve('@tutti/core'),
    ];
    const { stdout, status } = await node([
      '--input-type=module',
      '-e',
      `await (await import('${core}')).launch('${job}', { ranks: 2, mode: '${mode}' })`,
    ]).done;
    expect([status, stdout.split('\n').sort()]).toEqual([0, ['', 'rank 0', 'rank 1']]);
  });
});

test('launch names a module that is not there', async () => {
  await expect(launch('./no-such-job.js', { ranks: 1 })).rejects.toThrow(/no-such-job\.js, which does not exist/);
});
