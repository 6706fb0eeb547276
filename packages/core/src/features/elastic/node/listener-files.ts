/**
 * The doors of a job that meets by a file. Each member has an entry in the folder `<file>.doors`, so no one rank is needed.
 * A newcomer on another host asks, by a file there, for doors that it can reach.
 */
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Address } from '../../../backend/network.js';
import type { ProcessIdentity } from '../../../backend/machine.js';
import { isOurs } from '../../../node/private-folder.js';
import { ownIdentity, stateOf } from '../../../node/processes.js';
import { keyOf } from '../../../transport/node/token.js';
import { formatAddress, type Rendezvous } from '../../../transport/node/address.js';
import { fileOfJob, publish } from '../../../membership/node/rendezvous-file.js';

const FORMAT = 'tutti-door/1';
const ENTRY = /^door-[\da-f-]{36}$/;

export interface DoorEntry {
  readonly host: string;
  readonly port: number;
  readonly remote: readonly Address[];
  /** The job's token, if Tutti has made it up. */
  readonly token?: string;
  /** Tells a wrong token from a stale entry whose port now belongs to another job. */
  readonly check: string;
  readonly owner?: ProcessIdentity;
}

const folderOf = (path: string): string => `${path}.doors`;
const requestOf = (path: string): string => join(folderOf(path), 'remote');

export const hasDoors = (path: string): boolean => existsSync(folderOf(path));

/**
 * Where ranks that were added to a job at an address also keep entries, for their own host. Should all the ranks that started
 * it be replaced while those are too busy to take the address over, the replacements still find them, and start no second job.
 */
export function spareFileOf([first]: readonly Rendezvous[], token: string | undefined): { path: string }[] {
  if (first === undefined || 'path' in first) return [];
  try {
    return [{ path: fileOfJob(`${formatAddress(first)} ${checkOf(token)}`) }];
  } catch {
    // A job at an address needs no folder that it can write in.
    return [];
  }
}

export const checkOf = (token: string | undefined): string => keyOf(token, 'door entry').toString('hex');

function tryTo(act: () => void): void {
  try {
    act();
  } catch {
    // Another rank may have removed it, or still have an entry in it.
  }
}

/** One member's entry. */
export class DoorFile {
  private readonly name: string;

  constructor(private readonly path: string) {
    this.name = join(folderOf(path), `door-${randomUUID()}`);
  }

  get isWantedRemotely(): boolean {
    return existsSync(requestOf(this.path));
  }

  write(entry: DoorEntry): void {
    mkdirSync(folderOf(this.path), { mode: 0o700, recursive: true });
    publish(this.name, JSON.stringify({ format: FORMAT, ...entry, owner: ownIdentity() }));
    process.off('exit', this.remove).on('exit', this.remove);
  }

  readonly remove = (): void => {
    process.off('exit', this.remove);
    forgetDoor(this.name);
    removeIfEmpty(this.path);
  };
}

function removeIfEmpty(path: string): void {
  tryTo(() => {
    if (readdirSync(folderOf(path)).some((name) => name.startsWith('door-'))) return;
    rmSync(requestOf(path), { force: true });
    rmdirSync(folderOf(path));
  });
}

/** For a launcher whose ranks have ended: removes the entries that killed ones have left. */
export function sweepListenerFiles(path: string): void {
  const own = ownIdentity();
  for (const [name, { owner }] of readDoors(path)) if (owner && stateOf(owner, own) === 'exited') forgetDoor(name);
  removeIfEmpty(path);
}

/** By the name of its file, each entry that this user has written. */
export function readDoors(path: string): Map<string, DoorEntry> {
  const entries = new Map<string, DoorEntry>();
  const read = (name: string): void => {
    if (!isOurs(statSync(name).uid)) return;
    const entry = JSON.parse(readFileSync(name, 'utf8')) as DoorEntry & { format: string };
    if (entry.format === FORMAT) entries.set(name, entry);
  };
  tryTo(() => {
    for (const name of readdirSync(folderOf(path))) if (ENTRY.test(name)) tryTo(() => read(join(folderOf(path), name)));
  });
  return entries;
}

/** Removes the entry of a member that was killed. */
export const forgetDoor = (name: string): void => tryTo(() => rmSync(name, { force: true }));

export function askForRemoteDoors(path: string): void {
  if (!existsSync(requestOf(path))) tryTo(() => publish(requestOf(path), ''));
}
