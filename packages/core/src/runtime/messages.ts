/** A point-to-point message, as its sender and its receiver see it. */
import type { Given } from '../checks.js';
import { DTYPES, TYPES, type ElementType, type TypedArray } from '../data/dtypes.js';
import { Failure } from './handle.js';
import { Operation, type Scope } from './operation.js';

export const ANY = -1;
/** In place of a dtype's number, for a serialised object, whose count is in bytes. */
export const OBJECT = 0xff;

/** What a receive is matched against. */
export interface Envelope {
  readonly from: number;
  readonly tag: number;
  readonly typeId: number;
  readonly count: number;
  /** The bytes themselves, the key under which they wait on the link, or this rank's own send. */
  readonly content: Uint8Array | number | Send;
}

export function byteLengthOf({ typeId, count }: Pick<Envelope, 'typeId' | 'count'>): number {
  return typeId === OBJECT ? count : count * TYPES[DTYPES[typeId]].bytes;
}

export function describeContent(typeId: number, count: number | undefined): string {
  return typeId === OBJECT ? 'an object' : `${DTYPES[typeId]} x ${count}`;
}

export class Send extends Operation {
  readonly typeId: number;
  readonly count: number;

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

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    visit(this.data, false);
  }
}

export class Recv extends Operation {
  readonly typeId: number;
  readonly capacity: number | undefined;
  /** Once matched, it can no longer be cancelled alone. */
  matched: { readonly from: number; readonly at: number } | undefined;

  /** Without `out`, it receives an object. */
  constructor(
    scope: Scope,
    readonly from: number,
    readonly tag: number,
    type: ElementType | undefined,
    readonly out: TypedArray | undefined,
    options: Given,
  ) {
    super(scope, out === undefined ? 'recvObject' : 'recv', options, Infinity);
    this.typeId = type?.id ?? OBJECT;
    this.capacity = out?.length;
  }

  accepts({ from, tag }: Envelope): boolean {
    return (this.from === ANY || this.from === from) && (this.tag === ANY || this.tag === tag);
  }

  describe(): string {
    const [from, tag] = [this.from, this.tag].map((value) => (value === ANY ? 'any' : value));
    return `${this.where}(${describeContent(this.typeId, this.capacity)}, from ${from}, tag ${tag})`;
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    if (this.out !== undefined) visit(this.out, true);
  }

  override interrupt(): void {
    if (this.matched === undefined) this.scope.context.mailbox.cancel(this, new Failure(this.abortError()));
  }
}
