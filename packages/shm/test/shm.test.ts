import { cpSync, existsSync, readdirSync, readFileSync, readlinkSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, vi } from 'vitest';
import { SHM, testWith } from '../../../tools/conformance/harness/needs.js';
import {
  freePort,
  isRunning,
  node,
  scratchFolder,
  script,
  start,
  tutti,
} from '../../../tools/conformance/harness/processes.js';

const test = testWith(...SHM);
const REPORT = `
  const comm = await tutti.init();
  const sum = (await comm.allReduce(comm.alloc('f32', 100_000).fill(comm.rank + 1))).at(-1);
  console.log(JSON.stringify({ chosen: comm.backend, ...comm.selection.details, ...comm.capabilities, sum }));
  await comm.close();`;
const NO_UCX = { TUTTI_UCX_LIBRARY: '/nowhere/libucp.so.0' };
const SHARED = { transport: 'shared heap', heap: 'shared by 2 ranks', blocking: true, passiveTarget: true, sum: 3 };
const unshared = (why) => ({ transport: 'tcp', heap: expect.stringMatching(why), blocking: true, sum: 3 });
const run = (body, env, ranks = 2) =>
  tutti(['run', '-n', ranks, '--mode', 'processes', '--keep-going', script(body)], { ...NO_UCX, ...env });

/** Two ranks without a launcher, each under a command and variables of its own. */
async function apart(body, ...ranks) {
  const env = {
    ...NO_UCX,
    TUTTI_WORLD_SIZE: 2,
    TUTTI_RENDEZVOUS: `127.0.0.1:${await freePort()}`,
    TUTTI_TOKEN: 'secret',
  };
  const job = script(body);
  return ranks.map(({ under = [], ...own }, rank) =>
    start([...under, process.execPath, job], { ...env, ...own, TUTTI_RANK: rank }),
  );
}
const recordsOf = async (ranks) => (await Promise.all(ranks.map(({ done }) => done))).flatMap(({ records }) => records);

test.each([
  [{}, SHARED],
  [{ TUTTI_BACKEND: 'wasm-cpu', TUTTI_SHARED_HEAP: ' True\r' }, SHARED],
  [{ TUTTI_SHARED_HEAP: '0' }, unshared(/TUTTI_SHARED_HEAP is 0/)],
])('with no UCX and %j', async (env, details) => {
  expect((await run(REPORT, env).done).records).toMatchObject(Array(2).fill({ chosen: 'wasm-cpu', ...details }));
});

test('any other value of TUTTI_SHARED_HEAP is named', async () => {
  const { stderr } = await node([script(REPORT)], { TUTTI_SHARED_HEAP: 'maybe' }).done;
  expect(stderr).toMatch(/ERR_INVALID_ARGUMENT.*`TUTTI_SHARED_HEAP` must be 0 or 1.*, but is .maybe/);
});

test.each([
  ['the first refuses', [{ TUTTI_SHARED_HEAP: '0' }, {}], /TUTTI_SHARED_HEAP is 0/],
  ['the last refuses', [{}, { TUTTI_SHARED_HEAP: '0' }], /TUTTI_SHARED_HEAP is 0/],
  ['files are limited', [{ under: ['sh', '-c', 'ulimit -f 1000 && exec "$@"', 'sh'] }, {}], /EFBIG/],
])('where %s, all use TCP and say why', async (_, ranks, why) => {
  expect(await recordsOf(await apart(REPORT, ...ranks))).toMatchObject(Array(2).fill(unshared(why)));
});

const asRoot = testWith(...SHM, 'namespaces').skipIf(process.getuid?.() !== 0);

