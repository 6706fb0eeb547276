import { execFileSync } from 'node:child_process';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { compileAddon } from '@tutti/toolchain';
import { loadUcp } from '@tutti/ucx/bindings';
import { expect } from 'vitest';
import { testWith, UCX } from '../../../tools/conformance/harness/needs.js';
import { node, scratchFolder, script } from '../../../tools/conformance/harness/processes.js';
import { expectMisuseToPass, libraryTests, PACKAGE } from './addon.shared.js';

const test = testWith(...UCX);
const PINNED = { TUTTI_UCX_LIBRARY: join(PACKAGE, 'build/ucx/lib/libucp.so.0') };

libraryTests(PINNED, []);

test('misuse of the bindings, and a job, are clean under AddressSanitizer', { timeout: 300_000 }, async () => {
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

test('a symbol that a library lacks fails when it is called, by its name', () => {
  const other = loadUcp('libm.so.6');
  expect(other.has('ucp_init')).toBe(false);
  expect(() => other.ucp_init()).toThrow(/ERR_UNSUPPORTED: libm.so.6 has no symbol ucp_init_version/);
});
