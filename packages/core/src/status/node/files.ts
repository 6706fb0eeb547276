/**
 * Each rank keeps its latest report in a small file that only its user can read. `tutti status` reads those files, so it
 * needs nothing from a rank that is computing, blocked or stopped.
 */
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { ProcessIdentity, ProcessState } from '../../backend/machine.js';
import { privateFolder } from '../../node/private-folder.js';
import { ownIdentity, stateOf, threadIdentity } from '../../node/processes.js';
import type { Activity, StatusFile, StatusPlatform, World } from '../report.js';

/** On Linux the files are in memory, so that no rank waits for a disk, and in one place whatever a launcher does to TMPDIR. */
const parentFolder = (): string => (process.platform === 'linux' ? '/dev/shm' : tmpdir());
/** Jobs of several releases may share the folder. */
const FORMAT = 1;
const MOST_READS = 5;

/** A rank may load another copy of core than the one that started it, so the name is kept where both find it. */
const PROGRAM = Symbol.for('tutti.program');
const named = globalThis as { [PROGRAM]?: string };

/** Under `launch` and `spawn`, a rank's script is Tutti's own, and its program is the module that the script loads. */
export function nameProgram(module: string): void {
  named[PROGRAM] = module;
}

interface Facts {
  readonly format: number;
  readonly world: string;
  readonly rank: number;
  /** Each host's name and how many consecutive ranks it has, which keeps the file short in a large world. */
  readonly hosts: readonly (readonly [name: string, ranks: number])[];
  readonly program: string | undefined;
  readonly backend: string;
  readonly pid: number;
  readonly thread: ProcessIdentity;
}

interface Entry {
  readonly facts: Facts;
  /** When it was written, by the host's clock. */
  readonly at: number;
  readonly activity: Activity;
}

/** A rank's file, with what its own host adds. It holds no time of day, so other hosts can use it too. */
export interface Report extends Omit<Facts, 'thread' | 'format'> {
  readonly activity: Activity;
  readonly ageMs: number;
  readonly state: ProcessState;
}

export class StatusFolder {
  private readonly path = privateFolder(parentFolder(), 'status');
  private readonly own = ownIdentity();
  /** Containers may share the folder, but cannot tell whether each other's processes live. So each has its own names. */
  private readonly prefix = this.own.pidSpace.replace(/\W/g, '').slice(-10);

  private nameOf(world: string, rank: number): string {
    return `${this.prefix}-${world}-${rank}`;
  }

  /** Where a rank's progress thread takes questions for the other hosts. Neither kind of address is on a network. */
  socketOf(world: string, rank: number): string {
    const name = this.nameOf(world, rank);
    return process.platform === 'win32' ? `\\\\.\\pipe\\tutti-${name}` : join(this.path, `${name}.s`);
  }

  create({ id, hosts }: World, rank: number, backend: string, first: Activity): StatusFile {
    const path = join(this.path, this.nameOf(id, rank));
    const facts: Facts = {
      format: FORMAT,
      world: id,
      rank,
      hosts: runsOf(hosts),
      program: named[PROGRAM] ?? process.argv.at(1),
      backend,
      pid: process.pid,
      thread: threadIdentity(this.own),
    };
    // The file is written over and never cut short, so that a reader cannot find it empty. Only its first line counts.
    const lineOf = (activity: Activity): string => `${JSON.stringify({ facts, at: Date.now(), activity })}\n`;
    try {
      writeFileSync(path, lineOf(first), { mode: 0o600 });
    } catch (error) {
      // A full file system may have made the file all the same.
      removeEntry(path);
      throw error;
    }
    return {
      write: (activity) => orNothing(() => writeFileSync(path, lineOf(activity), { flag: 'r+' })),
      remove: () => removeEntry(path),
    };
  }

  read(world: string, rank: number): Report | undefined {
    return this.reportIn(this.nameOf(world, rank));
  }

  /** The reports of this host's ranks. It removes the files of those that were killed, and so could not do that. */
  readAll(): Report[] {
    const names = readdirSync(this.path).filter((name) => name.startsWith(this.prefix) && !name.endsWith('.s'));
    return names.flatMap((name) => {
      const report = this.reportIn(name);
      if (report?.state !== 'exited') return report ?? [];
      removeEntry(join(this.path, name));
      return [];
    });
  }

  private reportIn(name: string): Report | undefined {
    const entry = readEntry(join(this.path, name));
    if (entry === undefined) return undefined;
    const { thread, format, ...facts } = entry.facts;
    const state = stateOf(thread, this.own);
    // The rest of another release's file may differ. It is of use only for removing the file.
    if (format !== FORMAT && state !== 'exited') return undefined;
    return { ...facts, activity: entry.activity, ageMs: Math.max(0, Date.now() - entry.at), state };
  }
}

function runsOf(names: readonly string[]): Facts['hosts'] {
  const runs: [string, number][] = [];
  for (const name of names) {
    const last = runs.at(-1);
    if (last?.[0] === name) last[1]++;
    else runs.push([name, 1]);
  }
  return runs;
}

/** A read may overlap a write, so a line counts once two reads agree on it. */
function readEntry(path: string): Entry | undefined {
  const readLine = (): string | undefined => orNothing(() => readFileSync(path, 'utf8').split('\n', 1)[0]);
  let line = readLine();
  for (let reads = 1; line !== undefined && reads < MOST_READS; reads++) {
    const again = readLine();
    if (again === line) return orNothing(() => JSON.parse(again) as Entry);
    line = again;
  }
  return undefined;
}

function removeEntry(path: string): void {
  for (const name of [`${path}.s`, path]) orNothing(() => rmSync(name, { force: true }));
}

/** A file system may be full, read-only or forbidden, and a file may go at any moment. A job runs on all the same. */
export function orNothing<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch {
    return undefined;
  }
}

/** Removes the files of ranks that were killed. */
export const sweepStatusFiles = (): void => void orNothing(() => new StatusFolder().readAll());

export const statusPlatform: StatusPlatform = {
  introduce: () => ({ host: orNothing(hostname) ?? 'unnamed', id: crypto.randomUUID().slice(-12) }),
  open(world, rank, backend, first): StatusFile | undefined {
    if (world.hosts.indexOf(world.hosts[rank]) === rank) sweepStatusFiles();
    return orNothing(() => new StatusFolder().create(world, rank, backend, first));
  },
};
