/** The target's side of access by notes. A rank serves its part of a window, or its progress thread does. */
import { platform } from '#platform';
import type { HostMemory } from '../backend/link.js';
import { NO_BYTES } from '../data/arrays.js';
import { bytesAt } from '../data/bytes.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { Word } from '../transport/thread/protocol.js';
import type { Note } from '../runtime/notes.js';
import { CellType, UPDATES, type Update } from './cells.js';

/** The most bytes that one request moves. A longer access is cut into pieces. */
export const MAX_PIECE_BYTES = 256 * 1024;
/** The most times that one entry may repeat its update. */
export const MAX_TIMES = 1024;

export enum RequestKind {
  Put,
  /** The body is the length, as a u32. */
  Get,
  /** The body is a list of entries. The reply is the previous value of the last entry's cell. */
  Updates,
  /** A tile of an array's batch, which `arrays/note-mover.ts` explains. */
  Cells,
  /** The body is operands. An update's index in `UPDATES` is added to this. */
  Accumulate,
}

/** An entry: the cell's index as an f64, the update and how many times as u32s, the operand, and the expected bits. */
export const ENTRY_BYTES = 32;
/**
 * How long a thread sleeps before it tries the lock again. The lock is held for one request and is seldom contended, so
 * releasing it wakes nobody.
 */
const LOCK_RETRY_MS = 0.02;

export const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Applies peers' requests to this rank's part. It checks everything in a request. */
export class Server {
  private readonly cells: CellType | undefined;
  private readonly integers: Int32Array | undefined;

  /**
   * `words` is the progress thread's shared state, which has the lock. It is given where both that thread and the rank
   * may serve the part.
   */
  constructor(
    type: ElementType,
    private readonly local: TypedArray,
    private readonly memory: HostMemory,
    private readonly words: Int32Array | undefined,
  ) {
    this.cells = type.bytes >= 4 ? new CellType(type) : undefined;
    this.integers = this.cells?.view(local);
  }

  /** Returns the reply, which is valid until the next request. */
  serve(request: Pick<Note, 'b' | 'c' | 'body'>): Uint8Array {
    const { words } = this;
    if (words === undefined) return this.answer(request);
    while (Atomics.compareExchange(words, Word.WindowLock, 0, 1) === 1)
      Atomics.wait(words, Word.WindowLock, 1, LOCK_RETRY_MS);
    try {
      return this.answer(request);
    } finally {
      Atomics.store(words, Word.WindowLock, 0);
    }
  }

  private answer({ b: kind, c: offset, body }: Pick<Note, 'b' | 'c' | 'body'>): Uint8Array {
    if (kind === (RequestKind.Updates as number)) return this.update(body);
    const length = kind === (RequestKind.Get as number) ? viewOf(body).getUint32(0, true) : body.length;
    if (
      !Number.isInteger(offset) ||
      offset < 0 ||
      offset + length > this.local.byteLength ||
      length > MAX_PIECE_BYTES
    ) {
      throw invalid(`it reaches ${length} bytes at ${offset} of a window of ${this.local.byteLength} bytes.`);
    }
    const target = bytesAt(this.local, offset, length);
    if (kind === (RequestKind.Get as number)) return target;
    if (kind !== (RequestKind.Put as number)) this.accumulate(UPDATES[kind - RequestKind.Accumulate], target, body);
    else if (body.buffer === target.buffer) target.set(body);
    else platform.copy(target, body);
    return NO_BYTES;
  }

  /** One thread at a time serves a part, so a plain fold is atomic. */
  private accumulate(update: Update | undefined, target: Uint8Array, body: Uint8Array): void {
    const type = this.cells?.type;
    const isAligned = type !== undefined && target.byteOffset % type.bytes === 0 && body.length % type.bytes === 0;
    if (!isAligned || update === undefined || update === 'load' || update === 'compareExchange')
      throw invalid('it accumulates what is not whole cells, or by an op that does not exist.');
    if (update === 'swap') return platform.copy(target, body);
    const op = update === 'add' ? 'sum' : update;
    const operands = body.byteOffset % type.bytes === 0 ? body : new Uint8Array(body);
    this.memory.fold(
      { dtype: type.name, op, prefixes: false, ranks: 2, scales: undefined },
      [target, operands],
      [target],
    );
  }

  private update(body: Uint8Array): Uint8Array {
    const { cells, integers } = this;
    if (cells === undefined || integers === undefined) throw invalid('it is an atomic on a window that has none.');
    const view = viewOf(body);
    let previous = cells.zero;
    for (let at = 0; at < body.length; at += ENTRY_BYTES) {
      const index = view.getFloat64(at, true);
      const update = UPDATES.at(view.getUint32(at + 8, true));
      const times = view.getUint32(at + 12, true);
      if (
        !Number.isInteger(index) ||
        index < 0 ||
        index >= integers.length ||
        update === undefined ||
        times > MAX_TIMES
      ) {
        throw invalid(
          `it is an atomic on cell ${index} of a window of ${integers.length}, or one that does not exist.`,
        );
      }
      const operand = cells.read(body, at + 16);
      const expected = cells.read(body, at + 24);
      for (let i = 0; i < times; i++) previous = cells.apply(integers, update, index, operand, expected);
    }
    const reply = new Uint8Array(cells.type.bytes);
    cells.write(previous, reply, 0);
    return reply;
  }
}
