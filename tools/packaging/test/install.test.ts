// The packages as a user gets them.
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { need } from '@tutti/toolchain';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { buildSite, openPage, serveSources, startChromium } from '../../conformance/browser/harness.js';
import { PACKAGES, ROOT } from '../dist/packages.js';
import { binOf, newProject, pack, printedOn, QUICKLY, run } from './projects.js';
import { requires, SHM, testWith, UCX, ucxVersion } from '../../conformance/harness/needs.js';

const BASIC = ['core', 'wasm-cpu', 'cli'];
const ALL = PACKAGES.map(({ name }) => name);
const PROCESSES = ['--mode', 'processes'];
const TYPES = join(ROOT, 'node_modules/@types');

let packed, bare;
const tarballs = (names) => names.map((name) => packed[name].tarball);
const runJob = (folder, flags = [], env = bare) =>
  run(folder, [binOf('tutti', folder), 'run', '-n', '2', ...flags, 'job.mjs'], env);
const withUcx = (env = {}) => ({
  ...env,
  ...ucxVersion('ucx'),
  UCX_NET_DEVICES: 'lo',
  // On a machine with a GPU, `auto` would take that.
  CUDA_VISIBLE_DEVICES: '',
});

beforeAll(async () => {
  packed = await pack(ALL);
  // A PATH with Node and npm, and so no compiler.
  const PATH = join(newProject('tools'), 'bin');
  mkdirSync(PATH);
  symlinkSync(process.execPath, join(PATH, 'node'));
  symlinkSync((await run(ROOT, ['sh', '-c', 'command -v npm'])).trim(), join(PATH, 'npm'));
  bare = { PATH };
}, 120_000);

describe('core, wasm-cpu and cli from npm, with no scripts and no compiler', () => {
  let folder;
  beforeAll(async () => {
    folder = newProject('npm');
    await run(folder, ['npm', 'install', '--ignore-scripts', ...QUICKLY, ...tarballs(BASIC)], bare);
  }, 120_000);

  test('run a job as threads and as processes', async () => {
    expect([await runJob(folder), await runJob(folder, PROCESSES)]).toEqual(Array(2).fill(printedOn('wasm-cpu')));
  });

  test('run a typed pool and a service', async () => {
    writeFileSync(
      join(folder, 'shard.ts'),
      `import type { Communicator, Service } from '@tutti/core';
      let service: Service<{ rank(): number }>;
      export default async (comm: Communicator) => void (service = await comm.service({ rank: () => comm.rank }));
      export const ask = (_: Communicator, rank: number) => service.at(rank).rank();`,
    );
    writeFileSync(
      join(folder, 'server.ts'),
      `import { spawn } from '@tutti/core';
      for (const mode of ['threads', 'processes'] as const) {
        await using pool = await spawn<typeof import('./shard.js')>(new URL('./shard.ts', import.meta.url), { ranks: 2, mode });
        const ranks: number[] = [await pool.at(0).ask(1), ...(await pool.all.ask(0))];
        console.log(ranks.join());
      }`,
    );
    const flags = [
      '--module',
      'nodenext',
      '--target',
      'es2022',
      '--lib',
      'esnext',
      '--types',
      'node',
      '--typeRoots',
      TYPES,
    ];
    await run(folder, [binOf('tsc'), '--noEmit', '--strict', '--skipLibCheck', ...flags, 'server.ts']);
    expect(await run(folder, ['node', '--import', 'tsx', 'server.ts'], bare)).toBe('1,0,0\n1,0,0\n');
  });

  test.each([22, 24])('run a job on Node %i', { timeout: 300_000 }, async (version) => {
    requires(`node ${version}`);
    const env = { PATH: dirname(need(`node ${version}`)) };
    expect(await run(folder, ['node', '--version'], env)).toMatch(`v${version}.`);
    for (const flags of [[], PROCESSES]) expect(await runJob(folder, flags, env)).toBe(printedOn('wasm-cpu'));
  });

  test.each([
    ['Node', 'init', ['--module', 'nodenext', '--lib', 'esnext', '--types', 'node', '--typeRoots', TYPES]],
    ['a bundler', 'init, serveRank', ['--module', 'preserve', '--lib', 'esnext,dom']],
  ])('have types that check for %s', async (_, names, flags) => {
    writeFileSync(
      join(folder, 'typed.ts'),
      `import { ${names} } from '@tutti/core';
      import { wasmCpu } from '@tutti/wasm-cpu';
      const comm = await init({ backend: wasmCpu });
      export const sum: Float32Array = await comm.allReduce(comm.alloc('f32', 1));
      // @ts-expect-error
      comm.alloc('f33', 1);`,
    );
    await run(folder, [binOf('tsc'), '--noEmit', '--strict', '--skipDefaultLibCheck', ...flags, 'typed.ts']);
  });

  testWith('chromium')("work in Vite's development server and in its build", async () => {
    cpSync(new URL('./site', import.meta.url), folder, { recursive: true });
    const [browser, dev, built] = await Promise.all([startChromium(), serveSources(folder, true), buildSite(folder)]);
    onTestFinished(async () => void (await Promise.all([browser.close(), dev.close(), built.close()])));
    const tryAll = async (url) => {
      const page = await openPage(browser, url);
      await page.waitForFunction('globalThis.ways');
      return page.evaluate(async () => {
        const results = {};
        for (const [way, start] of Object.entries(globalThis.ways))
          results[way] = await start().catch((error) => error.message);
        return results;
      });
    };
    const sums = { worker: [3, 3], url: [3, 3], 'url with no import': [3, 3], initAll: [3, 3] };
    expect(await tryAll(dev.url)).toEqual(sums);
    expect(await tryAll(await built.serve(false))).toEqual({ ...sums, url: expect.stringContaining('serveRank') });
  });
});

