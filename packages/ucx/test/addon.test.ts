import { execFileSync } from 'node:child_process';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileAddon } from '@tutti/toolchain';
import { loadUcp } from '@tutti/ucx/bindings';
import { expect } from 'vitest';
import { testWith, UCX, ucxVersion } from '../../../tools/conformance/harness/needs.js';
import { node, scratchFolder, script } from '../../../tools/conformance/harness/processes.js';

const test = testWith(...UCX, 'oldest ucx');
const PACKAGE = fileURLToPath(new URL('..', import.meta.url));
const PINNED = { TUTTI_UCX_LIBRARY: join(PACKAGE, 'build/ucx/lib/libucp.so.0') };

async function expectMisuseToPass(folder, env) {
  const { status, stderr, records } = await node(['--expose-gc', join(PACKAGE, 'test/misuse.js'), folder], env).done;
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(records).toHaveLength(records[0].of);
}

test.each([PINNED, ucxVersion('oldest ucx')])('no misuse of the bindings crashes $TUTTI_UCX_LIBRARY', (env) =>
  expectMisuseToPass(PACKAGE, env),
);

test('the same, and a job, are clean under AddressSanitizer', { timeout: 300_000 }, async () => {
  const copy = scratchFolder();
  for (const name of ['dist', 'package.json']) cpSync(join(PACKAGE, name), join(copy, name), { recursive: true });
  symlinkSync(join(PACKAGE, '../../node_modules'), join(copy, 'node_modules'));
  compileAddon(PACKAGE, join(PACKAGE, 'build/sanitized'), join(copy, `prebuilds/linux-${process.arch}`), [
    '--CDSANITIZE=ON',
  ]);
  const env = {
    ...PINNED,
    LD_PRELOAD: execFileSync('c++', ['-print-file-name=libasan.so'], { encoding: 'utf8' }).trim(),
    // Node itself leaks at exit, and V8 needs SIGSEGV for WebAssembly's traps.
    ASAN_OPTIONS: 'detect_leaks=0:handle_segv=0',
  };
  await expectMisuseToPass(copy, env);

  const job = script(`
    import { ucx } from '${copy}/dist/index.js';
    const comms = await tutti.initAll(2, { backend: ucx });
    const results = await Promise.all(comms.map(async (comm) => {
      const data = await comm.allReduce(new Int32Array(500_000).fill(comm.rank + 1), { algorithm: 'rs-ag' });
      await sleep(20 * comm.rank);
      const win = await comm.window('i32', 1);
      await win.all.atomic('max', 0, comm.rank + 7);
      await comm.barrier();
      return [data.at(-1), win.local[0]];
    }));
    await Promise.all(comms.map((comm) => comm.close()));
    console.log(JSON.stringify({ results }));`);
  for (const sharing of ['0', '1']) {
    const { status, stderr, records } = await node([job], { ...env, TUTTI_SHARED_HEAP: sharing }).done;
    expect({ status, stderr, records }).toEqual({
      status: 0,
      stderr: '',
      records: [{ results: Array(2).fill([3, 8]) }],
    });
  }
});

test.each([PINNED, ucxVersion('oldest ucx')])(
  'loading $TUTTI_UCX_LIBRARY in a worker patches nothing in the C library',
  async (env) => {
    // A patched page is a private copy, and so counts as anonymous.
    const job = script(`
    import { readFileSync } from 'node:fs';
    import { isMainThread, Worker } from 'node:worker_threads';
    if (isMainThread) new Worker(new URL(import.meta.url));
    else {
      (await import('${PACKAGE}dist/bindings.js')).loadUcp(process.env.TUTTI_UCX_LIBRARY);
      const code = readFileSync('/proc/self/smaps', 'utf8').matchAll(/r-xp.*libc\\.so[^]*?Anonymous: +(\\d+)/g);
      console.log(JSON.stringify({ patched: [...code].some(([, size]) => size !== '0') }));
    }`);
    expect((await node([job], env).done).records).toEqual([{ patched: false }]);
    expect((await node([job], { ...env, UCX_MEM_EVENTS: 'y' }).done).records).toEqual([{ patched: true }]);
  },
);

test('a symbol that a library lacks fails when it is called, by its name', () => {
  const other = loadUcp('libm.so.6');
  expect(other.has('ucp_init')).toBe(false);
  expect(() => other.ucp_init()).toThrow(/ERR_UNSUPPORTED: libm.so.6 has no symbol ucp_init_version/);
});
