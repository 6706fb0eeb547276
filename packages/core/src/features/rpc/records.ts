/**
 * What pools and services send: records of calls and of their answers, several to a batch.
 * A record is its kind, the call's number, the method's index, a count of values, and the values.
 */
import { platform } from '#platform';
import type { TuttiError } from '../../errors.js';
import { Reader } from '../../data/objects/deserialize.js';
import type { Packed } from '../../data/objects/format.js';
import { checked, Writer } from '../../data/objects/serialize.js';
import { packThrown } from '../../data/objects/thrown.js';

export enum Kind {
  Call,
  /** A call that is answered only if it throws. */
  Post,
  Value,
  /** Its value is from `packThrown`. */
  Thrown,
  /** The kinds from here on are only for pools, whose `protocol.ts` explains them. This one is an item of a stream. */
  Item,
  /** The rank has stopped waiting for a cancelled call. */
  Dropped,
  /** The rank could start another call. */
  Ready,
  /** The rank has claimed a call whose arguments are still with the pool. */
  Fetch,
  /** The reply to a probe. In the place of a method it has the number of dropped calls whose methods are still running. */
  Probed,
}

export interface RecordParts {
  readonly kind: Kind;
  readonly id: number;
  readonly method: number;
  readonly values: readonly unknown[];
}

/** A record's values where none can change before they are written, and otherwise the whole record as bytes. */
export type Payload = readonly unknown[] | Packed;

export const isPacked = (payload: Payload): payload is Packed => !Array.isArray(payload);

/** What a record counts for against a limit, before it is sent. */
export const bytesIn = (payload: Payload): number => (isPacked(payload) ? payload.bytes.length : 0);

/** A batch is sent once it is this long, and a longer record goes alone. */
const BATCH_BYTES = 32 * 1024;
const LONGEST_PLAIN_STRING = 1024;

function isPlain(value: unknown): boolean {
  if (typeof value === 'string') return value.length <= LONGEST_PLAIN_STRING;
  return typeof value === 'number' || typeof value === 'boolean' || value === undefined || value === null;
}

export function writeRecord(writer: Writer, { kind, id, method, values }: RecordParts): void {
  const { out } = writer;
  out.count(kind);
  out.count(id);
  out.count(method);
  out.count(values.length);
  for (let i = 0; i < values.length; i++) writer.value(values[i]);
}

/** `what` names the values in an error. */
export function encode(what: string, kind: Kind, id: number, method: number, values: readonly unknown[]): Packed {
  return checked(what, values, () => {
    const writer = new Writer();
    writeRecord(writer, { kind, id, method, values });
    return { bytes: writer.finish() };
  });
}

/** Numbers and short strings cannot change or be refused, so they need neither a check nor a writer of their own. */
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
    if (isPacked(payload) && payload.bytes.length > BATCH_BYTES) {
      const { length } = payload.bytes;
      this.flush();
      this.send(payload.bytes);
      return length;
    }
    const { writer } = this;
    const before = writer.out.length;
    if (isPacked(payload)) writer.out.raw(payload.bytes);
    else writeRecord(writer, { kind, id, method, values: payload });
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

/** A call's arguments, or why this runtime could not make them. */
export type Arguments = unknown[] | TuttiError;

/** Throws if the batch is malformed. `bytes` is a record's length. A result that cannot be made here counts as a throw. */
export function readRecords(
  batch: Uint8Array,
  attached: readonly object[] | undefined,
  take: (kind: Kind, id: number, method: number, values: Arguments, bytes: number) => void,
): void {
  for (const reader = new Reader(batch, attached, platform.copy); reader.at < batch.length;) {
    const start = reader.at;
    const kind: Kind = reader.count();
    const id = reader.count();
    const method = reader.count();
    const values: unknown[] = [];
    for (let left = reader.count(); left > 0; left--) values.push(reader.value());
    const problem = reader.end();
    const bytes = reader.at - start;
    if (problem === undefined || kind === Kind.Call || kind === Kind.Post)
      take(kind, id, method, problem ?? values, bytes);
    else take(Kind.Thrown, id, method, [packThrown(problem)], bytes);
  }
}
