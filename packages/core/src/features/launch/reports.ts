/** What `launch` and its ranks tell each other. */
import type { Communicator } from '../communicator/types.js';
import { fromRecord, invalid, TuttiError, type ErrorRecord } from '../../errors.js';
import type { Packed } from '../../data/objects/format.js';
import { unpackThrown } from '../../data/objects/deserialize.js';
import { messageOf, show } from '../../wording.js';

export type RankFunction = (comm: Communicator, data: unknown) => unknown;

/** The `data` of `launch` or `spawn`, and whether the ranks are threads, which may share memory with their caller. */
export interface RankData extends Packed {
  readonly amongThreads: boolean;
}

export interface Assignment {
  readonly module: string;
  readonly data: RankData;
  readonly isPool: boolean;
  /** The rank is a process that gets the terminal's signals, and must leave Ctrl-C to its launcher. */
  readonly ignoresInterrupt?: boolean;
}

/** A rank's end of its channel to the launcher, for a rank that goes on taking messages. */
export interface LauncherPort {
  send(message: unknown, transfer: readonly object[]): void;
  listen(receive: (message: unknown) => void): void;
  /** Delivers a message that has arrived, without the event loop, and returns whether there was one. */
  poll?(): boolean;
  /** Present where a message may wait for the event loop to write it. Resolves once those that have been sent are written. */
  flushed?(): Promise<void>;
}

/** The serialised result, or an error with its serialised cause. */
export type Report =
  { readonly value: Packed } | { readonly error: ErrorRecord; readonly stack?: string; readonly cause: Uint8Array };

export function mainOf(url: string, module: unknown): RankFunction {
  const exported = (module as { default?: { default?: unknown } | null }).default;
  // If a compiler has turned the module into CommonJS, its own default export is one level further down.
  const main = typeof exported === 'function' ? exported : (exported?.default ?? exported);
  if (typeof main === 'function') return main as RankFunction;
  throw invalid(`launch: the default export of ${url} must be a function, but is ${show(main)}.`);
}

function isTuttiError(thrown: unknown): thrown is TuttiError {
  try {
    return thrown instanceof TuttiError;
  } catch {
    // It is a revoked Proxy.
    return false;
  }
}

export function errorFrom(rank: number, thrown: unknown): TuttiError {
  if (isTuttiError(thrown)) return thrown;
  return new TuttiError('ERR_ABORTED', `rank ${rank} threw: ${messageOf(thrown)}`, { ranks: [rank], cause: thrown });
}

export function errorOf(report: Extract<Report, { error: unknown }>): TuttiError {
  const error = fromRecord(report.error, unpackThrown(report.cause));
  return Object.assign(error, { stack: report.stack ?? error.stack });
}
