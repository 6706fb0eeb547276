// A process's progress thread, where memory is short, a peer is late or goes, or the thread itself fails.
import { expect, test } from 'vitest';
import { freePort, node, onProgressThreads, script, tutti } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';

const START = `
  const comm = checkTransport(await tutti.init()), peer = 1 - comm.rank;
  const print = (value) => console.log(JSON.stringify(value));
  const compute = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  const filled = (length, rank = comm.rank) => {
    const data = new Int32Array(length);
    for (let i = 0; i < length; i++) data[i] = i + rank;
    return data;
  };
  const isSum = (data) => data.every((value, i) => value === 2 * i + 1);
  const isFrom = (rank, data) => data.every((value, i) => value === i + rank);`;

async function run(body, { env, before = '' } = {}) {
  const flags = ['-n', 2, '--mode', 'processes', '--backend', 'wasm-cpu', '--keep-going'];
  const variables = { ...OVER_TCP, TUTTI_TIMEOUT_MS: 30_000, ...env };
  const { records, stderr } = await tutti(['run', ...flags, script(before + START + body)], variables).done;
  expect(stderr).toBe('');
  return records;
}

test('on a full heap, copies of plain arrays still reach the thread, in bounded memory', async () => {
  const body = `
    const kept = [];
    try { for (;;) kept.push(comm.alloc('u8', 2 ** 18)); } catch {}
    const [own, sums, got] = [filled(1.5e6), [filled(1.5e6), filled(1.5e6)], new Int32Array(1.5e6)];
    const before = process.memoryUsage.rss();
    let wrong = 0, most = 0;
    for (let turn = 0; turn < 30; turn++) {
      for (const data of sums) data.set(own);
      got.fill(0);
      most = Math.max(most, process.memoryUsage.rss() - before);
      await Promise.all([...sums.map((data) => comm.allReduce(data)), comm.send(own, { to: peer }), comm.recv(got, { from: peer })]);
      if (!sums.every(isSum) || !isFrom(peer, got)) wrong++;
    }
    print({ wrong, isBounded: most < 2 ** 28 });`;
  expect(await run(body, { env: { TUTTI_HEAP_BYTES: 2 ** 25 } })).toEqual(Array(2).fill({ wrong: 0, isBounded: true }));
});

test('copies of pending plain arrays leave a small heap to alloc', async () => {
  const body = `
    const data = Array.from({ length: 15 }, () => filled(2 ** 20));
    if (comm.rank === 1) compute(300);
    const handles = data.map((one) => comm.allReduce(one));
    const { length } = comm.alloc('u8', 36 * 2 ** 20);
    await Promise.all(handles);
    print({ length, isRight: data.every(isSum) });`;
  expect(await run(body, { env: { TUTTI_HEAP_BYTES: 2 ** 26 } })).toEqual(
    Array(2).fill({ length: 36 * 2 ** 20, isRight: true }),
  );
});

test('plain arrays past what a rank copies are right, among calls and messages that it does copy', async () => {
  const body = `
    const [sums, got] = [[25e6, 25e6, 25e6, 1000, 1e6].map((length) => filled(length)), new Int32Array(2e7)];
    await Promise.all([...sums.map((data) => comm.allReduce(data)), comm.send(filled(2e7), { to: peer }), comm.recv(got, { from: peer })]);
    print({ isRight: sums.every(isSum) && isFrom(peer, got) });`;
  expect(await run(body)).toEqual(Array(2).fill({ isRight: true }));
});

test.each([
  ['allReduce', 'comm.allReduce(data)', 'comm.allReduce(data)'],
  ['recv', 'comm.recv(data, { from: 1 })', 'comm.send(data, { to: 0 })'],
])('a buffer that is transferred while its %s is pending fails the call', async (_, first, second) => {
  const body = `
    const data = filled(1e6);
    if (comm.rank === 1) await sleep(200).then(() => ${second}).catch(() => {});
    else {
      const handle = ${first};
      const moved = new Int32Array(structuredClone(data.buffer, { transfer: [data.buffer] }));
      await handle.catch(({ code }) => print({ code, isUntouched: isFrom(0, moved) }));
    }`;
  expect(await run(body)).toEqual([{ code: 'ERR_ABORTED', isUntouched: true }]);
});

