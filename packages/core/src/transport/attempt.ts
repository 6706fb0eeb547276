/**
 * One attempt to open something on every rank. A rank whose part throws says so in place of its next exchange. All
 * ranks then give the attempt up after the same number of exchanges, and can try something else together.
 */
import type { Group } from '../backend/group.js';
import { TuttiError, type ErrorCode } from '../errors.js';
import { messageOf } from '../wording.js';

/** Ranks, each with why it failed. */
export type Failures = readonly (readonly [number, string])[];

/** These are not the fault of what is being opened, so nothing else would do better. */
const FINAL: readonly ErrorCode[] = [
  'ERR_RENDEZVOUS',
  'ERR_ABORTED',
  'ERR_PEER_LOST',
  'ERR_INVALID_ARGUMENT',
  'ERR_OUT_OF_MEMORY',
];

/** `open` must end with an exchange, so that no rank fails after the others are through. Unless it `mayFail`, a failure is thrown. */
export async function attempt<T>(
  group: Group,
  mayFail: boolean,
  open: (group: Group) => Promise<T>,
): Promise<{ opened: T } | { failures: Failures }> {
  let failures: Failures = [];
  const tell = async <V>(value: V, failure: string | undefined): Promise<V[]> => {
    if (failures.length > 0) return [];
    const all = await group.exchange({ value, failure });
    failures = all.flatMap((one, rank) => (one.failure === undefined ? [] : [[rank, one.failure] as const]));
    return all.map((one) => one.value);
  };
  const exchange = async <V>(value: V): Promise<V[]> => {
    const values = await tell(value, undefined);
    if (failures.length > 0) throw new Error('the backend has failed on another rank');
    return values;
  };
  try {
    return { opened: await open({ ...group, exchange }) };
  } catch (thrown) {
    const isOwn = failures.length === 0;
    if (isOwn && (!mayFail || (thrown instanceof TuttiError && FINAL.includes(thrown.code)))) throw thrown;
    if (isOwn) await tell(undefined, messageOf(thrown).replace(/^ERR_\w+: /, ''));
    return { failures };
  }
}
