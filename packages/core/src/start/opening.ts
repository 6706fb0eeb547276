/**
 * One attempt to open a backend on every rank. A rank whose `open` throws says so in place of its next exchange. All
 * ranks then give the attempt up after the same number of exchanges, and can try the next backend together.
 */
import type { Group } from '../backend/group.js';
import type { Backend, Link } from '../backend/link.js';
import { TuttiError, type ErrorCode } from '../errors.js';
import type { Session } from '../runtime/session.js';
import { messageOf } from '../wording.js';
import type { Bootstrap } from './bootstrap.js';

/** Ranks, each with why its `open` failed. */
export type Failures = readonly (readonly [number, string])[];

/** These are no backend's fault, so the next would do no better. */
const FINAL: readonly ErrorCode[] = [
  'ERR_RENDEZVOUS',
  'ERR_ABORTED',
  'ERR_PEER_LOST',
  'ERR_INVALID_ARGUMENT',
  'ERR_OUT_OF_MEMORY',
];

export function startError(rank: number, cause: unknown): TuttiError {
  if (cause instanceof TuttiError) return cause;
  const message = `the backend could not start on rank ${rank}: ${messageOf(cause)}`;
  return new TuttiError('ERR_NO_BACKEND', message, { ranks: [rank], cause });
}

export class Opening {
  private link: Link | undefined;
  private failures: Failures = [];

  /** Unless it `mayFail`, a failure is thrown. */
  constructor(
    private readonly bootstrap: Bootstrap,
    private readonly group: Group,
    private readonly mayFail: boolean,
  ) {}

  async run(backend: Backend, session: Session): Promise<{ seats: number[] } | { failures: Failures }> {
    const { failed } = this.bootstrap;
    const exchange = async <T>(value: T): Promise<T[]> => {
      const values = await this.exchange(value, undefined);
      if (this.failures.length > 0) throw new Error('the backend has failed on another rank');
      return values;
    };
    try {
      this.link = await Promise.race([backend.open({ ...this.group, exchange }, session), ...(failed ? [failed] : [])]);
      session.start(this.link);
      return { seats: await exchange(this.link.engines?.reserve() ?? 0) };
    } catch (thrown) {
      const isOwn = this.failures.length === 0;
      if (isOwn && (!this.mayFail || (thrown instanceof TuttiError && FINAL.includes(thrown.code)))) throw thrown;
      if (isOwn) await this.exchange(undefined, messageOf(thrown).replace(/^ERR_\w+: /, ''));
      return { failures: this.failures };
    }
  }

  private async exchange<T>(value: T, failure: string | undefined): Promise<T[]> {
    if (this.failures.length > 0) return [];
    const all = await this.bootstrap.exchange({ value, failure });
    this.failures = all.flatMap((one, rank) => (one.failure === undefined ? [] : [[rank, one.failure] as const]));
    return all.map((one) => one.value);
  }

  async close(): Promise<void> {
    const { link } = this;
    this.link = undefined;
    await link?.close(0);
  }
}
