// Programs that have been bundled, and then moved to where no package is installed.
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build as esbuild } from 'esbuild';
import { build as vite } from 'vite';
import { describe, expect, test } from 'vitest';
import webpack from 'webpack';
import { testWith, UCX, ucxVersion } from '../../conformance/harness/needs.js';
import { installedProject, newProject, projectAt } from './projects.js';

const SOURCES = {
  'main.js': `import { Worker, isMainThread, workerData } from 'node:worker_threads';
    import { createThreadGroup, init, launch, spawn } from '@tutti/core';
    const sum = async (comm) => (await comm.allReduce(comm.alloc('f32', 2 ** 22).fill(1)).finally(() => comm.close())).at(-1);
    async function main([self, job]) {
      const sums = [await sum(await init())];
      for (const mode of ['threads', 'processes'])
        for (const module of [job, 'plain-job.mjs']) sums.push(...(await launch(module, { ranks: 2, mode })));
      const pool = await spawn(job, { ranks: 2 });
      if ((await pool.all.count().finally(() => pool.close())).join() !== '2,2') throw new Error('The pool miscounts.');
      const start = (ticket) => new Worker(self, { workerData: { ticket }, transferList: ticket.transfer });
      sums.push(...(await Promise.all(createThreadGroup(2).map((ticket) => new Promise((done) => start(ticket).on('exit', done))))));
      console.log(sums.join());
    }
    if (isMainThread) main(process.argv.slice(2));
    else init(workerData).then(sum).then(process.exit);`,
  'job.js': `import { customOp, encode, F16Bits } from '@tutti/core';
    const plus = customOp((into, from) => void (into[0] += from[0]), { name: 'plus' });
    export const count = (comm) => comm.allReduce(1);
    export default async (comm) => (await comm.allReduce(encode('f16', [1]))) instanceof F16Bits && (await comm.allReduce(Int8Array.of(2), { op: plus }))[0];`,
  'named.js': `import { init } from '@tutti/core';
    init({ backend: 'ucx' }).then((comm) => comm.close(console.log(comm.backend)), (error) => console.log(error.message));`,
  'imported.js': `import { init } from '@tutti/core';
    import { ucx } from '@tutti/ucx';
    init({ backend: ucx }).then((comm) => comm.close(console.log(comm.backend)), (error) => console.log(error.message));`,
};
const ENTRIES = Object.keys(SOURCES);

const byEsbuild = (format, options) => async (root, outdir, extension, isExternal) => {
  const external = isExternal ? ['@tutti/*'] : [];
  const settings = {
    absWorkingDir: root,
    entryPoints: ENTRIES,
    outdir,
    outExtension: { '.js': extension },
    logLevel: 'silent',
  };
  return (await esbuild({ ...settings, ...options, bundle: true, platform: 'node', format, external })).warnings;
};

async function byVite(root, outDir, extension, isExternal) {
  const warnings = [];
  const rolldownOptions = {
    input: ENTRIES.map((name) => join(root, name)),
    output: { entryFileNames: `[name]${extension}` },
    onLog: (_, log) => warnings.push(log),
  };
  const ssr = isExternal ? { external: true } : { noExternal: true };
  await vite({ root, configFile: false, logLevel: 'error', ssr, build: { ssr: true, outDir, rolldownOptions } });
  return warnings;
}

async function byWebpack(context, path, extension, isExternal) {
  const stats = await promisify(webpack)({
    context,
    mode: 'production',
    target: 'node',
    optimization: { minimize: false },
    entry: Object.fromEntries(ENTRIES.map((name) => [name.slice(0, -3), `./${name}`])),
    output: { path, filename: `[name]${extension}`, library: { type: 'commonjs2' } },
    externals: isExternal ? [/^@tutti\//] : [],
  });
  const { errors, warnings } = stats.toJson();
  return [...errors, ...warnings];
}

const project = installedProject('bundled', ['core', 'wasm-cpu', 'shm', 'ucx']);
project.write(SOURCES);

describe.each([
  ['esbuild, as a minified module', '.mjs', byEsbuild('esm', { minify: true })],
  ['esbuild, as CommonJS', '.cjs', byEsbuild('cjs')],
  ["Vite's SSR build", '.mjs', byVite],
  ['webpack', '.cjs', byWebpack],
])('%s', (name, extension, bundle) => {
  async function deploy(isExternal) {
    const stem = `${name.replace(/\W+/g, '-')}-${isExternal}`;
    const [built, there] = [join(project.folder, stem), projectAt(newProject(stem))];
    expect(await bundle(project.folder, built, extension, isExternal)).toEqual([]);
    cpSync(built, there.folder, { recursive: true });
    if (isExternal) symlinkSync(join(project.folder, 'node_modules'), join(there.folder, 'node_modules'));
    return there;
  }
  const onUcx = (there) =>
    Promise.all(
      ['named', 'imported'].map(async (one) => (await there.node([one + extension], ucxVersion('ucx')).done).stdout),
    );

  test('runs init, launch and createThreadGroup, and says how to have an addon', async () => {
    const there = await deploy(false);
    there.write({ 'plain-job.mjs': 'export default (comm) => comm.allReduce(3);' });
    const { stdout, stderr } = await there.node([`main${extension}`, `./main${extension}`, `job${extension}`]).done;
    expect([stderr, stdout]).toEqual(['', '1,4,4,6,6,4,4,6,6,2,2\n']);
    expect(await onUcx(there)).toEqual(Array(2).fill(expect.stringContaining("external: ['@tutti/*']")));
  });

  testWith(...UCX)('runs ucx once Tutti is external', async () => {
    expect(await onUcx(await deploy(true))).toEqual(['ucx\n', 'ucx\n']);
  });
});