test('cancelled calls write nothing once they have settled, and their copies are given back', async () => {
  const body = `
    const [plain, allocated] = [filled(1e7), comm.alloc('i32', 4e6)];
    let written = 0;
    for (let turn = 0; turn < 10; turn++) {
      const [copy, controller] = [await comm.dup(), new AbortController()];
      const handles = [allocated, plain].map((data) => copy.allReduce(data, { signal: controller.signal }));
      if (comm.rank === turn % 2) controller.abort();
      await Promise.allSettled(handles);
      allocated.fill(7);
      await comm.barrier();
      if (!allocated.every((value) => value === 7)) written++;
      await copy.close();
    }
    // Only a call whose array has been copied can end on the peer while this rank is away.
    const handle = comm.allReduce(filled(1e7));
    if (comm.rank === 0) compute(2000);
    const start = performance.now();
    print({ written, isRight: isSum(await handle), isPrompt: performance.now() - start < 1500 });`;
  expect(await run(body)).toEqual(Array(2).fill({ written: 0, isRight: true, isPrompt: true }));
});

test.each(['process.exit(0)', "process.kill(process.pid, 'SIGKILL')", ''])(
  'what a rank has sent arrives though it ends at once: %j',
  async (ending) => {
    const body = `
      const lengths = [3e6, ...Array(200).fill(1000)];
      if (comm.rank === 0) {
        for (const length of lengths) await comm.send(filled(length), { to: 1 });
        ${ending}
      } else {
        const got = lengths.map((length) => new Int32Array(length));
        await Promise.all(got.map((data) => comm.recv(data, { from: 0 })));
        print({ isRight: got.every((data) => isFrom(0, data)) });
      }`;
    const flags = ['-n', 2, '--mode', 'processes', '--backend', 'wasm-cpu', '--keep-going'];
    expect((await tutti(['run', ...flags, script(START + body)], OVER_TCP).done).records).toEqual([{ isRight: true }]);
  },
);

test.each(['await handle', 'handle.waitSync()', 'while (!handle.done); await handle'])(
  'when the thread fails, its rank says why and the peer loses it: %s',
  async (waiting) => {
    const before = onProgressThreads(`
      if (require('node:worker_threads').workerData.start.group.rank === 0)
        new BroadcastChannel('fail').onmessage = () => setTimeout(() => { throw new Error('boom'); }, 200);`);
    const body = `
      await comm.barrier();
      new BroadcastChannel('fail').unref().postMessage(0);
      const handle = comm.recv(filled(1), { from: peer });
      try { ${waiting}; } catch ({ code, message }) { print({ rank: comm.rank, code, saysWhy: /progress thread.*boom/.test(message) }); }
      await comm.close();`;
    expect((await run(body, { before })).sort((a, b) => a.rank - b.rank)).toEqual([
      { rank: 0, code: 'ERR_PEER_LOST', saysWhy: true },
      { rank: 1, code: 'ERR_PEER_LOST', saysWhy: false },
    ]);
  },
);

test.concurrent(
  'a rank that is late on two hundred communicators at once does not lose the peer whose data is waiting',
  async () => {
    const body = `
    const copies = [];
    for (let i = 0; i < 200; i++) copies.push(await comm.dup());
    const data = comm.alloc('i32', 2 ** 19);
    data.set(filled(data.length));
    if (comm.rank === 1) compute(2000);
    let wrong = 0;
    if (comm.rank === 0) await Promise.all(copies.map((copy) => copy.broadcast(data, { root: 0 })));
    else for (const copy of copies) wrong += Number(!isFrom(0, await copy.broadcast(data.fill(0), { root: 0 })));
    print({ wrong });`;
    expect(await run(body)).toEqual(Array(2).fill({ wrong: 0 }));
  },
);

