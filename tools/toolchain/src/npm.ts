/** Tools from npm that are not dependencies of the workspace. */
import { join } from 'node:path';
import { CACHE, fillOnce } from './cache.js';
import { run } from './programs.js';

/** Installs a package on first use, and returns the `node_modules` that holds it. */
function install(name: string, version: string, flags: string[], check?: (modules: string) => void): string {
  const prefix = join(CACHE, `npm-${name}-${version}`);
  const modules = join(prefix, 'node_modules');
  fillOnce(prefix, () => {
    console.error(`Installing ${name} ${version} from npm into ${prefix}`);
    run('npm', 'install', '--prefix', prefix, '--no-audit', '--no-fund', ...flags, `${name}@${version}`);
    check?.(modules);
  });
  return modules;
}

/** Returns the program that a package of the same name provides. */
export function programFromNpm(name: string, version: string): string {
  const check = (modules: string): void => run(join(modules, '.bin', name), '--version');
  return join(install(name, version, ['--ignore-scripts=false'], check), '.bin', name);
}

/** Returns a package's folder. No install script is run. */
export function libraryFromNpm(name: string, version: string): string {
  return join(install(name, version, ['--ignore-scripts']), name);
}

/** Returns the folder of a package that is made for another platform, which npm installs only when it is forced to. */
export function foreignFromNpm(name: string, version: string): string {
  return join(install(name, version, ['--ignore-scripts', '--force']), name);
}
