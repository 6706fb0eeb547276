/**
 * `changeset version`, but a minor change of 0.1.0 gives 0.2.0. Changesets would give 1.0.0, as the new version leaves
 * the packages' peer ranges. So those are opened while it runs, and then closed on the new version.
 */
import { execSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGES, ROOT } from './packages.js';

interface Manifest {
  readonly version: string;
  readonly peerDependencies?: Record<string, string>;
}

const read = (path: string): Manifest => JSON.parse(readFileSync(path, 'utf8')) as Manifest;
const before = new Map(PACKAGES.map(({ folder }) => join(folder, 'package.json')).map((path) => [path, read(path)]));

function setPeerRanges(rangeOf: (old: string, version: string) => string): void {
  for (const [path, { peerDependencies = {} }] of before) {
    const manifest = read(path);
    for (const [name, old] of Object.entries(peerDependencies)) {
      if (name.startsWith('@tutti/')) manifest.peerDependencies![name] = rangeOf(old, manifest.version);
    }
    writeFileSync(path, `${JSON.stringify(manifest, undefined, 2)}\n`);
  }
}

setPeerRanges(() => '*');
try {
  execSync('changeset version', { cwd: ROOT, stdio: 'inherit' });
} finally {
  setPeerRanges((old, version) => (old.startsWith('^') ? `^${version}` : version));
}

// Core's changelog covers every package, so the others would hold only version numbers. An entry has its own headings,
// which replace those that Changesets adds.
for (const { name, folder } of PACKAGES) {
  const path = join(folder, 'CHANGELOG.md');
  if (name === 'core') writeFileSync(path, readFileSync(path, 'utf8').replace(/^### \w+ Changes\n\n/gm, ''));
  else rmSync(path, { force: true });
}
