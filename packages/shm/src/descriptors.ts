/**
 * Hands a descriptor to another process through /proc. Linux lets only the same user open it there, and nothing is left
 * in any file system when the processes have gone.
 */
import { fstatSync, readlinkSync, statSync, type BigIntStats } from 'node:fs';
import { checked, type Addon } from './addon.js';

/** Where a descriptor is, and which file it must be. */
export interface Offer {
  readonly path: string;
  readonly file: string;
}

const nameOf = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`;

export function offer(descriptor: number): Offer {
  const file = nameOf(fstatSync(descriptor, { bigint: true }));
  // In a pid namespace, `process.pid` need not be the id that /proc knows.
  return { path: `/proc/${readlinkSync('/proc/self')}/fd/${descriptor}`, file };
}

/** Under another /proc, the path may lead to a stranger's file, which must not even be opened. */
export function accept(addon: Addon, { path, file }: Offer, writes: boolean): number {
  const unseen = `these processes cannot open each other's descriptors in /proc`;
  let found: BigIntStats;
  try {
    found = statSync(path, { bigint: true });
  } catch (cause) {
    throw new Error(`${unseen} (${(cause as NodeJS.ErrnoException).code})`, { cause });
  }
  if (nameOf(found) !== file) throw new Error(unseen);
  return checked(`opening ${path}`, addon.open(path, writes));
}
