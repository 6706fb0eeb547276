/**
 * The doors of a job that meets by a file. Each member has an entry in the folder `<file>.doors`, so no one rank is needed.
 * A newcomer on another host asks, by a file there, for doors that it can reach.
 */
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Address } from '../../backend/network.js';
import { deriveKey } from '../network/handshake.js';
import { isOurs, publish } from '../rendezvous/meeting-file.js';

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
}

const folderOf = (path: string): string => `${path}.doors`;
const requestOf = (path: string): string => join(folderOf(path), 'remote');

export const hasDoors = (path: string): boolean => existsSync(folderOf(path));

export const checkOf = (token: string | undefined): string => deriveKey(token, 'door entry').toString('hex');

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
    publish(this.name, JSON.stringify({ format: FORMAT, ...entry }));
    process.off('exit', this.remove).on('exit', this.remove);
  }

  /** Also removes the folder, if no other member's entry is left. */
  readonly remove = (): void => {
    process.off('exit', this.remove);
    const folder = folderOf(this.path);
    tryTo(() => {
      rmSync(this.name, { force: true });
      if (readdirSync(folder).some((name) => name.startsWith('door-'))) return;
      rmSync(requestOf(this.path), { force: true });
      rmdirSync(folder);
    });
  };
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
