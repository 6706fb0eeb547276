// Users' projects, outside the checkout, which have the packages from their tarballs.
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inject } from 'vitest';
import { ucxVersion } from '../../conformance/harness/needs.js';
import { start } from '../../conformance/harness/processes.js';
import { ROOT } from '../dist/packages.js';
import { binOf, run, USER_ENV } from './commands.js';

/** `installed` is a project with every package. `bare` has a PATH with only Node and npm, and so no compiler. */
export const { scratch, packed, installed, bare } = inject('packaging');
export const BASIC = ['core', 'wasm-cpu', 'cli'];
export const PROCESSES = ['--mode', 'processes'];

const JOB = `import { init } from '@tutti/core';
const comm = await init();
const data = await comm.allReduce(comm.alloc('f32', 100_000).fill(comm.rank + 1));
const ranks = await comm.allGatherObject(comm.rank);
if (comm.rank === 0) console.log(comm.backend, data.at(-1), ranks.join('+'));
await comm.close();
`;
/** What `job.mjs` prints on two ranks. */
export const printedOn = (backend) => `${backend} 3 0+1\n`;

export const runJob = (folder, flags = [], env = bare) =>
  run(folder, [binOf('tutti', folder), 'run', '-n', '2', ...flags, 'job.mjs'], env);

export const withUcx = (env = {}) => ({
  ...env,
  ...ucxVersion('ucx'),
  UCX_NET_DEVICES: 'lo',
  // On a machine with a GPU, `auto` would take that.
  CUDA_VISIBLE_DEVICES: '',
});

export function newProject(name, manifest = {}) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, private: true, type: 'module', ...manifest }));
  writeFileSync(join(folder, 'job.mjs'), JOB);
  return folder;
}

/**
 * A project that has only these of Tutti's packages, as npm installed them. They are copied, since Node would follow a link
 * and find the others beside them. `tools` are linked from the checkout.
 */
export function installedProject(name, packages, tools = [], manifest = {}) {
  const folder = newProject(name, manifest);
  const [from, to] = [join(installed, 'node_modules'), join(folder, 'node_modules')];
  for (const one of ['.bin', ...packages.map((one) => `@tutti/${one}`)])
    cpSync(join(from, one), join(to, one), { recursive: true, verbatimSymlinks: true });
  for (const one of readdirSync(from)) if (!/^(\.|@tutti$)/.test(one)) symlinkSync(join(from, one), join(to, one));
  for (const tool of tools) {
    symlinkSync(join(ROOT, 'node_modules', tool), join(to, tool));
    symlinkSync(binOf(tool), binOf(tool, folder));
  }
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
