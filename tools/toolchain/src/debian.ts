/** Programs that conda-forge lacks, unpacked from the system's own Debian packages. It needs no root and installs nothing. */
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { basename, join } from 'node:path';
import { CACHE, fillOnce } from './cache.js';
import { onPath, run } from './programs.js';

const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** Fetches the package, and those of its dependencies that the system lacks. */
function unpack(name: string, prefix: string): void {
  const [lists, archives] = [join(prefix, 'apt/lists'), join(prefix, 'apt/archives')];
  for (const folder of [lists, archives]) mkdirSync(join(folder, 'partial'), { recursive: true });
  const options = [`Dir::State::lists=${lists}`, `Dir::Cache=${join(prefix, 'apt')}`, 'Debug::NoLocking=1'];
  const apt = (...args: string[]): void => run('apt-get', '-qq', ...options.flatMap((one) => ['-o', one]), ...args);
  apt('update');
  apt('install', '--download-only', '--reinstall', '--no-install-recommends', name);
  for (const file of readdirSync(archives))
    if (file.endsWith('.deb')) run('dpkg-deb', '-x', join(archives, file), prefix);
  rmSync(join(prefix, 'apt'), { recursive: true });
}

/** Returns a folder with a script for each of the package's `programs`, which runs it with its own libraries. */
export function fromDebian(name: string, programs: readonly string[]): string {
  if (onPath('apt-get') === undefined) throw new Error('It can be fetched only where there is apt-get.');
  const prefix = join(CACHE, `debian-${name}`);
  const scripts = join(prefix, 'scripts');
  fillOnce(prefix, () => {
    console.error(`Unpacking Debian's ${name} into ${prefix}`);
    unpack(name, prefix);
    const system = `lib/${machine()}-linux-gnu`;
    const libraries = [system, `usr/${system}`, `usr/${system}/pulseaudio`].map((folder) => join(prefix, folder));
    const files = readdirSync(prefix, { recursive: true, encoding: 'utf8' }).sort();
    mkdirSync(scripts);
    for (const program of programs) {
      // Newer releases have all of /bin under /usr.
      const file = files.find((one) => one === program || one === `usr/${program}`);
      if (file === undefined) throw new Error(`This system's ${name} package has no ${program}.`);
      const text = `#!/bin/sh\nLD_LIBRARY_PATH=${quoted(libraries.join(':'))} exec ${quoted(join(prefix, file))} "$@"\n`;
      writeFileSync(join(scripts, basename(program)), text, { mode: 0o755 });
    }
  });
  return scripts;
}