describe('all the packages from npm, with no scripts and no compiler', () => {
  let folder;
  beforeAll(async () => {
    folder = newProject('all');
    await run(folder, ['npm', 'install', '--ignore-scripts', ...QUICKLY, ...tarballs(ALL)], bare);
  }, 120_000);

  testWith(...UCX)('auto takes ucx for processes, from its prebuilt addon, and wasm-cpu for threads', async () => {
    expect(await runJob(folder, PROCESSES, withUcx(bare))).toBe(printedOn('ucx'));
    expect(await runJob(folder, [], withUcx(bare))).toBe(printedOn('wasm-cpu'));
  });

  test('auto falls back where UCX is missing', async () => {
    const env = { ...withUcx(bare), TUTTI_UCX_LIBRARY: join(folder, 'absent.so') };
    expect(await runJob(folder, PROCESSES, env)).toBe(printedOn('wasm-cpu'));
  });

  testWith(...SHM)('processes share a heap by the prebuilt addon, in TypeScript and with no UCX', async () => {
    writeFileSync(
      join(folder, 'heap.ts'),
      `import { init } from '@tutti/core';
      const comm = await init({ backend: 'wasm-cpu' });
      const sum: number = comm.allReduce(1).waitSync();
      if (comm.rank === 0) console.log(sum, comm.selection.details.heap);`,
    );
    const command = [binOf('tutti', folder), 'run', '-n', '2', ...PROCESSES, 'heap.ts'];
    expect(await run(folder, command, bare)).toBe('2 shared by 2 ranks\n');
  });

  test('every entry point can be imported, and compression finds its kernels', async () => {
    const specifiers = PACKAGES.flatMap(({ manifest }) =>
      Object.keys(manifest.exports).map((subpath) => join(manifest.name, subpath)),
    ).filter((specifier) => !specifier.endsWith('.json'));
    const script = `${specifiers.map((specifier) => `import '${specifier}';`).join('')}
      import { init } from '@tutti/core';
      import { allReduceCompressed, topK } from '@tutti/compression';
      const options = { compressor: topK({ ratio: 0.5 }), residual: null };
      console.log(...(await allReduceCompressed(await init({ backend: 'wasm-cpu' }), Float32Array.of(1, 5), options)));`;
    expect(await run(folder, ['node', '--input-type=module', '--eval', script], bare)).toBe('0 5\n');
  });
});

testWith(...UCX)("the packages run under pnpm's strict layout", async () => {
  const overrides = Object.fromEntries(
    ['wasm-cpu', 'shm'].map((name) => [`@tutti/${name}`, `file:${packed[name].tarball}`]),
  );
  const folder = newProject('pnpm', { pnpm: { overrides } });
  const strict = ['--config.hoist=false', '--config.strict-peer-dependencies=true', '--config.update-notifier=false'];
  await run(folder, [binOf('pnpm'), 'add', '--prefer-offline', ...strict, ...tarballs([...BASIC, 'shm', 'ucx'])]);
  expect(existsSync(join(folder, 'node_modules/commander'))).toBe(false);
  expect(await runJob(folder, [], withUcx())).toBe(printedOn('wasm-cpu'));
  expect(await runJob(folder, PROCESSES, withUcx())).toBe(printedOn('ucx'));
});

test('the repository installs from git', { timeout: 300_000 }, async () => {
  // A commit of the working tree, so that the test sees changes that are not yet committed.
  const repository = join(newProject('source'), 'tutti');
  const files = await run(ROOT, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of files.split('\0').filter((file) => file !== '' && existsSync(join(ROOT, file))))
    cpSync(join(ROOT, file), join(repository, file));
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid', '-c', 'commit.gpgsign=false'];
  for (const words of ['init -q', 'add .', 'commit -qm snapshot']) await run(repository, [...git, ...words.split(' ')]);

  const folder = newProject('git');
  await run(folder, ['npm', 'install', ...QUICKLY, `git+${pathToFileURL(repository)}`]);
  for (const flags of [[], PROCESSES]) expect(await runJob(folder, flags)).toBe(printedOn('wasm-cpu'));
});
