// The packages as a user gets them.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { buildSite, openPage, serveSources, startChromium } from '../../conformance/browser/harness.js';
import { SHM, testWith, UCX } from '../../conformance/harness/needs.js';
import { PACKAGES, ROOT } from '../dist/packages.js';
import { binOf, run } from './commands.js';
import { bare, BASIC, installedProject, packed, printedOn, PROCESSES, runJob, withUcx } from './projects.js';

const TYPES = join(ROOT, 'node_modules/@types');

describe('core, wasm-cpu and cli from npm, with no scripts and no compiler', () => {
  const { folder } = installedProject('basic', BASIC);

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

  test('have source maps, by which a stack points into their TypeScript', async () => {
    writeFileSync(
      join(folder, 'stacks.mjs'),
      `import { customOp, init } from '@tutti/core';
      const comm = await init();
      for (const fail of [() => customOp(1), () => comm.alloc('u8', 2 ** 32 - 1)])
        try { fail(); } catch ({ stack }) { console.log(stack); }
      await comm.close();`,
    );
    const stacks = await run(folder, ['node', '--enable-source-maps', 'stacks.mjs'], bare);
    const frames = [...stacks.matchAll(/(\/\S*\/@tutti\/([\w-]+)\/\S+):(\d+):(\d+)/g)];
    expect(frames.map(([, path]) => path).filter((path) => !/\/src\/.*\.ts$/.test(path))).toEqual([]);
    for (const name of ['core', 'wasm-cpu']) {
      const [, path, , line, column] = frames.find((frame) => frame[2] === name);
      const source = readFileSync(path, 'utf8').split('\n')[line - 1];
      expect(source.slice(column - 1)).toMatch(/^new TuttiError\(/);
    }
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
  const { folder } = installedProject('all', Object.keys(packed));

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
