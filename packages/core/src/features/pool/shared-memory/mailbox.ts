/**
 * The memory that a pool shares with one thread: a ring for that rank's records, and a few flags. A record that is written here
 * has left the rank, whatever the rank runs next, and costs a small part of what a message does.
 *
 * A record that does not fit, or has attachments, goes by the port instead. The rank counts those, and the pool reads past the
 * position that one carries only once it has arrived, so records keep their order.
 */
import { copyRange } from './copy.js';

const RING_BYTES = 2 ** 18;
const LONGEST_RECORD = 2 ** 15;
const CANCELLED_WORDS = 256;

/** The words that each side writes lie on cache lines of their own. */
const enum Word {
  TAIL = 0,
  SENT_BY_PORT = 1,
  RANK_IS_POLLING = 16,
  HEAD = 32,
  POOL_IS_POLLING = 48,
  IS_LOST = 64,
  /** The first of the ids of recently cancelled calls, each at its remainder. It is negative for a timeout. */
  CANCELLED = 80,
}

const WORDS = Word.CANCELLED + CANCELLED_WORDS;
const cancelledWord = (id: number): number => Word.CANCELLED + (id % CANCELLED_WORDS);

class Mailbox {
  protected readonly words: Int32Array;
  protected readonly ring: Uint8Array;

  constructor(readonly buffer = new SharedArrayBuffer(4 * WORDS + RING_BYTES)) {
    this.words = new Int32Array(buffer, 0, WORDS);
    this.ring = new Uint8Array(buffer, 4 * WORDS);
  }
}

/** The pool's end. Positions count bytes, and wrap round as 32-bit integers. */
export class MailboxReader extends Mailbox {
  private head = 0;
  private receivedByPort = 0;

  get isRankPolling(): boolean {
    return Atomics.load(this.words, Word.RANK_IS_POLLING) === 1;
  }

  setPolling(isPolling: boolean): void {
    Atomics.store(this.words, Word.POOL_IS_POLLING, Number(isPolling));
  }

  /** The records that have been written since the last read, unless one that is on its way by the port may come before some. */
  read(): Uint8Array | undefined {
    const tail = Atomics.load(this.words, Word.TAIL);
    if (tail === this.head || Atomics.load(this.words, Word.SENT_BY_PORT) !== this.receivedByPort) return undefined;
    return this.readTo(tail);
  }

  /** A record has come by the port. Returns those that were written before it. */
  readBefore(position: number): Uint8Array {
    this.receivedByPort = (this.receivedByPort + 1) | 0;
    return this.readTo(position);
  }

  private readTo(position: number): Uint8Array {
    const records = new Uint8Array((position - this.head) | 0);
    const offset = this.head & (RING_BYTES - 1);
    const first = Math.min(records.length, RING_BYTES - offset);
    copyRange(records, 0, this.ring, offset, first);
    copyRange(records, first, this.ring, 0, records.length - first);
    this.head = position;
    Atomics.store(this.words, Word.HEAD, position);
    return records;
  }

  markCancelled(id: number, isTimeout: boolean): void {
    Atomics.store(this.words, cancelledWord(id), isTimeout ? -id : id);
  }

  /** A browser lets a terminated worker run on for a while. It must claim none of its replacement's calls. */
  markLost(): void {
    Atomics.store(this.words, Word.IS_LOST, 1);
  }
}

/** The rank's end. */
export class MailboxWriter extends Mailbox {
  private tail = 0;

  get isLost(): boolean {
    return Atomics.load(this.words, Word.IS_LOST) === 1;
  }

  setPolling(isPolling: boolean): void {
    Atomics.store(this.words, Word.RANK_IS_POLLING, Number(isPolling));
  }

  /** Returns false if the record does not fit. */
  write(record: Uint8Array): boolean {
    const { length } = record;
    const used = (this.tail - Atomics.load(this.words, Word.HEAD)) | 0;
    if (length > LONGEST_RECORD || used + length > RING_BYTES) return false;
    const offset = this.tail & (RING_BYTES - 1);
    const first = Math.min(length, RING_BYTES - offset);
    copyRange(this.ring, offset, record, 0, first);
    copyRange(this.ring, 0, record, first, length - first);
    this.tail = (this.tail + length) | 0;
    Atomics.store(this.words, Word.TAIL, this.tail);
    return true;
  }

  /** Whether the pool needs a message in order to read what has been written. One is enough until it next stops polling. */
  mustWakePool(): boolean {
    return (
      Atomics.load(this.words, Word.POOL_IS_POLLING) === 0 &&
      Atomics.exchange(this.words, Word.POOL_IS_POLLING, 1) === 0
    );
  }

  /** Counts a record that is about to go by the port, and returns the position for it to carry. */
  bypass(): number {
    Atomics.add(this.words, Word.SENT_BY_PORT, 1);
    return this.tail;
  }

  /** Tells a call that blocks, and so reads no message, how it has been cancelled. */
  cancellationOf(id: number): 'timeout' | 'abort' | undefined {
    const marked = Atomics.load(this.words, cancelledWord(id));
    if (marked === id) return 'abort';
    return marked === -id ? 'timeout' : undefined;
  }
}
