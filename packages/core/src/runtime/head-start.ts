/**
 * Data that leaves before its receiver has made the matching call saves a crossing, but the receiver may have to hold it.
 * This bounds how much a rank has sent so, over all the communicators of its link. Past it, data waits to be asked for.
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

  /** Returns whether so much may be sent ahead. `give` must then follow, once the receiver has caught up. */
  take(bytes: number): boolean {
    if (bytes > this.left) return false;
    this.left -= bytes;
    return true;
  }

  give(bytes: number): void {
    this.left += bytes;
  }
}
