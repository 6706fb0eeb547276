// What every other system must run, from the packages' tarballs.
import { cpSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { lacks } from '@tutti/toolchain';
import { beforeAll, describe, expect, test } from 'vitest';
import { QUICKLY, run } from '../commands.js';
import { bare, installed, newProject, packed, printedOn, projectAt } from '../projects.js';

export const TUTTI = 'node_modules/@tutti/cli/bin/tutti.js';
const CONFORMANCE = 'node_modules/@tutti/conformance/bin/tutti-conformance.js';
const CORE = 'node_modules/@tutti/core';
const MODES = ['threads', 'processes'];
const WITHOUT_ADDONS = ['core', 'wasm-cpu', 'cli', 'compression', 'conformance'];
const WITH_ADDONS = ['shm', 'ucx', 'native-cuda'];

const FILES = {
  'backend.mjs': "export { wasmCpu } from '@tutti/wasm-cpu';",
  // A thread cannot be killed alone, so it exits.
  'lost.mjs': `import { isMainThread } from 'node:worker_threads';
    import { init } from '@tutti/core';
    const comm = await init();
    if (comm.rank === 1) {
      await comm.recv(new Uint8Array(1), { from: 0 });
      isMainThread ? process.kill(process.pid, 'SIGKILL') : process.exit(9);
    }
    const error = await comm.send(new Uint8Array(1), { to: 1 }).then(() => comm.allReduce(1)).catch((thrown) => thrown);
    const rest = await comm.shrink();
    console.log(error.code, error.ranks.join(), await rest.allReduce(5));
    await Promise.all([rest.close(), comm.close()]);`,
  'shard.mjs': `export const sum = (comm, term) => comm.allReduce(term * (comm.rank + 1));
    export const die = () => process.exit(1);`,
  'pool.mjs': `import { spawn } from '@tutti/core';
    const pool = await spawn(new URL('./shard.mjs', import.meta.url), { ranks: 2, mode: process.argv[2], restarts: 1 });
    const before = await pool.all.sum(1);
    const loss = await pool.at(1).die().catch(({ code }) => code);
    console.log(before.join(), loss, (await pool.all.sum(10)).join());
    await pool.close();`,
};

const ADDON_FILES = {
  'selection.mjs': 'export default async (comm) => ({ sum: await comm.allReduce(comm.rank + 1), ...comm.selection });',
  'choose.mjs': `import { init, launch } from '@tutti/core';
    import '@tutti/native-cuda/bindings';
    import '@tutti/ucx/bindings';
    const [auto] = await launch('./selection.mjs', { ranks: 2, mode: 'processes' });
    // With a library named, the CUDA backend does not check for a driver, and goes on to load its addon.
    process.env.TUTTI_CUDA_LIBRARY = 'libcuda.so.1';
    const named = await init({ backend: 'cuda' }).catch(({ message }) => message);
    console.log(JSON.stringify({ ...auto, named }));`,
};

/**
 * `suites` has the flags of the conformance suite for each mode, and the least number of scenarios that they must select.
 * `whyNoAddon` gives the pattern of the reason why a package's addon is not used. `overrides` is for the project's
 * package.json, and `more` adds tests of the system's own.
 */
export function systemTests(system, { suites, whyNoAddon, overrides, more }) {
  const { platform, arch } = system;

  describe.skipIf(lacks(...system.needs))(`${platform} ${arch}`, { timeout: 900_000 }, () => {
    let project;
    const tarballs = (names) => names.map((name) => packed[name].tarball);
    const node = (...args) => system.node(project, args);

    beforeAll(async () => {
      // Paths become URLs and command lines, so this one has characters that need escaping in both.
      project = projectAt(newProject(`${platform} projéct #1`, { name: 'project', overrides }));
      const flags = ['--ignore-scripts', `--os=${platform}`, `--cpu=${arch}`, ...QUICKLY];
      await run(project.folder, ['npm', 'install', ...flags, ...tarballs(WITHOUT_ADDONS)]);
      project.write(FILES);
    }, 300_000);

    test('tutti doctor finds the system, and both modes work', async () => {
      const { status, stdout, stderr } = await node(TUTTI, 'doctor', '--json');
      expect({ status, stderr }, stdout).toEqual({ status: 0, stderr: '' });
      const on = (transport) => ({ ok: true, selection: { chosen: 'wasm-cpu', details: { transport } } });
      const expected = { platform: `${platform} ${arch}`, threads: on('shared heap'), processes: on('tcp') };
      expect(JSON.parse(stdout)).toMatchObject(expected);
    });

    describe.each(MODES)('as %s', (mode) => {
      const tuttiRun = (...args) => node(TUTTI, 'run', '-n', '2', '--mode', mode, ...args);

      test('tutti run runs a job', async () => {
        expect(await tuttiRun('job.mjs')).toEqual({ status: 0, stdout: printedOn('wasm-cpu'), stderr: '' });
      });

      test('a lost rank is an error, and the other goes on', async () => {
        expect(await tuttiRun('--keep-going', 'lost.mjs')).toEqual({
          status: 0,
          stdout: 'ERR_PEER_LOST 1 5\n',
          stderr: expect.stringMatching(/^tutti run: rank 1 .*\n$/),
        });
      });

      test('a pool answers, and replaces a lost rank', async () => {
        expect(await node('pool.mjs', mode)).toMatchObject({ status: 0, stdout: '3,3 ERR_PEER_LOST 30,30\n' });
      });

      test('the conformance suite passes', async () => {
        const { flags, least } = suites[mode];
        const { status, stdout, stderr } = await node(
          CONFORMANCE,
          'backend.mjs',
          '--mode',
          mode,
          '--timeout',
          '5m',
          ...flags,
        );
        expect({ status, stderr }, stdout).toEqual({ status: 0, stderr: '' });
        expect(Number(/(\d+) of \1 passed/.exec(stdout)?.[1]), stdout).toBeGreaterThanOrEqual(least);
      });
    });

    test("the system's own npm installs the packages with addons, and `auto` passes them over", async () => {
      const other = projectAt(newProject(`${platform}-addons`));
      other.write(ADDON_FILES);
      // The emulators have no network, so the one dependency from outside comes as a tarball too.
      const packing = ['npm', 'pack', '--ignore-scripts', join(installed, 'node_modules/node-addon-api')];
      const all = [(await run(other.folder, packing)).trim(), ...tarballs(['wasm-cpu', ...WITH_ADDONS])];
      const npm = realpathSync(join(bare.PATH, 'npm'));
      const flags = ['--offline', '--cache=npm-cache', '--ignore-scripts=false', '--no-update-notifier', ...QUICKLY];
      // They also unpack slowly, so core, which is a peer with many files, is left out and copied in afterwards.
      const installing = await system.node(other, [npm, 'install', ...flags, '--legacy-peer-deps', ...all]);
      expect(installing.status, installing.stderr).toBe(0);
      cpSync(join(installed, CORE), join(other.folder, CORE), { recursive: true });

      const { status, stdout, stderr } = await system.node(other, ['choose.mjs']);
      expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
      const lacking = (name) => expect.stringMatching(whyNoAddon(name));
      const selection = JSON.parse(stdout);
      expect(selection).toMatchObject({
        sum: 3,
        chosen: 'wasm-cpu',
        details: { transport: 'tcp', heap: lacking('@tutti/shm') },
        passedOver: { ucx: lacking('@tutti/ucx'), cuda: expect.any(String) },
        named: lacking('@tutti/native-cuda'),
      });
      expect(selection.named).not.toMatch('Install the NVIDIA driver');
    });

    more?.(node, (files) => project.write(files));
  });
}
