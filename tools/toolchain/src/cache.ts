/** The folder that fetched tools are kept in. */
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { withLock } from './lock.js';

export const CACHE =
  process.env.TUTTI_TOOLS_DIR ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'tutti-tools');

/** A fetch that has failed is not tried again for this long, or every test file would wait for the same dead network. */
const RETRY_AFTER_MS = 3_600_000;
const FAILED = '.failed';

/** Calls `fill` to make `folder`, unless an earlier call has completed it. Returns the folder. */
export function fillOnce(folder: string, fill: () => void): string {
  const [complete, failed] = [join(folder, '.complete'), folder + FAILED];
  if (existsSync(complete)) return folder;
  // Checks and test files run side by side, and may want the same tool.
  withLock(`${folder}.lockfile`, () => {
    if (existsSync(complete)) return;
    if (Date.now() - (statSync(failed, { throwIfNoEntry: false })?.mtimeMs ?? 0) < RETRY_AFTER_MS)
      throw new Error(readFileSync(failed, 'utf8'));
    rmSync(folder, { recursive: true, force: true });
    try {
      fill();
    } catch (error) {
      writeFileSync(failed, `${(error as Error).message}\nTo try again, run npm test or remove ${failed}.`);
      throw error;
    }
    writeFileSync(complete, '');
  });
  return folder;
}

export function forgetFailures(): void {
  if (existsSync(CACHE)) for (const name of readdirSync(CACHE)) if (name.endsWith(FAILED)) rmSync(join(CACHE, name));
}
