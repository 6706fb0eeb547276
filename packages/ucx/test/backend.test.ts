import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect } from 'vitest';
import { hosts } from '../../../tools/conformance/harness/namespaces.js';
import { testWith, UCX } from '../../../tools/conformance/harness/needs.js';
import { node, scratchFolder, script, start, tutti, TUTTI } from '../../../tools/conformance/harness/processes.js';

const test = testWith(...UCX);
const REPORT = `
  const comm = await tutti.init();
  const sum = (await comm.allReduce(comm.alloc('f32', Number(process.env.LENGTH ?? 100_000)).fill(comm.rank + 1))).at(-1);
  if (comm.rank === 0) console.log(JSON.stringify({ ...comm.selection, ...comm.capabilities, sum }));
  await comm.close();`;
const flags = (body, ...more) => ['run', '-n', 2, '--mode', 'processes', ...more, script(body)];
const report = async (env) => (await tutti(flags(REPORT, '--network', 'trusted'), env).done).records[0];

test.each([
  [{}, 'none', 'shared by 2 ranks'],
  [{ UCX_TLS: '^posix,cma' }, 'none', 'shared by 2 ranks'],
  [{ UCX_TLS: '^sm' }, 'tcp/lo', 'not shared: UCX_TLS leaves out shared memory'],
  [{ TUTTI_SHARED_HEAP: '0' }, 'cma/memory, sysv/memory', 'not shared: TUTTI_SHARED_HEAP is 0'],
  [{ UCX_TLS: 'tcp' }, 'tcp/lo', expect.stringContaining('not shared')],
])('auto takes ucx among processes, and shows its transports: %j', async (env, transports, heap) => {
  expect(await report(env)).toMatchObject({
    chosen: 'ucx',
    details: { transports, heap },
    blocking: true,
    passiveTarget: true,
    sum: 3,
  });
});

describe.each([
  [
    { TUTTI_UCX_LIBRARY: '/nowhere/libucp.so.0' },
    /libucp cannot be loaded: \/nowhere.*apt install libucx0.*TUTTI_UCX_LIBRARY/,
  ],
  [{ HOME: '/nowhere', TUTTI_UCX_LIBRARY: ' ~/libucp.so.0\r' }, /cannot be loaded: \/nowhere\/libucp.so.0:/],
  [{ TUTTI_UCX_LIBRARY: 'libm.so.6' }, /libm.so.6 is not libucp/],
  [{ UCX_TLS: 'carrier-pigeon' }, /ucp_init_version failed with UCS_ERR_NO_DEVICE/],
])('with %j', (env, reason) => {
  test('auto falls back and says why, and naming ucx is an error', async () => {
    expect(await report(env)).toMatchObject({
      chosen: 'wasm-cpu',
      passedOver: { ucx: expect.stringMatching(reason) },
      sum: 3,
    });
    const { status, stderr } = await node([script(`await tutti.init({ backend: 'ucx' })`)], env).done;
    expect([status, stderr]).toEqual([1, expect.stringMatching(new RegExp(`ERR_NO_BACKEND[^]*${reason.source}`))]);
  });
});

test('without its addon the package imports, and says how to build it', async () => {
  const [copy, own] = [scratchFolder(), fileURLToPath(new URL('..', import.meta.url))];
  for (const name of ['dist', 'package.json']) cpSync(join(own, name), join(copy, name), { recursive: true });
  symlinkSync(join(own, '../../node_modules'), join(copy, 'node_modules'));
  const job = script(`
    const [{ ucx }] = await Promise.all(['index', 'bindings'].map((name) => import('${copy}/dist/' + name + '.js')));
    console.log(JSON.stringify((await tutti.init({ backend: [ucx, 'wasm-cpu'] })).selection));`);
  expect((await node([job]).done).records[0].passedOver.ucx).toMatch(/no prebuilt one.*npm run build:addon/);
});

test('a job on one host stays on loopback, whatever interfaces and variables there are', async () => {
  const [host] = await hosts(1);
  const body = `
    import { execSync } from 'node:child_process';
    const comm = await tutti.init();
    await comm.barrier();
    const sockets = execSync('ss -Htan', { encoding: 'utf8' }).trim().split('\\n').map((line) => line.split(/ +/)[3]);
    await comm.barrier();
    console.log(JSON.stringify({ transports: comm.selection.details.transports, hosts: [...new Set(sockets.map((one) => one.split(':')[0]))] }));
    await comm.close();`;
  const env = { TUTTI_BACKEND: 'ucx', UCX_TLS: 'tcp', UCX_NET_DEVICES: 'eth0' };
  const { records } = await start([...host.enter, process.execPath, TUTTI, ...flags(body)], env).done;
  expect(records).toEqual(Array(2).fill({ transports: 'tcp/lo', hosts: ['127.0.0.1'] }));
});

test('a /dev/shm of 64 MB does not limit the shared heap', async () => {
  const [host] = await hosts(1);
  const small = ['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs -o size=64m shm /dev/shm && exec "$@"', 'sh'];
  const { records } = await start([...host.enter, ...small, process.execPath, TUTTI, ...flags(REPORT)], {
    LENGTH: 30_000_000,
  }).done;
  expect(records[0]).toMatchObject({ details: { heap: 'shared by 2 ranks' }, sum: 3 });
});

test('once the shared heap is full, alloc gives plain arrays that collectives take', async () => {
  const body = `
    const comm = await tutti.init();
    const hoard = [0, 1, 2].map(() => comm.alloc('u8', 2 ** 30));
    await comm.barrier();
    const data = comm.alloc('u8', 2 ** 30).subarray(0, 2 ** 20).fill(comm.rank + 1);
    await comm.barrier();
    hoard.forEach((array) => comm.free(array));
    console.log(JSON.stringify({ shared: data.buffer instanceof SharedArrayBuffer, sum: (await comm.allReduce(data)).at(-1) }));
    await comm.close();`;
  expect((await tutti(flags(body)).done).records).toEqual(Array(2).fill({ shared: false, sum: 3 }));
});

test.each([{}, { UCX_TLS: 'tcp' }])('a long message goes to and from resizable buffers: %j', async (env) => {
  const body = `
    const comm = await tutti.init();
    const [data, out] = [0, 1].map(() => new Int32Array(new ArrayBuffer(2e7, { maxByteLength: 3e7 })));
    data.forEach((_, i) => (data[i] = 2 * i + comm.rank));
    await Promise.all([comm.send(data, { to: 1 - comm.rank }), comm.recv(out, { from: 1 - comm.rank })]);
    const right = out.every((value, i) => value === 2 * i + 1 - comm.rank);
    const handle = comm.rank === 0 ? comm.recv(out, { from: 1 }) : sleep(100).then(() => comm.send(data, { to: 0 }));
    if (comm.rank === 0) out.buffer.resize(0);
    const code = await handle.then(() => comm.barrier()).catch((error) => error.code);
    console.log(JSON.stringify({ right, code }));
    await comm.close();`;
  expect((await tutti(flags(body), env).done).records).toEqual(Array(2).fill({ right: true, code: 'ERR_ABORTED' }));
});
