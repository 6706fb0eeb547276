/**
 * One attempt to do something on every rank, which all give up together if one fails. A rank whose part throws reports
 * that in place of its next value. Every rank then stops after the same number of exchanges, so the ranks are still in step
 * and can try something else.
 */
import type { Group } from '../backend/group.js';
import { reasonOf, TuttiError, type ErrorCode } from '../errors.js';

/** Gives every rank every rank's value. */
export type Exchange = Group['exchange'];

/** What one rank contributes to an exchange within an attempt. */
export interface Entry<Failure> {
  readonly value?: unknown;
  readonly failure?: Failure;
}

/** The ranks that failed, each with its reason. */
export type Failures<Failure = string> = readonly (readonly [number, Failure])[];

export type Outcome<Result, Failure = string> = { readonly result: Result } | { readonly failures: Failures<Failure> };

/**
 * `share` is the exchange underneath. If it rejects, so does the attempt.
 * `run` must end with an exchange, so that no rank can fail after the others have succeeded.
 * `describe` turns what `run` threw into the reason that the other ranks get. If it throws, they are not told.
 */
export async function attempt<Result, Failure>(
  share: (own: Entry<Failure>) => Promise<Entry<Failure>[]>,
  run: (exchange: Exchange) => Promise<Result>,
  describe: (thrown: unknown) => Failure,
): Promise<Outcome<Result, Failure>> {
  let failures: Failures<Failure> = [];
  let lastRound: Promise<unknown> | undefined;
  let hasThrown = false;

  async function round(own: Entry<Failure>): Promise<unknown[]> {
    const entries = await share(own);
    failures = entries.flatMap(({ failure }, rank) => (failure === undefined ? [] : [[rank, failure] as const]));
    return entries.map(({ value }) => value);
  }

  async function exchange<T>(value: T): Promise<T[]> {
    if (!hasThrown && failures.length === 0) {
      lastRound = round({ value });
      const values = await lastRound;
      if (failures.length === 0) return values as T[];
    }
    throw new Error('the ranks have given this attempt up');
  }

  try {
    return { result: await run(exchange) };
  } catch (thrown) {
    hasThrown = true;
    if (failures.length > 0) return { failures };
    const failure = describe(thrown);
    // `run` may have thrown while an exchange of its own was under way, and that one may already end the attempt.
    await lastRound;
    if (failures.length === 0) await round({ failure });
    return { failures };
  }
}

/** These errors are not the fault of the backend or transport that is being opened, so another would do no better. */
const FINAL: readonly ErrorCode[] = [
  'ERR_RENDEZVOUS',
  'ERR_ABORTED',
  'ERR_PEER_LOST',
  'ERR_INVALID_ARGUMENT',
  'ERR_OUT_OF_MEMORY',
];

/** The `describe` of an attempt to open a backend or a transport, where there is another to fall back on. */
export function whyNotOpened(thrown: unknown): string {
  if (thrown instanceof TuttiError && FINAL.includes(thrown.code)) throw thrown;
  return reasonOf(thrown);
}
