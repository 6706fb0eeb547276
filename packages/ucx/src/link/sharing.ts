/** Whether the user's settings for UCX leave a host's ranks their shared heap. */
import type { Group } from '@tutti/core/backend';

/** UCX_TLS lists the transports to use, or after a ^ those to leave out. Each of `aliases` stands for all of `kinds`. */
function allows(kinds: readonly string[], aliases: RegExp): boolean {
  const text = process.env.UCX_TLS?.trim().toLowerCase() || 'all';
  const names = text.replace(/^\^/, '').split(/\s*,\s*/);
  const hasAll = names.some((name) => aliases.test(name));
  if (text.startsWith('^')) return !hasAll && !kinds.every((kind) => names.includes(kind));
  return hasAll || kinds.some((kind) => names.includes(kind));
}

export const allowsSharedMemory = (): boolean => allows(['sysv', 'posix'], /^(all|sm|shm|mm)$/);
export const allowsRdma = (): boolean => allows(['rc', 'dc', 'ud'], /^(all|ib|srd|(rc|dc|ud)_\w+)$/);
export const allowsTcp = (): boolean => allows(['tcp'], /^all$/);

export function forbidsHeap({ size }: Group): string | undefined {
  if (size === 1) return 'no other rank is on this host';
  return allowsSharedMemory() ? undefined : 'UCX_TLS leaves out shared memory';
}
