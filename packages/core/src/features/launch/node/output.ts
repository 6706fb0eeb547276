/** Where the ranks' output goes: this process's own streams. */
import { isMainThread } from 'node:worker_threads';
import { Lines } from './lines.js';

export const STREAMS = ['stdout', 'stderr'] as const;
export type StreamName = (typeof STREAMS)[number];

/** For each stream that is a terminal, its size. */
export type Terminals = Partial<Record<StreamName, { readonly columns: number; readonly rows: number }>>;

/** The callbacks that wait for each stream to drain. All jobs share them, so that a stream has one listener. */
const waiting: Record<StreamName, (() => void)[]> = { stdout: [], stderr: [] };

function afterDrain(name: StreamName, then: () => void): void {
  const stream = process[name];
  waiting[name].push(then);
  if (waiting[name].length > 1) return;
  const release = (): void => {
    stream.off('drain', release).off('close', release);
    for (const one of waiting[name].splice(0)) one();
  };
  stream.on('drain', release).on('close', release);
}

/** What takes the output of a job's ranks. */
export interface RankOutput {
  readonly terminals: Terminals;
  /** Whether a process may write straight to those terminals. */
  readonly mayBypass: boolean;
  /** Calls `taken` once there is room for more, which is at once unless the reader is slow. */
  add(rank: number, name: StreamName, bytes: Uint8Array, taken?: () => void): void;
  /** The rank will write no more. */
  end(rank: number): void;
}

/** The output of one job. */
export class Output implements RankOutput {
  private readonly lines: Record<StreamName, Lines>;
  readonly terminals: Terminals = {};
  readonly mayBypass: boolean;

  constructor(isTagged = false) {
    this.mayBypass = !isTagged;
    this.lines = { stdout: new Lines(process.stdout, isTagged), stderr: new Lines(process.stderr, isTagged) };
    for (const name of STREAMS) {
      const { isTTY, columns, rows } = process[name];
      if (isTTY) this.terminals[name] = { columns, rows };
    }
  }

  /** Calls `taken` once there is room for more, which is at once unless the reader is slow. */
  add(rank: number, name: StreamName, bytes: Uint8Array, taken?: () => void): void {
    this.lines[name].add(rank, bytes);
    if (taken !== undefined && process[name].writableNeedDrain) afterDrain(name, taken);
    else taken?.();
  }

  /** The rank will write no more. */
  end(rank: number): void {
    for (const name of STREAMS) this.lines[name].end(rank);
  }

  /** Resolves once the system has all that was written. Node drops what it still holds when a program exits or throws. */
  async flushed(): Promise<void> {
    const behind = STREAMS.map((name) => process[name]).filter(({ writableLength }) => writableLength > 0);
    // A worker's streams wait for the main thread, which may be waiting for the worker.
    if (isMainThread) await Promise.all(behind.map((stream) => new Promise((done) => stream.write('', done))));
  }

  /** Prints a line of the launcher's own. */
  say(text: string): void {
    this.lines.stderr.say(text);
  }
}
