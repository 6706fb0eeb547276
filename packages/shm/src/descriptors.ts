/**
 * Hands a descriptor to another process through /proc. Linux lets only the same user open it there, and nothing is left
 * in any file system when the processes have gone.
 */
import { fstatSync, readlinkSync, statSync, type BigIntStats } from 'node:fs';
import { checked, type Addon } from './addon.js';

/** Where another process can open a descriptor, and which file it must find there. */
export interface DescriptorPath {
  readonly path: string;
  readonly file: string;
}

const nameOf = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`;

export function pathOf(descriptor: number): DescriptorPath {
  const file = nameOf(fstatSync(descriptor, { bigint: true }));
  // In a pid namespace, `process.pid` need not be the id that /proc knows.
  return { path: `/proc/${readlinkSync('/proc/self')}/fd/${descriptor}`, file };
}

/**
 * Opens another process's descriptor. If that process has a different /proc, the path may lead to an unrelated file,
 * which must not even be opened.
 */
export function accept(addon: Addon, { path, file }: DescriptorPath, writes: boolean): number {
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
