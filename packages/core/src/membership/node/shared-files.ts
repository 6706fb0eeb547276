/** Small files that one process writes while others read them. */
import { randomUUID } from 'node:crypto';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';

/** The errors with which Windows refuses a file that another process is reading or replacing just then. */
const IN_USE = process.platform === 'win32' ? ['EPERM', 'EBUSY'] : [];
const MOST_RENAMES = 200;

export function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (['ENOENT', 'ESTALE', ...IN_USE].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

/** Writes a file by renaming a draft, so that nobody reads half of it. */
export function publish(path: string, text: string): void {
  const draft = `${path}.${randomUUID()}`;
  writeFileSync(draft, text, { mode: 0o600, flag: 'wx' });
  for (let tries = 1; ; tries++) {
    try {
      return renameSync(draft, path);
    } catch (error) {
      if (tries === MOST_RENAMES || !IN_USE.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
    }
  }
}
