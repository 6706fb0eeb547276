import { join } from 'node:path';
import { CACHE, fillOnce } from './cache.js';
import { run } from './programs.js';

/** Returns the program that a package of the same name provides. */
export function fromNpm(name: string, version: string): string {
  const prefix = join(CACHE, `npm-${name}-${version}`);
  const program = join(prefix, 'node_modules/.bin', name);
  fillOnce(prefix, () => {
    console.error(`Installing ${name} ${version} from npm into ${prefix}`);
    run(
      'npm',
      'install',
      '--prefix',
      prefix,
      '--no-audit',
      '--no-fund',
      '--ignore-scripts=false',
      `${name}@${version}`,
    );
    run(program, '--version');
  });
  return program;
}

/** Returns a package's folder. No install script is run. */
export function libraryFromNpm(name: string, version: string): string {
  const prefix = join(CACHE, `npm-${name}-${version}`);
  fillOnce(prefix, () => {
    console.error(`Installing ${name} ${version} from npm into ${prefix}`);
    run('npm', 'install', '--prefix', prefix, '--no-audit', '--no-fund', '--ignore-scripts', `${name}@${version}`);
  });
  return join(prefix, 'node_modules', name);
}
