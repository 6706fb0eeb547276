/**
 * Builds the addon of the package in the current folder, into its `prebuilds`. `--with NAME` also links a pinned library
 * into its `build`. If either step fails, it prints why and the build goes on without that backend, except under CI.
 */
import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { compileAddon } from './addon.js';
import { install } from './conda.js';
import { LIBRARIES } from './pins.js';
// The package's `prepack` script does this too, but npm may have been told to run no scripts.
import './link-bundled.js';

const { values } = parseArgs({ options: { with: { type: 'string' } } });

function attempt(what: string, step: () => void): void {
  try {
    step();
  } catch (error) {
    console.error(
      `${process.env.npm_package_name ?? 'This package'} is left without ${what}: ${(error as Error).message}`,
    );
    if (process.env.CI) process.exitCode = 1;
  }
}

attempt('its addon', () => compileAddon('.', 'build', join('prebuilds', `${process.platform}-${process.arch}`)));
const name = values.with as keyof typeof LIBRARIES | undefined;
if (name !== undefined && process.platform === 'linux') {
  attempt(`the pinned ${name}`, () => {
    const prefix = install(name, LIBRARIES[name]);
    mkdirSync('build', { recursive: true });
    rmSync(join('build', name), { force: true });
    symlinkSync(prefix, join('build', name));
  });
}
