/** `transfer`, and the records whose buffers it moves. */
import { isHeap } from '../../data/freed.js';
import { checked, Writer, type Attaching } from '../../data/objects/serialize.js';
import { invalid } from '../../errors.js';
import { show } from '../../wording.js';
import { arePlain, writeRecord, type RecordParts } from '../rpc/records.js';
import type { Memory, Outgoing } from './protocol.js';

/** The buffers that `transfer` has listed for a value. The next call or result that holds the value uses the entry up. */
const listed = new WeakMap<object, readonly ArrayBuffer[]>();

/** Whether `transfer` has been called since the last record was packed. */
let isAnyListed = false;

/** The buffers of calls that are waiting. They stay with the caller until a rank takes the call. */
const reserved = new WeakSet<ArrayBuffer>();

export function isDetached(buffer: ArrayBuffer): boolean {
  if (buffer.byteLength > 0) return false;
  try {
    new DataView(buffer);
    return false;
  } catch {
    return true;
  }
}

function checkBuffer(buffer: unknown, index: number): ArrayBuffer {
  if (buffer instanceof ArrayBuffer && buffer.byteLength > 0 && !isHeap(buffer)) return buffer;
  const name = `transfer: \`buffers[${index}]\``;
  const tag = (buffer as Partial<ArrayBufferLike> | null | undefined)?.[Symbol.toStringTag];
  if (ArrayBuffer.isView(buffer))
    throw invalid(`${name} is an array, but must be an ArrayBuffer. Pass its \`buffer\`.`);
  if (isHeap(buffer as ArrayBuffer))
    throw invalid(`${name} is the memory of an array from alloc, which cannot be moved.`);
  if (tag === 'SharedArrayBuffer')
    throw invalid(`${name} is a SharedArrayBuffer, which threads share without a transfer.`);
  if (tag !== 'ArrayBuffer') throw invalid(`${name} must be an ArrayBuffer, but is ${show(buffer)}.`);
  if (isDetached(buffer as ArrayBuffer)) throw invalid(`${name} has already been transferred.`);
  return buffer as ArrayBuffer;
}

/**
 * Marks an argument, a result or an item of a pool's method, or a part of one, so that its `buffers` are moved instead of copied.
 * It returns `value` itself. The buffers of an argument are moved only when a rank takes the call, so a call that is refused or
 * cancelled before that leaves them whole. Processes, and calls to all, get copies.
 */
export function transfer<Value extends object>(value: Value, buffers: readonly ArrayBufferLike[]): Value {
  if (typeof value !== 'object' || value === null)
    throw invalid(`transfer: \`value\` must be an array or another object, but is ${show(value)}.`);
  if (!Array.isArray(buffers))
    throw invalid(`transfer: \`buffers\` must be a list, such as [array.buffer], but is ${show(buffers)}.`);
  listed.set(value, Array.from(buffers, checkBuffer));
  isAnyListed = true;
  return value;
}

/** Attaches the buffers that `transfer` has listed, and leaves their bytes out of the record. */
class MovingWriter extends Writer {
  private movable: Set<ArrayBufferLike> | undefined = undefined;
  moved: ArrayBuffer[] | undefined = undefined;

  constructor(
    attaching: Attaching,
    private readonly mayMove: boolean,
  ) {
    super(attaching);
  }

  protected override open(value: unknown): void {
    const buffers = typeof value === 'object' && value !== null ? listed.get(value) : undefined;
    if (buffers !== undefined) {
      listed.delete(value as object);
      this.movable ??= new Set();
      if (this.mayMove) for (const buffer of buffers) this.movable.add(buffer);
    }
    super.open(value);
  }

  protected override isCopied(buffer: ArrayBufferLike): boolean {
    // The views of a resizable buffer are attached themselves, and so could not follow a buffer that `postMoving` replaces.
    if (this.movable?.has(buffer) !== true || (buffer as ArrayBuffer).resizable) return super.isCopied(buffer);
    this.moved ??= [];
    if (!this.moved.includes(buffer as ArrayBuffer)) this.moved.push(buffer as ArrayBuffer);
    return false;
  }
}

/** Where a record is going. */
export interface Destination {
  readonly memory: Memory;
  readonly isEveryRank?: boolean;
  /** Gives the memory for the record. */
  readonly allocate?: (bytes: number) => Uint8Array;
}

/** `what` names the values in an error. */
export function packRecord(what: string, record: RecordParts, to: Destination): Outgoing {
  const mayMove = to.memory !== 'processes' && to.isEveryRank !== true;
  const writer = new MovingWriter(to.memory === 'shared' ? 'shared memory' : 'nothing', mayMove);
  const write = (): Outgoing => {
    writeRecord(writer, record);
    return { bytes: writer.finish(to.allocate), attached: writer.attached, moved: writer.moved };
  };
  if (arePlain(record.values)) return write();
  // The early estimate of a value's size would count the buffers that are moved. The writer enforces the limit in any case.
  const estimated = isAnyListed && mayMove ? undefined : record.values;
  isAnyListed = false;
  return checked(what, estimated, write);
}

/** Throws if another waiting call is to move one of these buffers. */
export function reserve(name: string, buffers: readonly ArrayBuffer[]): void {
  if (buffers.some((buffer) => reserved.has(buffer)))
    throw invalid(`${name}: one of its buffers has already been transferred to another call, which has yet to start.`);
  for (const buffer of buffers) reserved.add(buffer);
}

export function release(buffers: readonly ArrayBuffer[]): void {
  for (const buffer of buffers) reserved.delete(buffer);
}

/** A buffer that holds the same bytes and can be moved. The given one is detached, if it can be. */
function takeOver(buffer: ArrayBuffer): ArrayBuffer {
  try {
    return structuredClone(buffer, { transfer: [buffer] });
  } catch {
    return buffer.slice(0);
  }
}

type Post = (attached: Outgoing['attached'], transfer: readonly object[]) => void;

/**
 * Sends a record by `post`, moving the listed buffers. A runtime refuses to move some, such as WebAssembly's memory and the one
 * that Node's short Buffers share, and says so only by throwing. Those are copied instead. Chromium has by then detached the
 * earlier buffers of the list, so several are first taken over one by one.
 */
export function postMoving({ bytes, attached, moved }: Outgoing, post: Post): void {
  if (moved === undefined) return post(attached, bytes.buffer instanceof ArrayBuffer ? [bytes.buffer] : []);
  if (moved.length > 1) {
    const taken = new Map<object, ArrayBuffer>(moved.map((buffer) => [buffer, takeOver(buffer)]));
    return post(
      attached!.map((one) => taken.get(one) ?? one),
      [...taken.values()],
    );
  }
  try {
    post(attached, moved);
  } catch {
    post(attached, []);
  }
}

/** A refused call uses up the marks on its arguments too, so that a later call does not move them unasked. */
export function forgetTransfers(args: readonly unknown[]): void {
  for (const value of args) listed.delete(value as object);
}
