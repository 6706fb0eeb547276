/**
 * Where the members of a job listen, if its rendezvous is a file. Each member has an entry in the folder `<file>.listeners`, so
 * a joiner needs no particular rank. A joiner on another host asks, by a file in that folder, for ports that it can reach.
 */
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { ProcessIdentity } from '../../../backend/machine.js';
import type { Address } from '../../../backend/network.js';
import { fileOfJob } from '../../../membership/node/rendezvous-file.js';
import { publish } from '../../../membership/node/shared-files.js';
import { isOurs } from '../../../node/private-folder.js';
import { ownIdentity, stateOf } from '../../../node/processes.js';
import { formatAddress, type Rendezvous } from '../../../transport/node/address.js';
import { keyOf } from '../../../transport/node/token.js';

const FORMAT = 'tutti-listener/1';
const PREFIX = 'member-';
/** The name of a finished entry. A draft's name is longer. */
const ENTRY = new RegExp(`^${PREFIX}[\\da-f-]{36}$`);

export interface ListenerEntry {
  readonly host: string;
  /** The port on loopback. */
  readonly port: number;
  readonly remote: readonly Address[];
  /** The job's token, if Tutti has made it up. */
  readonly token?: string;
  /** Lets a joiner that is denied tell a wrong token from a stale entry, whose port now belongs to another job. */
  readonly tokenDigest: string;
  readonly owner?: ProcessIdentity;
}

const folderOf = (path: string): string => `${path}.listeners`;
const requestOf = (path: string): string => join(folderOf(path), 'remote');

export const hasListenerFiles = (path: string): boolean => existsSync(folderOf(path));

export const tokenDigest = (token: string | undefined): string => keyOf(token, 'listener entry').toString('hex');

/**
 * Ranks that were added to a job at an address also keep entries, beside a file on their own host. All the ranks that started
 * the job may be replaced while the added ones are too busy to take the address over. The replacements then still find the
 * job by those entries, and start no second one.
 */
export function localFileOf([first]: readonly Rendezvous[], token: string | undefined): { path: string }[] {
  if (first === undefined || 'path' in first) return [];
  try {
    return [{ path: fileOfJob(`${formatAddress(first)} ${tokenDigest(token)}`) }];
  } catch {
    // A job at an address must also work where the user has no folder to write in.
    return [];
  }
}

function tryTo(act: () => void): void {
  try {
    act();
  } catch {
    // Another rank may have removed the file, or may still have an entry in the folder.
  }
}

/** One member's entry. `path` is the job's rendezvous file. */
export class ListenerFile {
  private readonly name: string;

  constructor(private readonly path: string) {
    this.name = join(folderOf(path), PREFIX + randomUUID());
  }

  get isWantedRemotely(): boolean {
    return existsSync(requestOf(this.path));
  }

  write(entry: ListenerEntry): void {
    mkdirSync(folderOf(this.path), { mode: 0o700, recursive: true });
    publish(this.name, JSON.stringify({ format: FORMAT, ...entry, owner: ownIdentity() }));
    process.off('exit', this.remove).on('exit', this.remove);
  }

  readonly remove = (): void => {
    process.off('exit', this.remove);
    removeListenerFile(this.name);
    removeIfEmpty(this.path);
  };
}

function removeIfEmpty(path: string): void {
  tryTo(() => {
    if (readdirSync(folderOf(path)).some((name) => name.startsWith(PREFIX))) return;
    rmSync(requestOf(path), { force: true });
    rmdirSync(folderOf(path));
  });
}

/** For a launcher whose ranks have ended: removes the entries that killed ranks have left behind. */
export function sweepListenerFiles(rendezvousList: readonly Rendezvous[], token: string | undefined): void {
  for (const rendezvous of [...rendezvousList, ...localFileOf(rendezvousList, token)]) {
    if (!('path' in rendezvous)) continue;
    const own = ownIdentity();
    for (const [name, { owner }] of readListenerFiles(rendezvous.path))
      if (owner && stateOf(owner, own) === 'exited') removeListenerFile(name);
    removeIfEmpty(rendezvous.path);
  }
}

/** Returns each entry that this user has written, by the path of its file. */
export function readListenerFiles(path: string): Map<string, ListenerEntry> {
  const entries = new Map<string, ListenerEntry>();
  const read = (name: string): void => {
    if (!isOurs(statSync(name).uid)) return;
    const entry = JSON.parse(readFileSync(name, 'utf8')) as ListenerEntry & { format: string };
    if (entry.format === FORMAT) entries.set(name, entry);
  };
  tryTo(() => {
    for (const name of readdirSync(folderOf(path))) if (ENTRY.test(name)) tryTo(() => read(join(folderOf(path), name)));
  });
  return entries;
}

export const removeListenerFile = (name: string): void => tryTo(() => rmSync(name, { force: true }));

export function askForRemotePorts(path: string): void {
  if (!existsSync(requestOf(path))) tryTo(() => publish(requestOf(path), ''));
}
