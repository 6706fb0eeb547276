import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { testWith, UCX } from '../../../tools/conformance/harness/needs.js';
import { node, script } from '../../../tools/conformance/harness/processes.js';

export const PACKAGE = fileURLToPath(new URL('..', import.meta.url));

export async function expectMisuseToPass(folder, env) {
  const { status, stderr, records } = await node(['--expose-gc', join(PACKAGE, 'test/misuse.js'), folder], env).done;
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(records).toHaveLength(records[0].of);
}

/** `env` selects a version of UCX, and `needs` names it for the toolchain. */
export function libraryTests(env, needs) {
  const test = testWith(...UCX, ...needs);

  test('no misuse of the bindings crashes the library', () => expectMisuseToPass(PACKAGE, env));

  test('loading it in a worker patches nothing in the C library', async () => {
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
    // This shows that the job would see a patch. Patching can crash a process that has threads, and is then tried again.
    const runPatched = () => node([job], { ...env, UCX_MEM_EVENTS: 'y' }).done;
    let control = await runPatched();
    for (let tries = 1; tries < 3 && control.signal !== null; tries++) control = await runPatched();
    expect(control.records, control.stderr).toEqual([{ patched: true }]);
  });
}
