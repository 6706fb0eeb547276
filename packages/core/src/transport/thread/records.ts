/**
 * A queue of records from one thread to another, in shared memory. A record is a few numbers and some bytes, and never
 * wraps, so its reader uses the bytes where they lie.
 */
import { platform } from '#platform';
import { MAX_NOTE_BYTES } from '../../backend/link.js';

/** The positions are counted in doubles, and each lies on a cache line of its own. */
const [WRITTEN, READ, CONTROL_BYTES] = [0, 32, 256];
/**
 * Room for twice the longest record, so that it fits wherever the reader and the writer stand. That record holds the
 * statements of the largest world, which take 1.7 MiB.
 */
const DATA_DOUBLES = (4 * MAX_NOTE_BYTES) / 8;
export const QUEUE_BYTES = CONTROL_BYTES + 8 * DATA_DOUBLES;
/** A writer that finds the queue empty beyond this point starts again, so that it keeps to memory that is in the cache. */
const RESTART_DOUBLES = 2048;

/** A record's kind and the length of its bytes, then its numbers. */
const NUMBERS = 10;
const HEAD_DOUBLES = 2 + NUMBERS;
/** The kind of a mark that says that the next record is at the start of the queue. */
const RESTART = -1;
const NO_BYTES = new Uint8Array(0);

const doublesOf = (bytes: number): number => HEAD_DOUBLES + ((bytes + 7) >>> 3);

class Queue {
  protected readonly control: Int32Array;
  protected readonly doubles: Float64Array;
  protected readonly bytes: Uint8Array;
  protected position = 0;

  constructor(buffer: SharedArrayBuffer, at: number) {
    this.control = new Int32Array(buffer, at, CONTROL_BYTES / 4);
    this.doubles = new Float64Array(buffer, at + CONTROL_BYTES, DATA_DOUBLES);
    this.bytes = new Uint8Array(buffer, at + CONTROL_BYTES, 8 * DATA_DOUBLES);
  }
}

export class RecordWriter extends Queue {
  /** Where the next number of the open record goes. */
  private next = 0;

  /** Starts a record of `head` and `body`, or returns false if there is no room yet. `add` and `commit` follow. */
  open(kind: number, head: Uint8Array = NO_BYTES, body: Uint8Array = NO_BYTES): boolean {
    const { doubles } = this;
    const length = head.length + body.length;
    const needed = doublesOf(length);
    const read = Atomics.load(this.control, READ);
    let at = this.position;
    // One double stays free after every record, for the mark of a restart, and so that a full queue does not look empty.
    const fitsAhead = at + needed < (read > at ? read : DATA_DOUBLES);
    if (read <= at && needed < read && (!fitsAhead || (read === at && at > RESTART_DOUBLES))) {
      doubles[at] = RESTART;
      at = 0;
    } else if (!fitsAhead) {
      return false;
    }
    doubles[at] = kind;
    doubles[at + 1] = length;
    const start = 8 * (at + HEAD_DOUBLES);
    if (head.length > 0) this.bytes.set(head, start);
    if (body.length > 0) platform.copy(this.bytes.subarray(start + head.length, start + length), body);
    this.next = at + 2;
    this.position = at + needed;
    return true;
  }

  /** Forgets what has been written, for a queue that has lost its reader. */
  reset(): void {
    Atomics.store(this.control, READ, this.position);
  }

  add(number: number): this {
    this.doubles[this.next++] = number;
    return this;
  }

  commit(): void {
    Atomics.store(this.control, WRITTEN, this.position);
  }
}

export class RecordReader extends Queue {
  kind = 0;
  /** Where the next number of the current record lies. */
  private next = 0;

  get isEmpty(): boolean {
    return Atomics.load(this.control, WRITTEN) === this.position;
  }

  /** Moves to the next record, if there is one. `release` must follow. */
  open(): boolean {
    if (this.isEmpty) return false;
    if (this.doubles[this.position] === RESTART) this.position = 0;
    this.kind = this.doubles[this.position] | 0;
    this.next = this.position + 2;
    return true;
  }

  /** The record's numbers, in the order in which they were added. */
  number(): number {
    return this.doubles[this.next++];
  }

  /** As `number`, for one that fits 31 bits, which V8 then need not box. */
  integer(): number {
    return this.doubles[this.next++] | 0;
  }

  /** The record's bytes, which are valid until `release`. */
  payload(): Uint8Array {
    const [start, length] = [8 * (this.position + HEAD_DOUBLES), this.doubles[this.position + 1]];
    return length === 0 ? NO_BYTES : this.bytes.subarray(start, start + length);
  }

  /** The bytes as JSON, or nothing if there are none. */
  value<T>(): T | undefined {
    const bytes = this.payload();
    return bytes.length === 0 ? undefined : (JSON.parse(decoder.decode(bytes.slice())) as T);
  }

  release(): void {
    this.position += doublesOf(this.doubles[this.position + 1]);
    Atomics.store(this.control, READ, this.position);
  }
}

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

export const jsonOf = (value: unknown): Uint8Array => encoder.encode(JSON.stringify(value));
