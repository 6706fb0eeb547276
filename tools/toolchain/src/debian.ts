/** Programs that conda-forge lacks, unpacked from the system's own Debian packages. This needs no root and installs nothing. */
import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { machine } from 'node:os';
import { basename, join } from 'node:path';
import { CACHE, fillOnce } from './cache.js';
import { onPath, run, writeWrapper } from './programs.js';

/** Unpacks the packages into `prefix`, with those of their dependencies that the system lacks. */
export function unpack(packages: readonly string[], prefix: string): void {
  if (onPath('apt-get') === undefined) throw new Error('It can be fetched only where there is apt-get.');
  console.error(`Unpacking Debian's ${packages.join(' ')} into ${prefix}`);
  const [lists, archives] = [join(prefix, 'apt/lists'), join(prefix, 'apt/archives')];
  for (const folder of [lists, archives]) mkdirSync(join(folder, 'partial'), { recursive: true });
  const options = [`Dir::State::lists=${lists}`, `Dir::Cache=${join(prefix, 'apt')}`, 'Debug::NoLocking=1'];
  const apt = (...args: string[]): void => run('apt-get', '-qq', ...options.flatMap((one) => ['-o', one]), ...args);
  apt('update');
  apt('install', '--download-only', '--reinstall', '--no-install-recommends', ...packages);
  for (const file of readdirSync(archives))
    if (file.endsWith('.deb')) run('dpkg-deb', '-x', join(archives, file), prefix);
  rmSync(join(prefix, 'apt'), { recursive: true });
}

/** Returns the value of LD_LIBRARY_PATH for the programs that have been unpacked into `prefix`. */
export function libraryPathOf(prefix: string): string {
  const system = `lib/${machine()}-linux-gnu`;
  return [system, `usr/${system}`, `usr/${system}/pulseaudio`].map((folder) => join(prefix, folder)).join(':');
}

/** Returns a folder with a script for each of the package's `programs`, which runs the program with its own libraries. */
export function fromDebian(name: string, programs: readonly string[]): string {
  const prefix = join(CACHE, `debian-${name}`);
  const scripts = join(prefix, 'scripts');
  fillOnce(prefix, () => {
    unpack([name], prefix);
    const files = readdirSync(prefix, { recursive: true, encoding: 'utf8' }).sort();
    for (const program of programs) {
      // Newer releases have all of /bin under /usr.
      const file = files.find((one) => one === program || one === `usr/${program}`);
      if (file === undefined) throw new Error(`This system's ${name} package has no ${program}.`);
      writeWrapper(join(scripts, basename(program)), join(prefix, file), { LD_LIBRARY_PATH: libraryPathOf(prefix) });
    }
  });
  return scripts;
}
