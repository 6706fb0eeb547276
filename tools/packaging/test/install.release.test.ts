// The other ways to install the packages, and other versions of Node.
import { cpSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { need } from '@tutti/toolchain';
import { describe, expect, test } from 'vitest';
import { testWith, UCX } from '../../conformance/harness/needs.js';
import { ROOT } from '../dist/packages.js';
import { binOf, QUICKLY, run } from './commands.js';
import {
  bare,
  BASIC,
  installedProject,
  newProject,
  packed,
  printedOn,
  PROCESSES,
  projectAt,
  runJob,
  withUcx,
} from './projects.js';
import { checkPrograms, FILES, MODES } from './typescript-jobs.js';

const tarballs = (names) => names.map((name) => packed[name].tarball);

describe.each([22, 24, 26])('Node %i', (version) => {
  const test = testWith(`node ${version}`);
  const project = installedProject(`node-${version}`, BASIC, [], { type: 'commonjs' });
  project.write(FILES);

  test('runs a job', async () => {
    const env = { PATH: dirname(need(`node ${version}`)) };
    expect(await run(project.folder, ['node', '--version'], env)).toMatch(`v${version}.`);
    for (const flags of [[], PROCESSES]) expect(await runJob(project.folder, flags, env)).toBe(printedOn('wasm-cpu'));
  });

  test.each(MODES)('runs TypeScript on %s', (mode) => checkPrograms(project, need(`node ${version}`), mode));
});

test('core, wasm-cpu and cli install without the other packages', async () => {
  const folder = newProject('three');
  await run(folder, ['npm', 'install', '--ignore-scripts', ...QUICKLY, ...tarballs(BASIC)], bare);
  expect(await runJob(folder)).toBe(printedOn('wasm-cpu'));
});

testWith(...UCX)("the packages run under pnpm's strict layout", async () => {
  const overrides = Object.fromEntries(
    ['wasm-cpu', 'shm'].map((name) => [`@tutti/${name}`, `file:${packed[name].tarball}`]),
  );
  const folder = newProject('pnpm', { type: 'commonjs', pnpm: { overrides } });
  const strict = ['--config.hoist=false', '--config.strict-peer-dependencies=true', '--config.update-notifier=false'];
  await run(folder, [binOf('pnpm'), 'add', '--prefer-offline', ...strict, ...tarballs([...BASIC, 'shm', 'ucx'])]);
  expect(existsSync(join(folder, 'node_modules/commander'))).toBe(false);
  expect(await runJob(folder, [], withUcx())).toBe(printedOn('wasm-cpu'));
  expect(await runJob(folder, PROCESSES, withUcx())).toBe(printedOn('ucx'));
  projectAt(folder).write(FILES);
  await checkPrograms(projectAt(folder), process.execPath, 'threads');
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
