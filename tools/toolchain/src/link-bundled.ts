/**
 * Links the `bundleDependencies` of the package in the current folder into its own `node_modules`. `npm pack` looks for
 * them only there, while `npm install` links workspaces only at the root, and removes these links again.
 */
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, relative, resolve } from 'node:path';

const manifest = resolve('package.json');
const { bundleDependencies = [] } = JSON.parse(readFileSync(manifest, 'utf8')) as { bundleDependencies?: string[] };

for (const name of bundleDependencies) {
  const link = resolve('node_modules', name);
  const target = dirname(createRequire(manifest).resolve(`${name}/package.json`));
  mkdirSync(dirname(link), { recursive: true });
  try {
    symlinkSync(relative(dirname(link), target), link, 'junction');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
}
