/** How threads that share no group see each other end. */
import { existsSync, readlinkSync } from 'node:fs';
import { launcherTicket } from '../../../membership/node/launcher-link.js';
import { ThreadTable } from '../../../membership/ticket-parts.js';

/** What shows whether a thread still runs: its word in a thread table, and on Linux its folder under /proc. */
export interface Liveness {
  readonly threadTable: ArrayBufferLike;
  readonly rank: number;
  readonly folder?: string;
}

let own: Liveness | undefined;

function findLiveness(): Liveness {
  const ticket = launcherTicket();
  if (ticket !== undefined) return { threadTable: ticket.threadTable, rank: ticket.rank };
  const liveness = { threadTable: new SharedArrayBuffer(ThreadTable.bytes(1)), rank: 0 };
  try {
    return { ...liveness, folder: `/proc/${readlinkSync('/proc/thread-self')}` };
  } catch {
    process.on('exit', () => new ThreadTable(liveness.threadTable).markExited(0));
    return liveness;
  }
}

export function ownLiveness(): Liveness {
  own ??= findLiveness();
  return own;
}

export function hasEnded({ threadTable, rank, folder }: Liveness): boolean {
  return new ThreadTable(threadTable).hasExited(rank) || (folder !== undefined && !existsSync(folder));
}
