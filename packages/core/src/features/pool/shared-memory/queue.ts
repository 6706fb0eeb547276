/**
 * Waiting calls in shared memory: a ring of slots that the pool fills, and that ranks claim in order.
 *
 * An open slot's state is its sequence number. One compare-and-swap on that state decides between the ranks that want the call
 * and the pool that wants it back, so a call runs once at most, and never after it was withdrawn. A rank copies the call before
 * it claims the slot. If the claim succeeds, the slot was open all the while, and so the copy is whole. The pool can therefore
 * reuse a slot as soon as it is not open, and never waits for a rank.
 */
import { copyRange } from './copy.js';

const SLOTS = 1024;
const RECORD_BYTES = 2 ** 19;
/** A longer record stays with the pool, which sends it to the rank that claims its slot. */
export const LONGEST_RECORD = 2 ** 14;

/** The words of a slot. */
const enum Slot {
  STATE,
  ID,
  EPOCH,
  OFFSET,
  /** 0 if the record has stayed with the pool. */
  LENGTH,
  WORDS,
}

/** The word after the slots is the sequence number of the next call to be published. */
const TAIL = SLOTS * Slot.WORDS;
const WORDS = TAIL + 1;

/** Sequence numbers wrap round while they are still small integers. Every other state is negative. */
const SEQUENCE_MASK = 2 ** 30 - 1;
const WITHDRAWN = -1;
const claimedBy = (rank: number): number => -2 - rank;
const rankIn = (state: number): number => -2 - state;

const next = (sequence: number): number => (sequence + 1) & SEQUENCE_MASK;
const slotOf = (sequence: number): number => (sequence % SLOTS) * Slot.WORDS;

/** The pool's end. It keeps an `Item` beside each slot. */
export class QueueWriter<Item> {
  readonly buffer = new SharedArrayBuffer(4 * WORDS + RECORD_BYTES);
  private readonly words = new Int32Array(this.buffer, 0, WORDS);
  private readonly records = new Uint8Array(this.buffer, 4 * WORDS);
  private readonly items: (Item | undefined)[] = [];
  /** The oldest slot that is still in use, and the next one to fill. */
  private head = 0;
  private tail = 0;
  /** Records lie in a ring too. These count the bytes that have ever been taken: in all, and before each slot's record. */
  private taken = 0;
  private readonly takenBefore: number[] = [];

  /** Returns the call's sequence number, or nothing if the queue is full. */
  publish(item: Item, id: number, epoch: number, record: Uint8Array | undefined): number | undefined {
    const { words, head, tail } = this;
    if (((tail - head) & SEQUENCE_MASK) === SLOTS) return undefined;
    const length = record?.length ?? 0;
    const toEnd = RECORD_BYTES - (this.taken % RECORD_BYTES);
    const start = length > toEnd ? this.taken + toEnd : this.taken;
    if (head !== tail && start + length - this.takenBefore[head % SLOTS] > RECORD_BYTES) return undefined;
    const slot = slotOf(tail);
    words[slot + Slot.ID] = id;
    words[slot + Slot.EPOCH] = epoch;
    words[slot + Slot.OFFSET] = start % RECORD_BYTES;
    words[slot + Slot.LENGTH] = length;
    if (record !== undefined) copyRange(this.records, start % RECORD_BYTES, record, 0, length);
    this.items[tail % SLOTS] = item;
    this.takenBefore[tail % SLOTS] = start;
    this.taken = start + length;
    this.tail = next(tail);
    Atomics.store(words, slot + Slot.STATE, tail);
    Atomics.store(words, TAIL, this.tail);
    return tail;
  }

  /** Returns false if a rank has claimed the call first. */
  withdraw(sequence: number): boolean {
    if (Atomics.compareExchange(this.words, slotOf(sequence), sequence, WITHDRAWN) !== sequence) return false;
    this.items[sequence % SLOTS] = undefined;
    return true;
  }

  /** Frees the slots before the first open one, and reports those that were claimed. No later slot can have been. */
  collect(claimed: (item: Item, rank: number) => void): void {
    while (this.head !== this.tail) {
      const { head } = this;
      const state = Atomics.load(this.words, slotOf(head));
      if (state === head) return;
      const item = this.items[head % SLOTS];
      this.items[head % SLOTS] = undefined;
      this.head = next(head);
      if (state !== WITHDRAWN) claimed(item!, rankIn(state));
    }
  }
}

/** A call that a rank has claimed. Its bytes last until that reader's next claim. */
export interface Claim {
  readonly id: number;
  readonly epoch: number;
  readonly bytes: Uint8Array | undefined;
}

/** A rank's end. */
export class QueueReader {
  private readonly words: Int32Array;
  private readonly records: Uint8Array;
  private readonly copy = new Uint8Array(LONGEST_RECORD);
  /** No slot before this one is open. */
  private cursor: number;

  constructor(
    buffer: SharedArrayBuffer,
    private readonly rank: number,
  ) {
    this.words = new Int32Array(buffer, 0, WORDS);
    this.records = new Uint8Array(buffer, 4 * WORDS);
    // The pool publishes nothing while a rank is joining, which is when this is made.
    this.cursor = Atomics.load(this.words, TAIL);
  }

  claim(): Claim | undefined {
    const { words, copy } = this;
    const tail = Atomics.load(words, TAIL);
    if (((tail - this.cursor) & SEQUENCE_MASK) > SLOTS) this.cursor = (tail - SLOTS) & SEQUENCE_MASK;
    while (this.cursor !== tail) {
      const sequence = this.cursor;
      const slot = slotOf(sequence);
      this.cursor = next(sequence);
      if (Atomics.load(words, slot + Slot.STATE) !== sequence) continue;
      const id = words[slot + Slot.ID];
      const epoch = words[slot + Slot.EPOCH];
      const offset = words[slot + Slot.OFFSET];
      const length = words[slot + Slot.LENGTH];
      // The slot may be being reused, in which case its offset and its length need not belong together.
      if (offset + length > RECORD_BYTES) continue;
      copyRange(copy, 0, this.records, offset, length);
      if (Atomics.compareExchange(words, slot + Slot.STATE, sequence, claimedBy(this.rank)) === sequence)
        return { id, epoch, bytes: length === 0 ? undefined : copy.subarray(0, length) };
    }
    return undefined;
  }
}
