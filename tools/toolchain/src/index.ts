import { spawnSync } from 'node:child_process';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { withLock } from './lock.js';
import { PINS, type Packages, type Pin } from './pins.js';

export { compileAddon } from './addon.js';
export * from './nvidia.js';
export { LIBRARIES, PINS } from './pins.js';

export interface Tool {
  /** The tool's main program. */
  readonly program: string;
  /** The environment to run it in. Its folder is on PATH here alone, since some tools bring their own Node. */
  readonly env: NodeJS.ProcessEnv;
}

const CACHE =
  process.env.TUTTI_TOOLS_DIR ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'tutti-tools');

function onPath(program: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter);
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

function fromSystem(pin: Pin): string | undefined {
  const program = onPath(pin.program);
  if (program === undefined) return undefined;
  const { stdout, stderr } = spawnSync(program, ['--version'], { encoding: 'utf8' });
  return pin.version.test(`${stdout}${stderr}`) ? program : undefined;
}

/** Installs conda-forge packages on first use, and returns their prefix. */
export function install(name: string, pin: Packages): string {
  const prefix = join(CACHE, pin.packages.join('+').replaceAll(/[=*]/g, '-') + (pin.alone ? '-alone' : ''));
  const complete = join(prefix, '.complete');
  if (existsSync(complete)) return prefix;
  // Checks and test files run side by side, and may want the same tool.
  withLock(`${prefix}.lock`, () => {
    if (existsSync(complete)) return;
    const advice = `Install micromamba, mamba or conda so that it can be fetched from conda-forge, or ${pin.otherwise}.`;
    const installer = onPath('micromamba') ?? onPath('mamba') ?? onPath('conda');
    if (installer === undefined) throw new Error(`${name} is needed and was not found. ${advice}`);
    console.error(`Installing ${pin.packages.join(' ')} from conda-forge into ${prefix}`);
    rmSync(prefix, { recursive: true, force: true });
    const args = ['create', '-q', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...pin.packages];
    if (pin.alone) args.push('--no-deps');
    const { status, stdout, stderr } = spawnSync(installer, args, { encoding: 'utf8' });
    if (status !== 0) throw new Error(`${installer} could not install ${name}; ${pin.otherwise}.\n${stdout}${stderr}`);
    writeFileSync(complete, '');
  });
  return prefix;
}

/** Returns the system's copy of a tool if its version fits, and otherwise the pinned one, installing it on first use. */
export function provide(name: keyof typeof PINS): Tool {
  const program = fromSystem(PINS[name]) ?? join(install(name, PINS[name]), 'bin', PINS[name].program);
  return { program, env: { ...process.env, PATH: `${dirname(program)}${delimiter}${process.env.PATH ?? ''}` } };
}
