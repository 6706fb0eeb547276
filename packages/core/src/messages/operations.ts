/** A point-to-point message, as its sender and its receiver see it. */
import { Cell } from '../backend/internal.js';
import type { Given } from '../checks.js';
import { DTYPES, TYPES, type ElementType, type TypedArray } from '../data/dtypes.js';
import { Failure } from '../runtime/handle.js';
import { Operation, type Scope } from '../runtime/operation.js';
import type { MessageScope } from './mailbox.js';
import { ANY, type Matchable } from './match-queue.js';

/** The type number of a serialised object, whose count is in bytes. */
export const OBJECT = 0xff;
/** The type number of the few bytes that offer a message which is on a device. */
export const DEVICE_OFFER = 0xfe;

/** What a receive resolves to. */
export interface Received {
  readonly from: number | null;
  readonly tag: number;
  readonly count: number;
}

/** What a receive is matched against. */
export class Envelope implements Matchable {
  position = 0;

  /**
   * `bytes` is the data of an eager message. Any other's data stays with the sender, which knows the message by the
   * number `offer` and may have `lent` its address in the heap.
   */
  constructor(
    readonly from: number,
    readonly tag: number,
    readonly typeId: number,
    readonly count: number,
    public bytes: Uint8Array | undefined,
    readonly offer: number,
    readonly lent = 0,
  ) {}
}

const ELEMENT_BYTES = DTYPES.map((name) => TYPES[name].bytes);

export function byteLengthOf(typeId: number, count: number): number {
  return typeId >= DEVICE_OFFER ? count : count * ELEMENT_BYTES[typeId];
}

/** The body of an offer's note is its number among the sender's offers to that rank. */
export const offerBody = (offer: number): Uint8Array => new Uint8Array(Float64Array.of(offer).buffer);
export const offerNumberOf = (body: Uint8Array): number => new Float64Array(new Uint8Array(body).buffer)[0];

export const describePeer = (rankOrTag: number | null): string => (rankOrTag === ANY ? 'any' : String(rankOrTag));

export function describeContent(typeId: number, count: number | undefined): string {
  if (typeId === DEVICE_OFFER) return 'a device buffer';
  return typeId === OBJECT ? 'an object' : `${DTYPES[typeId]} x ${count}`;
}

export class Send extends Operation {
  readonly typeId: number;
  readonly count: number;
  /** On a shared heap: what has gone into the ring so far, and the number of its offer. */
  sent = Cell.Empty;
  offer = 0;

  /** Without a `type`, `data` is a serialised object. */
  constructor(
    scope: Scope,
    readonly to: number,
    readonly tag: number,
    type: ElementType | undefined,
    readonly data: TypedArray,
    options: Given,
  ) {
    super(scope, type === undefined ? 'sendObject' : 'send', options, scope.context.timeoutMs);
    this.typeId = type?.id ?? OBJECT;
    this.count = data.length;
  }

  describe(): string {
    return `${this.where}(${describeContent(this.typeId, this.count)}, to ${this.to}, tag ${this.tag})`;
  }

  override waitsFor(): number[] {
    return [this.to];
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    visit(this.data, false);
  }
}

export class Recv extends Operation implements Matchable {
  declare readonly scope: MessageScope;
  position = 0;
  readonly typeId: number;
  readonly capacity: number | undefined;
  /** The user gave `timeoutMs: Infinity`, so a long wait is meant and gets no warning. */
  readonly waitsForever: boolean;
  /**
   * Who sent the matching message, and when its data began to move. A matched receive can no longer be cancelled alone.
   */
  matched: { readonly from: number; readonly at: number } | undefined = undefined;

  /** Without `out`, it receives an object. */
  constructor(
    scope: MessageScope,
    readonly from: number,
    readonly tag: number,
    type: ElementType | undefined,
    readonly out: TypedArray | undefined,
    options: Given,
    where = out === undefined ? 'recvObject' : 'recv',
  ) {
    super(scope, where, options, Infinity);
    this.typeId = type?.id ?? OBJECT;
    this.capacity = out?.length;
    this.waitsForever = options.timeoutMs === Infinity;
  }

  fits(typeId: number, count: number): boolean {
    return typeId === this.typeId && count <= (this.capacity ?? Infinity);
  }

  describe(): string {
    const content = describeContent(this.typeId, this.capacity);
    return `${this.where}(${content}, from ${describePeer(this.from)}, tag ${describePeer(this.tag)})`;
  }

  override waitsFor(): number[] {
    const from = this.matched?.from ?? this.from;
    return from === ANY ? [] : [from];
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    if (this.out !== undefined) visit(this.out, true);
  }

  override interrupt(): void {
    if (this.matched === undefined) this.scope.context.mailbox.cancel(this, new Failure(this.abortError()));
  }
}

/** A probe waits as a receive does, in the same order, but does not take the message that it matches. */
export class Probe extends Recv {
  constructor(scope: MessageScope, from: number, tag: number, options: Given) {
    super(scope, from, tag, undefined, undefined, options, 'probe');
  }

  override describe(): string {
    return `probe(from ${describePeer(this.from)}, tag ${describePeer(this.tag)})`;
  }

  report({ from, tag, typeId, count }: Envelope): void {
    this.result = { from, tag, dtype: typeId === OBJECT ? 'object' : DTYPES[typeId], count };
    this.succeed();
  }
}
