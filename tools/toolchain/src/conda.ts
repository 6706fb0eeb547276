/** Tools from conda-forge. */
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { CACHE, fillOnce } from './cache.js';
import { PINS, type Packages, type Pin } from './pins.js';
import { onPath, run } from './programs.js';

export interface Tool {
  /** The tool's main program. */
  readonly program: string;
  /** The environment to run it in. Only this environment has the tool's folder on PATH, since some tools bring their own Node. */
  readonly env: NodeJS.ProcessEnv;
}

/** Returns the folder in which `install` puts these packages. */
export function prefixOf({ packages, platform, alone }: Packages): string {
  const parts = [packages.join('+').replaceAll(/[=*]/g, '-'), platform, alone && 'alone'];
  return join(CACHE, parts.filter(Boolean).join('-'));
}

/** Installs conda-forge packages on first use, and returns their prefix. */
export function install(name: string, pin: Packages): string {
  const [prefix, installer] = [prefixOf(pin), onPath('micromamba', 'mamba', 'conda')];
  if (installer === undefined && !existsSync(join(prefix, '.complete')))
    throw new Error(
      `${name} was not found. Install micromamba, mamba or conda, which can fetch it, or ${pin.otherwise}.`,
    );
  return fillOnce(prefix, () => {
    console.error(`Installing ${pin.packages.join(' ')} from conda-forge into ${prefix}`);
    const args = ['create', '-q', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...pin.packages];
    if (pin.alone) args.push('--no-deps');
    if (pin.platform !== undefined) args.push('--platform', pin.platform);
    try {
      run(installer!, ...args);
    } catch (cause) {
      throw new Error(`${name} could not be fetched from conda-forge; ${pin.otherwise}.\n${(cause as Error).message}`);
    }
  });
}

function fromSystem(pin: Pin): string | undefined {
  const program = onPath(pin.program);
  if (program === undefined) return undefined;
  const { stdout, stderr } = spawnSync(program, ['--version'], { encoding: 'utf8' });
  return pin.version.test(`${stdout}${stderr}`) ? program : undefined;
}

/** Returns the system's copy of a tool if its version fits, and otherwise the pinned one, installing it on first use. */
export function provide(name: keyof typeof PINS): Tool {
  const program = fromSystem(PINS[name]) ?? join(install(name, PINS[name]), 'bin', PINS[name].program);
  return { program, env: { ...process.env, PATH: `${dirname(program)}${delimiter}${process.env.PATH ?? ''}` } };
}
