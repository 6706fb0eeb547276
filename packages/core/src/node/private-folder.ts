/** The folder in which a user's processes on one host leave files for each other. */
import { lstatSync, mkdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TuttiError } from '../errors.js';

/** The variable that names the folder for temporary files. */
export const TEMP_VARIABLE = process.platform === 'win32' ? 'TEMP' : 'TMPDIR';

export function isOurs(uid: number): boolean {
  return uid === (process.getuid?.() ?? uid);
}

/**
 * Makes the folder if need be, and checks that no other user can enter it. Others can see a folder's size and when it
 * changed, but not those of one `inside` it.
 */
export function privateFolder(parent = tmpdir(), inside = ''): string {
  const folder = join(parent, `tutti-${process.getuid?.() ?? 'user'}`);
  mkdirSync(folder, { mode: 0o700, recursive: true });
  const stats = lstatSync(folder);
  if (!stats.isDirectory() || !isOurs(stats.uid) || (process.platform !== 'win32' && (stats.mode & 0o077) !== 0)) {
    const remedy = parent === tmpdir() ? `Remove it, or set ${TEMP_VARIABLE}.` : 'Remove it.';
    throw new TuttiError('ERR_RENDEZVOUS', `${folder} must be a folder that only this user can enter. ${remedy}`);
  }
  mkdirSync(join(folder, inside), { mode: 0o700, recursive: true });
  return join(folder, inside);
}
