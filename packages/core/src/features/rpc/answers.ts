/** The answers to one call, from one rank or from all. */
import { checkOptions, checkSignal, checkTimeout } from '../../checks.js';
import { TuttiError } from '../../errors.js';
import { unpackThrown } from '../../data/objects/deserialize.js';
import { messageOf, nameRanks, shorten } from '../../wording.js';
import { Kind } from './records.js';

/** The target of a call to every rank. */
export const ALL = -1;

/** What `with` takes. Each limit cancels only the call that it is given for. */
export interface CallLimits {
  /** Cancels the call when it fires. */
  readonly signal?: AbortSignal;
  /** The longest time from the call to its answer, waiting included. It may be Infinity. */
  readonly timeoutMs?: number;
}

/** How much of a thrown message an error repeats. Its `cause` has the whole. */
const LONGEST_QUOTE = 16_384;
const LIMITS = new Set(['signal', 'timeoutMs']);

export function checkLimits(given: unknown, before: CallLimits): CallLimits {
  const { signal, timeoutMs } = checkOptions('with', given, LIMITS);
  return {
    signal: signal === undefined ? before.signal : checkSignal('with', signal),
    timeoutMs: timeoutMs === undefined ? before.timeoutMs : checkTimeout('with', 'timeoutMs', timeoutMs),
  };
}

/** Calls are numbered from 1. The numbers wrap round while they are still small integers, long after a call that had them. */
const IDS = 2 ** 30;
export const nextId = (id: number): number => (id % IDS) + 1;

export function isLaterId(id: number, than: number): boolean {
  const distance = (id - than + IDS) % IDS;
  return distance > 0 && distance < IDS / 2;
}

export function remoteError(what: string, ranks: number[], cause: unknown): TuttiError {
  const message = `${what} threw on ${nameRanks(ranks)}: ${shorten(messageOf(cause), LONGEST_QUOTE)}`;
  return new TuttiError('ERR_REMOTE', message, { ranks, cause });
}

/** A rank that only hears of another's failure, through a collective, is not where the call went wrong. */
function isOwnFault([rank, thrown]: readonly [number, unknown]): boolean {
  const { code, ranks } = (thrown ?? {}) as Partial<TuttiError>;
  return !(
    (code === 'ERR_ABORTED' || code === 'ERR_PEER_LOST') &&
    Array.isArray(ranks) &&
    ranks.length > 0 &&
    !ranks.includes(rank)
  );
}

export class Answers {
  /** How many answers are still to come. */
  private left: number;
  /** By rank, for a call to all. A rank that has not answered has a hole. */
  private readonly values: unknown[] | undefined;
  private value: unknown;
  private thrown: [rank: number, thrown: unknown][] | undefined;

  /** `target` is a rank, or ALL. */
  constructor(
    readonly name: string,
    public target: number,
    size: number,
  ) {
    this.left = target === ALL ? size : 1;
    this.values = target === ALL ? new Array<unknown>(size) : undefined;
  }

  get isComplete(): boolean {
    return this.left === 0;
  }

  get hasThrown(): boolean {
    return this.thrown !== undefined;
  }

  /** Whether a rank has thrown of its own accord. */
  get hasCause(): boolean {
    return this.thrown?.some(isOwnFault) ?? false;
  }

  get result(): unknown {
    return this.values ?? this.value;
  }

  awaited(): number[] {
    const { values } = this;
    return values === undefined ? [this.target] : [...values.keys()].filter((rank) => !(rank in values));
  }

  take(rank: number, kind: Kind, value: unknown): void {
    if (this.values === undefined ? rank !== this.target : rank in this.values) return;
    this.left--;
    if (this.values !== undefined) this.values[rank] = value;
    this.value = value;
    if (kind === Kind.Thrown) {
      this.thrown ??= [];
      this.thrown.push([rank, unpackThrown(value as Uint8Array)]);
    }
  }

  error(): TuttiError {
    const all = this.thrown!.sort(([a], [b]) => a - b);
    const blamed = this.hasCause ? all.filter(isOwnFault) : all;
    return remoteError(
      this.name,
      blamed.map(([rank]) => rank),
      blamed[0][1],
    );
  }

  timeoutError(ms: number, ranks = this.awaited()): TuttiError {
    const why = ranks.length > 0 ? `had no answer from ${nameRanks(ranks)}` : 'was still waiting for its turn';
    return new TuttiError('ERR_TIMEOUT', `${this.name} ${why} after ${ms} ms.`, { ranks });
  }

  abortError({ reason }: AbortSignal): TuttiError {
    return new TuttiError('ERR_ABORTED', `${this.name} was aborted by its signal: ${messageOf(reason)}`, {
      cause: reason,
    });
  }
}
