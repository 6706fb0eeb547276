import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { need } from '@tutti/toolchain';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { buildSite, openPage, startChromium } from '../../conformance/browser/harness.js';
import { requires, UCX, ucxVersion } from '../../conformance/harness/needs.js';
import { start, TUTTI } from '../../conformance/harness/processes.js';
import { PAGES, ROOT, samplesOf } from '../pages.js';
import { typeCheck, withoutTypes } from '../type-check.js';

/** Within the checkout, so that the samples' imports resolve. */
const FOLDER = join(ROOT, 'tools/docs/build');
const ON_GPU = process.env.TUTTI_TEST_GPU === '1';

const SAMPLES = PAGES.flatMap((page) => samplesOf(page)).map((sample) => {
  const { page, line, file, kind, language } = sample;
  const stem = join(FOLDER, page.replaceAll('/', '-'), `line-${line}`);
  const path = file === undefined ? `${stem}.mjs` : join(dirname(stem), file);
  const isTyped = language === 'ts' || kind === 'types' || kind === 'gpu';
  const typed = file?.endsWith('.ts') ? path : isTyped ? `${stem}.mts` : undefined;
  const options = kind === 'gpu' ? { ranks: 1, backend: 'cuda' } : { ranks: 2, backend: 'wasm-cpu' };
  for (const name of ['ranks', 'mode', 'backend']) options[name] = sample[name] ?? options[name];
  const runs = kind === 'gpu' ? (ON_GPU ? (/\binit\(/.test(sample.code) ? 'program' : 'rank') : 'types') : kind;
  return { ...sample, name: `${page}:${line}`, path, typed, options, runs };
});

let typeErrors;
beforeAll(() => {
  rmSync(FOLDER, { recursive: true, force: true });
  for (const { path, typed, code, language } of SAMPLES) {
    mkdirSync(dirname(path), { recursive: true });
    if (typed !== path) writeFileSync(path, language === 'ts' ? withoutTypes(code) : code);
    if (typed) writeFileSync(typed, code);
  }
  typeErrors = typeCheck(
    FOLDER,
    SAMPLES.flatMap(({ typed }) => typed ?? []),
  );
}, 60_000);

const usesUcx = ({ code, options }) => /\bucx\b/.test(code + options.backend);

/** Puts the toolchain's copy of a package where a sample finds it. */
function provide(name, { path }) {
  requires(name);
  const link = join(dirname(path), 'node_modules', name);
  mkdirSync(dirname(link), { recursive: true });
  rmSync(link, { force: true });
  symlinkSync(need(name), link);
}

/** Runs Node in the sample's folder, and resolves to what it printed. */
async function node(args, { path }) {
  const env = { UCX_NET_DEVICES: 'lo', NCCL_SOCKET_IFNAME: 'lo', ORT_DISABLE_TELEMETRY: '1' };
  env.TUTTI_UCX_LIBRARY = process.env.TUTTI_UCX_LIBRARY ?? ucxVersion('ucx').TUTTI_UCX_LIBRARY;
  const command = ['sh', '-c', 'cd "$0" && exec "$@"', dirname(path), process.execPath, ...args];
  const { status, stdout, stderr } = await start(command, env).done;
  expect(status, stderr).toBe(0);
  return stdout;
}

const batches = new Map();

const RUNNERS = {
  /** All those with the same options share a job. */
  async rank(sample) {
    const keyOf = ({ options }) => JSON.stringify(options);
    const urlOf = ({ path }) => pathToFileURL(path).href;
    if (!batches.has(keyOf(sample))) {
      const data = SAMPLES.filter((other) => other.runs === 'rank' && keyOf(other) === keyOf(sample)).map(urlOf);
      const args = [join(ROOT, 'tools/docs/batch.js'), JSON.stringify({ ...sample.options, data })];
      batches.set(keyOf(sample), node(args, sample));
    }
    const errors = JSON.parse((await batches.get(keyOf(sample))).trim().split('\n').at(-1));
    expect(errors[urlOf(sample)]).toBeUndefined();
  },

  program(sample) {
    const { ranks, mode, backend } = sample.options;
    return node(
      [TUTTI, 'run', '-n', ranks, ...(mode ? ['--mode', mode] : []), '--backend', backend, sample.path],
      sample,
    );
  },

  script: (sample) => node([sample.path], sample),

  async browser({ path, line, code }) {
    const root = dirname(path);
    writeFileSync(path, `${code}\n;globalThis.sampleEnded = true;`);
    writeFileSync(join(root, 'index.html'), `<script type="module" src="./line-${line}.mjs"></script>`);
    const [browser, site] = await Promise.all([startChromium(), buildSite(root)]);
    onTestFinished(async () => void (await Promise.all([browser.close(), site.close()])));
    const page = await openPage(browser, await site.serve(true));
    const ended = async () => page.errors.length > 0 || page.evaluate('globalThis.sampleEnded');
    await expect.poll(ended, { timeout: 30_000 }).toBe(true);
    expect(page.errors).toEqual([]);
  },

  file(sample) {
    const users = SAMPLES.filter((other) => other.page === sample.page && other !== sample);
    expect(
      users.some(({ code }) => code.includes(sample.file)),
      `a sample names ${sample.file}`,
    ).toBe(true);
  },

  types: () => undefined,
};

test.each(SAMPLES.map((sample) => [sample.name, sample]))('%s', async (_, sample) => {
  if (sample.typed) expect(typeErrors(sample.typed)).toEqual([]);
  if (sample.runs === 'browser') requires('chromium');
  else if (sample.runs !== 'types' && usesUcx(sample)) requires(...UCX);
  if (sample.code.includes("from 'onnxruntime-node'")) provide('onnxruntime-node', sample);
  await RUNNERS[sample.runs](sample);
});
