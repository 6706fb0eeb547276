// Users' projects, outside the checkout, and the tarballs that they install.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll } from 'vitest';
import { start } from '../../conformance/harness/processes.js';
import { ROOT } from '../dist/packages.js';

const scratch = mkdtempSync(join(tmpdir(), 'tutti-packaging-'));
afterAll(() => rmSync(scratch, { recursive: true, force: true }), 60_000);

/** Without what `npm test` and Vitest add, which would lead back to the checkout. The registry's settings stay. */
export const USER_ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(NODE_(PATH|ENV)|INIT_CWD|VITEST|npm_(package|lifecycle|config_(local_)?prefix))/.test(name),
    ),
  ),
  PATH: process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

export const QUICKLY = ['--prefer-offline', '--no-audit', '--no-fund'];
export const binOf = (name, folder = ROOT) => join(folder, 'node_modules/.bin', name);

/** Resolves to what the command printed, and rejects with all of it if the command fails. */
export async function run(cwd, [program, ...args], env = {}) {
  const certificates = /npm$/.test(program) && { NODE_EXTRA_CA_CERTS: process.env.TUTTI_TEST_CA_CERTS };
  const options = { cwd, env: { ...USER_ENV, ...certificates, ...env }, timeout: 280_000, maxBuffer: 2 ** 26 };
  try {
    return (await promisify(execFile)(program, args, options)).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error });
  }
}

/** Resolves to each package's tarball and the paths in it, by its name without the scope. */
export async function pack(names) {
  const workspaces = names.map((name) => `--workspace=packages/${name}`);
  const command = ['npm', 'pack', '--json', '--pack-destination', scratch, ...workspaces];
  return Object.fromEntries(
    JSON.parse(await run(ROOT, command)).map(({ name, filename, files }) => [
      name.split('/')[1],
      { tarball: join(scratch, filename), files: files.map(({ path }) => path) },
    ]),
  );
}

const JOB = `import { init } from '@tutti/core';
const comm = await init();
const data = await comm.allReduce(comm.alloc('f32', 100_000).fill(comm.rank + 1));
const ranks = await comm.allGatherObject(comm.rank);
if (comm.rank === 0) console.log(comm.backend, data.at(-1), ranks.join('+'));
await comm.close();
`;
/** What `job.mjs` prints on two ranks. */
export const printedOn = (backend) => `${backend} 3 0+1\n`;

export function newProject(name, manifest = {}) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, private: true, type: 'module', ...manifest }));
  writeFileSync(join(folder, 'job.mjs'), JOB);
  return folder;
}

/** A project that has these packages from their tarballs, and a way to write its files and start commands in it. */
export async function installedProject(name, packages, others = [], manifest = {}) {
  const [folder, packed] = [newProject(name, manifest), await pack(packages)];
  const tarballs = packages.map((one) => packed[one].tarball);
  await run(folder, ['npm', 'install', '--ignore-scripts', ...QUICKLY, ...tarballs, ...others]);
  return projectAt(folder);
}

export function projectAt(folder) {
  const within = (command, env) => start(command, env, { cwd: folder, inherited: USER_ENV });
  return {
    folder,
    write(files) {
      for (const [name, text] of Object.entries(files)) {
        mkdirSync(dirname(join(folder, name)), { recursive: true });
        writeFileSync(join(folder, name), text);
      }
    },
    start: within,
    node: (args, env) => within([process.execPath, ...args], env),
    /** A shell's command line. */
    shell: (line, env) =>
      within(['sh', '-c', line], { PATH: `${join(folder, 'node_modules/.bin')}:${USER_ENV.PATH}`, ...env }),
  };
}
