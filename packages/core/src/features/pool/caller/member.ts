/** What a pool knows of one of its ranks. A replacement gets a new one, with the lost rank's queue. */
import { MailboxReader } from '../shared-memory/mailbox.js';
import type { CallQueue } from './call-queue.js';
import type { PoolCall } from './call.js';
import type { StuckWatch } from './stuck-watch.js';

/** A rank that has not replied to `ask` for this long is taken to be blocked, and others are asked in its stead. */
export const REPLY_MS = 2;
/** A rank that has said `Ready` this recently gets a call without being asked again. */
const READY_MS = 0.25;

export class Member {
  readonly mailbox: MailboxReader | undefined;
  /** By id, the calls that the rank has taken and not sent its last record for, those that have been cancelled too. */
  readonly held = new Map<number, PoolCall>();
  /** Since when the rank has owed a `Ready`. */
  askedAt: number | undefined = undefined;
  readyAt = -Infinity;
  /** How many `call` messages it has been sent. A `Ready` that was sent before the last of them arrived does not count. */
  sent = 0;
  ownCallsInARow = 0;

  constructor(
    readonly rank: number,
    /** The calls by `at`, and this rank's part of a call to all. */
    readonly queue: CallQueue,
    readonly watch: StuckWatch,
  ) {
    this.mailbox = queue.shared && new MailboxReader();
  }

  get load(): number {
    return this.held.size;
  }

  /** The calls that it holds and that have not been cancelled. */
  get liveLoad(): number {
    return this.held.size - this.watch.cancelled;
  }

  /** Whether the rank is there for a call by `any`: it has none of its own waiting, and is not known to be blocked. */
  isAvailable(now: number): boolean {
    return this.queue.size === 0 && (this.askedAt === undefined || now - this.askedAt < REPLY_MS);
  }

  /** Whether the rank can take a call without being asked first. */
  isListening(now: number): boolean {
    return this.mailbox?.isRankPolling ?? now - this.readyAt < READY_MS;
  }
}
