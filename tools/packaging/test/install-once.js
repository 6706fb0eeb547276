// Vitest's global set-up for these tests. It packs every package, and installs the tarballs with no scripts and no compiler.
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../dist/packages.js';
import { QUICKLY, run } from './commands.js';

/** Resolves to each package's tarball and the paths in it, by its name without the scope. */
async function pack(folder) {
  const listing = await run(ROOT, ['npm', 'pack', '--json', '--pack-destination', folder, '--workspace=packages']);
  return Object.fromEntries(
    JSON.parse(listing).map(({ name, filename, files }) => [
      name.split('/')[1],
      { tarball: join(folder, filename), files: files.map(({ path }) => path) },
    ]),
  );
}

export default async function setup(project) {
  const scratch = mkdtempSync(join(tmpdir(), 'tutti-packaging-'));
  const [PATH, installed] = [join(scratch, 'bin'), join(scratch, 'installed')];
  for (const folder of [PATH, installed]) mkdirSync(folder);
  symlinkSync(process.execPath, join(PATH, 'node'));
  symlinkSync((await run(ROOT, ['sh', '-c', 'command -v npm'])).trim(), join(PATH, 'npm'));

  const packed = await pack(scratch);
  const tarballs = Object.values(packed).map(({ tarball }) => tarball);
  writeFileSync(join(installed, 'package.json'), '{}');
  await run(installed, ['npm', 'install', '--ignore-scripts', ...QUICKLY, ...tarballs], { PATH });
  project.provide('packaging', { scratch, packed, installed, bare: { PATH } });
  return () => rm(scratch, { recursive: true, force: true });
}
