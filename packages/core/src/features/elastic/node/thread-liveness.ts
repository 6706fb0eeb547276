/** How threads that share no group see each other end. */
import { existsSync, readlinkSync } from 'node:fs';
import { launcherTicket } from '../../../membership/node/launcher-link.js';
import { ThreadTable } from '../../../membership/ticket-parts.js';

/** A word in a thread table, and on Linux the thread's own folder, which is there for as long as it runs. */
export interface Life {
  readonly threadTable: ArrayBufferLike;
  readonly rank: number;
  readonly folder?: string;
}

let own: Life | undefined;

function findLife(): Life {
  const ticket = launcherTicket();
  if (ticket !== undefined) return { threadTable: ticket.threadTable, rank: ticket.rank };
  const life = { threadTable: new SharedArrayBuffer(ThreadTable.bytes(1)), rank: 0 };
  try {
    return { ...life, folder: `/proc/${readlinkSync('/proc/thread-self')}` };
  } catch {
    process.on('exit', () => new ThreadTable(life.threadTable).markExited(0));
    return life;
  }
}

export const ownLife = (): Life => (own ??= findLife());

export function hasEnded({ threadTable, rank, folder }: Life): boolean {
  return new ThreadTable(threadTable).hasExited(rank) || (folder !== undefined && !existsSync(folder));
}
