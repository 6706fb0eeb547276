import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, renameSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { join, resolve } from 'node:path';
import { need } from './needs.js';

/** Compiles a package's addon with cmake-js, in `build`, and puts it in `destination` as addon.node. */
export function compileAddon(folder: string, build: string, destination: string, flags: readonly string[] = []): void {
  need('compiler');
  const cmakeJs = createRequire(import.meta.url).resolve('cmake-js/bin/cmake-js');
  const args = [cmakeJs, 'compile', '--out', resolve(build), '--parallel', String(availableParallelism()), ...flags];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: folder, encoding: 'utf8' });
  if (status !== 0)
    throw new Error(`it needs CMake 3.15 and a C++17 compiler, and cmake-js failed.\n${stdout}${stderr}`);
  mkdirSync(destination, { recursive: true });
  // A running process may have the old file mapped, so the file is replaced by a rename and not written over.
  copyFileSync(join(build, 'Release/addon.node'), join(destination, 'addon.new'));
  renameSync(join(destination, 'addon.new'), join(destination, 'addon.node'));
}
