import { expect, test } from 'vitest';
import { requires, UCX } from '../../../tools/conformance/harness/needs.js';
import { script, tutti } from '../../../tools/conformance/harness/processes.js';
import { TYPES } from '../dist/data/dtypes.js';
import { Server } from '../dist/windows/server.js';
import { on, OVER_TCP } from '../../../tools/conformance/jobs/transport.js';

const [PUT, GET, UPDATES] = [0, 1, 2];
const length = (bytes) => new Uint8Array(Uint32Array.of(bytes).buffer);
function entry(index, update = 0, times = 1) {
  const view = new DataView(new ArrayBuffer(32));
  view.setFloat64(0, index, true);
  [update, times, 5].forEach((word, i) => view.setUint32(8 + 4 * i, word, true));
  return new Uint8Array(view.buffer);
}

test.each([
  [PUT, 13, new Uint8Array(4).fill(1)],
  [PUT, -4, new Uint8Array(4).fill(1)],
  [PUT, NaN, new Uint8Array(4).fill(1)],
  [GET, 8, length(9)],
  [UPDATES, 0, entry(4)],
  [UPDATES, 0, entry(-1)],
  [UPDATES, 0, entry(0.5)],
  [UPDATES, 0, entry(0, 99)],
  [UPDATES, 0, entry(0, 0, 2 ** 31)],
])('a target refuses request %i at %d that is out of bounds, and changes nothing', (b, c, body) => {
  const whole = new Uint8Array(48);
  const server = new Server(TYPES.i32, whole.subarray(16, 32));
  expect(() => server.serve({ b, c, body })).toThrow(/ERR_INVALID_ARGUMENT/);
  server.serve({ b: UPDATES, c: 0, body: entry(3) });
  expect([...whole.keys()].filter((i) => whole[i] !== 0)).toEqual([28]);
});

test.concurrent.each([
  ['wasm-cpu', OVER_TCP],
  ['ucx', on('ucx', { UCX_TLS: 'tcp' })],
])(
  'over %s, millions of posts in one loop take bounded memory, and past the limit are refused',
  async (backend, env) => {
    if (backend === 'ucx') requires(...UCX);
    const job = script(`
    const comm = checkTransport(await tutti.init());
    const [counts, sums] = [await comm.window('u32', 1000), await comm.window('f64', 1)];
    const before = process.memoryUsage().rss;
    for (let i = 0; i < 3e6; i++) counts.at(1 - comm.rank).post('add', i % 1000, 1);
    const grewMiB = (process.memoryUsage().rss - before) / 2 ** 20;
    await counts.flush();
    await comm.barrier();
    const landed = counts.local.every((count) => count === 3000);
    let code;
    // Only a target that is paused serves nothing.
    const pids = await comm.allGatherObject(process.pid);
    if (comm.rank === 0) process.kill(pids[1], 'SIGSTOP');
    try {
      if (comm.rank === 0) for (let i = 0; i < 2e6; i++) sums.at(1).post('add', 0, i);
      else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
    } catch (error) {
      code = error.code;
    }
    if (comm.rank === 0) process.kill(pids[1], 'SIGCONT');
    if (comm.rank === 0) console.log(JSON.stringify({ landed, isBounded: grewMiB < 64, code, error: comm.error }));
    process.exit(0);`);
    const { records } = await tutti(
      ['run', '-n', 2, '--mode', 'processes', '--backend', backend, '--keep-going', job],
      env,
    ).done;
    expect(records).toEqual([{ landed: true, isBounded: true, code: 'ERR_OUT_OF_MEMORY' }]);
  },
);

test('an access whose target is paused times out, and names the target', async () => {
  const job = script(`
    const comm = checkTransport(await tutti.init());
    const win = await comm.window('i32', 1);
    const pids = await comm.allGatherObject(process.pid);
    await comm.barrier();
    if (comm.rank === 0) {
      process.kill(pids[1], 'SIGSTOP');
      await sleep(200).then(() => win.at(1).load(0, { timeoutMs: 100 })).catch(({ ranks, message }) => console.log(JSON.stringify({ ranks, message })));
      process.kill(pids[1], 'SIGCONT');
    } else await comm.recvObject({ from: 0 }).catch(() => {});
    await comm.close();`);
  const { records } = await tutti(['run', '-n', 2, '--mode', 'processes', '--backend', 'wasm-cpu', job], OVER_TCP).done;
  expect(records).toEqual([
    { ranks: [1], message: expect.stringMatching(/ERR_TIMEOUT.*load at 0 of rank 1.*passiveTarget/) },
  ]);
});
