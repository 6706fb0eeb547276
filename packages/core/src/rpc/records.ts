/**
 * What pools and services send: records of calls and of their answers, several to a batch.
 * A record is its kind, the call's number, the method's index, a count of values, and the values.
 */
import { platform } from '#platform';
import { checkObjectSize, leastSizeOf } from '../data/object-size.js';
import { invalid, TuttiError } from '../errors.js';
import { Reader } from '../objects/deserialize.js';
import { Writer } from '../objects/serialize.js';
import { messageOf } from '../wording.js';

export enum Kind {
  Call,
  /** A call that is answered only if it throws. */
  Post,
  Value,
  /** Its value is from `packThrown`. */
  Thrown,
}

/** A record's values where none can change before they are written, and otherwise the whole record as bytes. */
export type Payload = readonly unknown[] | Uint8Array;

/** A batch is sent once it is this long, and a longer record goes alone. */
const BATCH_BYTES = 32 * 1024;
const LONGEST_PLAIN_STRING = 1024;

function isPlain(value: unknown): boolean {
  if (typeof value === 'string') return value.length <= LONGEST_PLAIN_STRING;
  return typeof value === 'number' || typeof value === 'boolean' || value === undefined || value === null;
}

function write(writer: Writer, kind: Kind, id: number, method: number, values: readonly unknown[]): void {
  const { out } = writer;
  out.count(kind);
  out.count(id);
  out.count(method);
  out.count(values.length);
  for (let i = 0; i < values.length; i++) writer.value(values[i]);
}

/** `what` names the values in an error. `allocate` gives the memory for the record. */
export function encode(
  what: string,
  kind: Kind,
  id: number,
  method: number,
  values: readonly unknown[],
  allocate?: (bytes: number) => Uint8Array,
): Uint8Array {
  try {
    checkObjectSize(what, leastSizeOf(values));
    const writer = new Writer();
    write(writer, kind, id, method, values);
    return writer.out.finish(allocate);
  } catch (cause) {
    throw cause instanceof TuttiError ? cause : invalid(`${what} cannot be cloned: ${messageOf(cause)}`, cause);
  }
}

/** Numbers and short strings need no copy, and no writer of their own, which would cost more than all the rest of a post. */
export const arePlain = (values: readonly unknown[]): boolean => values.every(isPlain);

/** The records for one peer. They are sent in order, once the code that is adding them has ended or a batch is full. */
export class Outbox {
  private writer = new Writer();
  private isScheduled = false;

  constructor(
    private readonly send: (batch: Uint8Array) => void,
    private readonly schedule: (flush: () => void) => void,
  ) {}

  /** Returns the record's length. */
  add(kind: Kind, id: number, method: number, payload: Payload): number {
    if (payload instanceof Uint8Array && payload.length > BATCH_BYTES) {
      const { length } = payload;
      this.flush();
      this.send(payload);
      return length;
    }
    const { writer } = this;
    const before = writer.out.length;
    if (payload instanceof Uint8Array) writer.out.raw(payload);
    else write(writer, kind, id, method, payload);
    const after = writer.out.length;
    if (after >= BATCH_BYTES) this.flush();
    else if (!this.isScheduled) {
      this.isScheduled = true;
      this.schedule(this.flushScheduled);
    }
    return after - before;
  }

  private readonly flushScheduled = (): void => {
    this.isScheduled = false;
    this.flush();
  };

  flush(): void {
    const { out } = this.writer;
    if (out.length === 0) return;
    this.writer = new Writer();
    this.send(out.finish());
  }
}

/** Throws if the batch is malformed. `bytes` is a record's length. */
export function readRecords(
  batch: Uint8Array,
  take: (kind: Kind, id: number, method: number, values: unknown[], bytes: number) => void,
): void {
  for (const reader = new Reader(batch, platform.copy); reader.at < batch.length; reader.forget()) {
    const start = reader.at;
    const kind: Kind = reader.count();
    const id = reader.count();
    const method = reader.count();
    const values: unknown[] = [];
    for (let left = reader.count(); left > 0; left--) values.push(reader.value());
    take(kind, id, method, values, reader.at - start);
  }
}
