/** The arguments that saving, loading and `checkpointAt` share. */
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkInteger, checkTimeout, invalid, show } from '@tutti/core/checkpointing';

/** The option of every call that uses the disk. */
export interface DiskOptions {
  /**
   * How long the disk may take over one read, write or flush before the call gives up, by default five minutes. A slow
   * disk never counts against `timeoutMs`.
   */
  diskTimeoutMs?: number;
}

export const DISK_OPTIONS = ['diskTimeoutMs', 'signal', 'timeoutMs'];

export const diskTimeoutOf = (where: string, given: unknown = 300_000): number =>
  checkTimeout(where, 'diskTimeoutMs', given);

export const keepOf = (where: string, given: unknown = 2): number =>
  given === Infinity ? given : checkInteger(where, 'keep', given, 1, Number.MAX_SAFE_INTEGER);

/** The path is made absolute at once, since the working folder may change while a call is pending. */
export function folderOf(where: string, given: unknown): string {
  if (given instanceof URL && given.protocol === 'file:') return resolve(fileURLToPath(given));
  // As a path, 's3://bucket' would quietly name a local folder.
  if (typeof given === 'string' && given.trim() !== '' && !/^\w{2,}:\/\/|\0/.test(given)) return resolve(given);
  throw invalid(`${where}: \`folder\` must be a path, or a URL object for a file, but is ${show(given)}.`);
}