test.concurrent(
  'a message that came in time behind thousands of others does not time out, though its rank was computing',
  async () => {
    const body = `
    const copies = [];
    for (let i = 0; i < 8; i++) copies.push(await comm.dup());
    if (comm.rank === 1) {
      await sleep(100);
      await Promise.all(copies.flatMap((copy) => Array.from({ length: 3000 }, () => copy.send(filled(1), { to: 0 }))));
      await comm.send(filled(2), { to: 0 });
    } else {
      const data = new Int32Array(2), handle = comm.recv(data, { from: 1, timeoutMs: 2500 });
      compute(3000);
      handle.waitSync();
      print({ isRight: isFrom(1, data) });
    }
    await comm.barrier();`;
    expect(await run(body)).toEqual([{ isRight: true }]);
  },
);

test("the thread serves a program whose copy of core is not its backend's", async () => {
  // The script imports core by its real path, and the backend through the workspace's symbolic link.
  expect(await run('print(comm.capabilities);', { env: { NODE_OPTIONS: '--preserve-symlinks' } })).toEqual(
    Array(2).fill({ blocking: true, backgroundProgress: true, passiveTarget: true }),
  );
});

test('opening sockets does not make Node load a second copy of a linked package', async () => {
  const body = `
    const session = new (await import('node:inspector')).Session(), urls = [];
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
    session.post('Debugger.enable');
    session.disconnect();
    print({ hasCore: urls.some((url) => url.includes('/core/dist/')), linked: urls.filter((url) => url.includes('node_modules/@tutti/')) });`;
  expect(await run(body)).toEqual(Array(2).fill({ hasCore: true, linked: [] }));
});

test('where one process may start no thread, all do without, and say so', async () => {
  const flag = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission';
  const job = script(`${START}
    const [data, got] = [filled(3e6), new Int32Array(1e6)];
    await Promise.all([comm.allReduce(data), comm.send(filled(1e6), { to: peer }), comm.recv(got, { from: peer })]);
    print({ isRight: isSum(data) && isFrom(peer, got), ...comm.capabilities });
    await comm.close();`);
  const env = {
    ...OVER_TCP,
    TUTTI_BACKEND: 'wasm-cpu',
    TUTTI_WORLD_SIZE: 2,
    TUTTI_RENDEZVOUS: `127.0.0.1:${await freePort()}`,
    TUTTI_TOKEN: 'the secret of this test',
  };
  const ranks = [[], [flag, '--allow-fs-read=*']].map((flags, rank) =>
    node([...flags, job], { ...env, TUTTI_RANK: rank }),
  );
  for (const { records, stderr } of await Promise.all(ranks.map(({ done }) => done)))
    expect(records, stderr).toMatchObject([
      { isRight: true, blocking: false, backgroundProgress: false, passiveTarget: false },
    ]);
});

test.runIf(process.platform === 'linux')('links that are closed leave no thread, descriptor or heap', async () => {
  const body = `
    const { readdirSync, readFileSync } = await import('node:fs');
    const held = async () => {
      for (let i = 0; i < 3; i++) await sleep(100).then(gc);
      const GiB = /VmSize:\\s*(\\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1] / 2 ** 20;
      return [readdirSync('/proc/self/task').length, readdirSync('/proc/self/fd').length, GiB];
    };
    async function use(world) {
      const copy = await world.dup();
      await copy.allReduce(filled(1e6));
      await Promise.all([copy.close(), world.close()]);
    }
    await use(comm);
    const before = await held();
    for (let i = 0; i < 5; i++) await use(await tutti.init());
    const [threads, descriptors, GiB] = (await held()).map((count, i) => count - before[i]);
    print({ threads, descriptors, heaps: Math.max(0, Math.floor(GiB / 10) - 1) });`;
  const before = `(await import('node:v8')).setFlagsFromString('--expose-gc'); const gc = (await import('node:vm')).runInNewContext('gc');`;
  expect(await run(body, { before })).toEqual(Array(2).fill({ threads: 0, descriptors: 0, heaps: 0 }));
});
