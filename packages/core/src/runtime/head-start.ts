/**
 * A budget for data that is sent before its receiver has made the matching call. Such data saves a crossing, but the
 * receiver may have to hold it. All the communicators of a link share the budget. Once it is spent, data waits to be
 * asked for.
 */
import { MAX_AHEAD_BYTES } from '../limits.js';
import type { Participant } from './participant.js';

export class HeadStart {
  private static readonly ofLink = new WeakMap<object, HeadStart>();
  private left = MAX_AHEAD_BYTES;

  static of({ streams }: Participant): HeadStart {
    if (!this.ofLink.has(streams)) this.ofLink.set(streams, new HeadStart());
    return this.ofLink.get(streams)!;
  }

  /** Returns whether `bytes` more may be sent ahead. If so, `give` must follow once the receiver has caught up. */
  take(bytes: number): boolean {
    if (bytes > this.left) return false;
    this.left -= bytes;
    return true;
  }

  give(bytes: number): void {
    this.left += bytes;
  }
}