asRoot('processes that cannot see each other use TCP', async () => {
  const ranks = await apart(REPORT, {}, { under: ['unshare', '--pid', '--fork', '--kill-child', '--mount-proc'] });
  expect(await recordsOf(ranks)).toMatchObject(Array(2).fill(unshared(/cannot open each other's descriptors/)));
});

asRoot('processes that see each other, but could not fence each other, use TCP', async () => {
  const ranks = await apart(REPORT, {}, { under: ['unshare', '--pid', '--fork', '--kill-child'] });
  expect(await recordsOf(ranks)).toMatchObject(Array(2).fill(unshared(/different pid namespaces/)));
});

asRoot('a rank of another user cannot attach, even with the token', async () => {
  const body = `
    if (process.env.TUTTI_RANK === '1') {
      // What it needs is loaded first, as that user may not be able to read this checkout.
      await (await tutti.init({ size: 1, rank: 0, rendezvous: '127.0.0.1:${await freePort()}' })).close();
      (await import('${new URL('../dist/index.js', import.meta.url)}')).shm.open().close();
      process.setuid(65534);
    }
    ${REPORT}`;
  expect(await recordsOf(await apart(body, {}, {}))).toMatchObject(Array(2).fill(unshared(/EACCES/)));
});

test('without its addon, the package says how to build it', async () => {
  const [copy, own] = [scratchFolder(), fileURLToPath(new URL('..', import.meta.url))];
  for (const name of ['dist', 'package.json']) cpSync(join(own, name), join(copy, name), { recursive: true });
  symlinkSync(join(own, '../../node_modules'), join(copy, 'node_modules'));
  const { stderr } = await node([script(`(await import('${copy}/dist/index.js')).shm.open();`)]).done;
  expect(stderr).toMatch(/no prebuilt one.*npm run build:addon/);
});

test('the heap has no name and no descriptor, and kill -9 leaves nothing', async () => {
  // The user's own folder holds the reports for `tutti status`, whose tests check that they go.
  const named = () => [readdirSync('/dev/shm').filter((name) => /tutti/i.test(name) && !/^tutti-\d+$/.test(name))];
  const job = run(`
    const comm = await tutti.init();
    const data = comm.alloc('f32', 2 ** 22).fill(1);
    await comm.barrier();
    console.log(JSON.stringify({ pid: process.pid }));
    for (;;) await comm.allReduce(data, { op: 'max' });`);
  const pids = (await job.printed(2)).map(({ pid }) => pid);
  const files = pids.map((pid) => {
    const linked = (name) => existsSync(name) && readlinkSync(name);
    const open = readdirSync(`/proc/${pid}/fd`).map((fd) => linked(`/proc/${pid}/fd/${fd}`));
    expect(open.filter((path) => /tutti-heap/.test(path))).toEqual([]);
    expect(statSync(`/proc/${pid}/fd`).mode & 0o077).toBe(0);
    const shared = readFileSync(`/proc/${pid}/maps`, 'utf8')
      .match(/^\S+ rw-s .*$/gm)
      .filter((line) => !/io_uring/.test(line));
    expect(shared).toEqual([expect.stringMatching(/\/memfd:tutti-heap \(deleted\)$/)]);
    return shared[0].split(/ +/)[4];
  });
  expect(files[1]).toBe(files[0]);
  for (const pid of [job.child.pid, ...pids]) process.kill(pid, 'SIGKILL');
  await vi.waitFor(() => expect(pids.filter(isRunning)).toEqual([]), 5000);
  expect(named()).toEqual([[]]);
});

test('once the heap is full, arrays and windows are private, and every call still works', async () => {
  const body = `
    const comm = await tutti.init();
    const { rank } = comm;
    const isShared = (array) => array.buffer instanceof SharedArrayBuffer;
    const small = await comm.window('i32', 10);
    const hoard = rank === 0 ? Array.from({ length: 20 }, () => comm.alloc('i32', 2 ** 21).fill(1)) : [];
    await comm.barrier();
    const data = (hoard.at(-1) ?? comm.alloc('i32', 2 ** 21)).fill(rank + 1);
    const sums = [];
    for (const algorithm of [undefined, 'ring']) sums.push((await comm.allReduce(data, { algorithm })).at(-1));
    const win = await comm.window('i32', rank === 1 ? 2 ** 24 : 10);
    await win.all.atomic('add', 9, rank + 1);
    await win.at((rank + 1) % 3).put(Int32Array.of(rank + 7), 3);
    await comm.barrier();
    const shared = [small.local, data, win.local].map(isShared);
    console.log(JSON.stringify({ rank, sums, shared, cells: [win.local[3], win.local[9]] }));
    await Promise.all([win.close(), small.close()]);
    for (const array of hoard) comm.free(array);
    await comm.barrier();
    if (!isShared(comm.alloc('i32', 2 ** 21))) throw new Error('What was freed is not used again.');
    await comm.close();`;
  const { records, status, stderr } = await run(body, { TUTTI_HEAP_BYTES: '128M' }, 3).done;
  expect([status, stderr]).toEqual([0, '']);
  expect(records.sort((a, b) => a.rank - b.rank)).toEqual(
    [9, 7, 8].map((put, rank) => ({ rank, sums: [6, 18], shared: [true, false, rank !== 1], cells: [put, 6] })),
  );
});

test('a rank in a worker thread that is terminated is lost at once', async () => {
  const body = `
    import { isMainThread, parentPort, Worker } from 'node:worker_threads';
    if (isMainThread && process.env.TUTTI_RANK === '1') {
      const worker = new Worker(new URL(import.meta.url)).on('message', () => worker.terminate());
      await sleep(60_000);
    }
    const comm = await tutti.init();
    await comm.barrier();
    if (comm.rank === 1) await sleep(60_000, parentPort.postMessage('joined'));
    await comm.barrier({ timeoutMs: 20_000 }).catch(({ code }) => console.log(JSON.stringify({ code, ...comm.selection.details })));`;
  const [first] = await apart(body, {}, {});
  expect((await first.done).records).toMatchObject([{ code: 'ERR_PEER_LOST', transport: 'shared heap' }]);
});

test('joining and leaving again and again leaks no descriptor', async () => {
  const { records } = await run(`
    import { readdirSync } from 'node:fs';
    const counts = [];
    for (let i = 0; i < 6; i++) {
      const comm = await tutti.init({ heapBytes: 2 ** 26 });
      await comm.barrier();
      await comm.close();
      await sleep(100);
      counts.push(readdirSync('/proc/self/fd').length);
    }
    console.log(JSON.stringify({ grown: counts[5] - counts[1] }));`).done;
  expect(records).toEqual(Array(2).fill({ grown: 0 }));
});
