// Limits on memory, and on what Node allows.
import { describe, expect, test } from 'vitest';
import { requires, SHM, UCX } from '../harness/needs.js';
import { jobPath, node, script, start, tutti, TUTTI } from '../harness/processes.js';

const SUM = `
  const comm = await tutti.init();
  const sum = (await comm.allReduce(comm.alloc('f32', 2 ** 20).fill(comm.rank + 1))).at(-1);
  console.log(JSON.stringify({ sum, ...comm.selection.details }));
  await comm.close();`;
const under = (limit, ...args) =>
  start(['sh', '-c', `ulimit ${limit} && exec "$@"`, 'sh', process.execPath, ...args]).done;

describe.skipIf(process.platform !== 'linux').each(['-v 8000000', '-d 3000000'])('under ulimit %s', (limit) => {
  test.each([
    ['threads', 'wasm-cpu', {}],
    ['processes', 'wasm-cpu', { heap: 'shared by 2 ranks' }],
    ['processes', 'ucx', { heap: 'shared by 2 ranks' }],
  ])('%s run on a smaller heap of %s', async (mode, backend, details) => {
    if (mode === 'processes') requires(...(backend === 'ucx' ? UCX : SHM));
    const { records, stderr } = await under(
      limit,
      TUTTI,
      'run',
      '-n',
      2,
      '--mode',
      mode,
      '--backend',
      backend,
      script(SUM),
    );
    expect([stderr, records]).toMatchObject(['', Array(2).fill({ sum: 3, ...details })]);
  });
});

test.skipIf(process.platform !== 'linux').each([
  ['-v 8000000', '', /ulimit -v 8000000.*--disable-wasm-trap-handler/],
  ['-d 3000000', '{ heapBytes: 2 ** 32 }', /ulimit -d 3000000.*lower `heapBytes`/],
])('where no heap fits under ulimit %s, the error names the limit', async (limit, options, message) => {
  const { stdout, stderr } = await under(
    limit,
    script(`await tutti.init(${options}).catch((error) => console.log(error.message));`),
  );
  expect([stdout, stderr]).toEqual([expect.stringMatching(message), '']);
});

describe('the size of the heap', () => {
  const fits = (options) => `
    const comm = await tutti.init({ backend: 'wasm-cpu', ${options} });
    const fits = (mib) => { try { return !comm.free(comm.alloc('u8', mib * 2 ** 20)); } catch (error) { return error.code; } };
    console.log(JSON.stringify({ fits: [fits(40), fits(65)] }));`;
  const SMALL = [{ fits: [true, 'ERR_OUT_OF_MEMORY'] }];

  test.each(['64M', ' 64 mib\r', '67108864', '0.0625G'])('is set by TUTTI_HEAP_BYTES=%j', async (text) => {
    expect((await node([script(fits(''))], { TUTTI_HEAP_BYTES: text }).done).records).toEqual(SMALL);
  });

  test('is set by heapBytes, which overrides the variable', async () => {
    expect((await node([script(fits('heapBytes: 2 ** 26'))], { TUTTI_HEAP_BYTES: '1G' }).done).records).toEqual(SMALL);
  });

  test.each(['64', '5G', 'large', '64 MiB each'])('cannot be %j', async (text) => {
    const { records } = await node([jobPath('hello')], { TUTTI_HEAP_BYTES: text }).done;
    expect(records[0].message).toMatch(/TUTTI_HEAP_BYTES.*from 32M to 4G/);
  });
});

test('what a rank has freed of a full heap serves 100 new communicators', async () => {
  const job = script(`
    const comm = await tutti.init();
    const hoard = [];
    for (const length of [2 ** 22, 2 ** 16, 1000]) {
      try { while (comm.rank === 0) hoard.push(comm.alloc('u8', length)); } catch {}
    }
    for (const array of hoard) comm.free(array);
    await comm.barrier();
    let sum = 0;
    for (let i = 0; i < 100; i++) sum += (await (await comm.dup()).allReduce(new Float32Array(100_000).fill(1))).at(-1);
    console.log(JSON.stringify({ sum }));
    process.exit(0);`);
  const { records, stderr } = await tutti(['run', '-n', 2, job], { TUTTI_HEAP_BYTES: '128M' }).done;
  expect(records, stderr).toEqual(Array(2).fill({ sum: 200 }));
});

test('under the permission model, with no leave to start threads, a world runs without them', async () => {
  const flag = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission';
  const job = script(`
    const comms = await tutti.initAll(2);
    const sums = await Promise.all(comms.map((comm) => comm.allReduce(comm.alloc('f32', 2 ** 22).fill(comm.rank + 1))));
    console.log(JSON.stringify({ sums: sums.map((sum) => sum.at(-1)), ...comms[0].capabilities }));
    await Promise.all(comms.map((comm) => comm.close()));`);
  const { records, status, stderr } = await node([flag, '--allow-fs-read=*', job]).done;
  expect([status, records], stderr).toMatchObject([0, [{ sums: [3, 3], backgroundProgress: false }]]);
});
