/**
 * Access by notes, which the target serves from its event loop. A request carries the window's number, what is asked
 * and an offset. Replies come in the order of their requests, so they carry only the window's number.
 */
import { platform } from '#platform';
import type { HostMemory } from '../backend/link.js';
import { NO_BYTES } from '../data/arrays.js';
import { bytesAt } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { lengthOf } from '../data/getters.js';
import { invalid } from '../errors.js';
import type { Context } from '../runtime/context.js';
import { NoteKind, type Note } from '../runtime/notes.js';
import { MAX_PIECE_BYTES, MAX_TIMES, type Carrier, type Post } from './carrier.js';
import { UPDATES, type Bits, type CellType, type Update } from './cells.js';

export enum Ask {
  Put,
  /** The body is the length, as a u32. */
  Get,
  /** The body is entries, and the reply what the last one's cell held. */
  Updates,
  /** A tile of an array's batch, which `arrays/message-way.ts` explains. */
  Cells,
  /** The body is operands. An update's place in `UPDATES` is added to this. */
  Accumulate,
}

/** An entry: the cell's index as an f64, the update and how many times as u32s, the operand, and the expected bits. */
const ENTRY_BYTES = 32;
const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** The target's side. It trusts nothing in a request. */
export class Server {
  private readonly integers: Int32Array | undefined;

  constructor(
    private readonly local: TypedArray,
    private readonly cells: CellType | undefined,
    private readonly memory: HostMemory,
  ) {
    this.integers = cells?.view(local);
  }

  /** Returns the reply, which is valid until the next request. */
  serve({ b: ask, c: offset, body }: Pick<Note, 'b' | 'c' | 'body'>): Uint8Array {
    if (ask === (Ask.Updates as number)) return this.update(body);
    const length = ask === (Ask.Get as number) ? viewOf(body).getUint32(0, true) : body.length;
    if (
      !Number.isInteger(offset) ||
      offset < 0 ||
      offset + length > this.local.byteLength ||
      length > MAX_PIECE_BYTES
    ) {
      throw invalid(`it reaches ${length} bytes at ${offset} of a window of ${this.local.byteLength} bytes.`);
    }
    const place = bytesAt(this.local, offset, length);
    if (ask === (Ask.Get as number)) return place;
    if (ask !== (Ask.Put as number)) this.accumulate(UPDATES[ask - Ask.Accumulate], place, body);
    else if (body.buffer === place.buffer) place.set(body);
    else platform.copy(place, body);
    return NO_BYTES;
  }

  /** Only this thread touches a part that is served, so a plain fold is atomic. */
  private accumulate(update: Update | undefined, place: Uint8Array, body: Uint8Array): void {
    const type = this.cells?.type;
    const isAligned = type !== undefined && place.byteOffset % type.bytes === 0 && body.length % type.bytes === 0;
    if (!isAligned || update === undefined || update === 'load' || update === 'compareExchange')
      throw invalid('it accumulates what is not whole cells, or by an op that does not exist.');
    if (update === 'swap') return platform.copy(place, body);
    const op = update === 'add' ? 'sum' : update;
    const operands = body.byteOffset % type.bytes === 0 ? body : new Uint8Array(body);
    this.memory.fold(
      { dtype: type.name, op, prefixes: false, ranks: 2, scales: undefined },
      [place, operands],
      [place],
    );
  }

  private update(body: Uint8Array): Uint8Array {
    const { cells, integers } = this;
    if (cells === undefined || integers === undefined) throw invalid('it is an atomic on a window that has none.');
    const view = viewOf(body);
    let previous = cells.zero;
    for (let at = 0; at < body.length; at += ENTRY_BYTES) {
      const [index, update, times] = [
        view.getFloat64(at, true),
        UPDATES.at(view.getUint32(at + 8, true)),
        view.getUint32(at + 12, true),
      ];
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
      const [operand, expected] = [cells.read(body, at + 16), cells.read(body, at + 24)];
      for (let i = 0; i < times; i++) previous = cells.apply(integers, update, index, operand, expected);
    }
    const reply = new Uint8Array(cells.type.bytes);
    cells.write(previous, reply, 0);
    return reply;
  }
}

export class MessageCarrier implements Carrier {
  readonly batch = 4096;
  readonly accumulatedBytes = MAX_PIECE_BYTES;
  private readonly awaited: ((reply: Uint8Array) => void)[] = [];

  /** `own` is given for this rank's own part. */
  constructor(
    private readonly context: Context,
    private readonly window: number,
    private readonly rank: number,
    private readonly cells: CellType | undefined,
    private readonly own: Server | undefined,
  ) {}

  get isWaiting(): boolean {
    return this.awaited.length > 0;
  }

  put(offset: number, bytes: Uint8Array, done: () => void): void {
    this.ask(Ask.Put, offset, bytes, done);
  }

  get(offset: number, into: Uint8Array, done: () => void): void {
    const { length } = into;
    this.ask(Ask.Get, offset, new Uint8Array(Uint32Array.of(length).buffer), (reply) => {
      if (reply.length !== length) throw invalid(`it has ${reply.length} bytes where ${length} were asked for.`);
      if (lengthOf(into) === length) platform.copy(into, reply);
      done();
    });
  }

  accumulate(update: Update, offset: number, operands: Uint8Array, done: () => void): void {
    this.ask(Ask.Accumulate + UPDATES.indexOf(update), offset, operands, done);
  }

  update(update: Update, index: number, operand: Bits, expected: Bits, done: (previous: Bits) => void): void {
    const body = this.entries([{ update, index, operand, times: 1 }]);
    this.cells!.write(expected, body, 24);
    this.ask(Ask.Updates, 0, body, (reply) => done(this.cells!.read(reply, 0)));
  }

  post(posts: readonly Post[], done: () => void): void {
    this.ask(Ask.Updates, 0, this.entries(posts), done);
  }

  private entries(posts: readonly Post[]): Uint8Array {
    const body = new Uint8Array(posts.length * ENTRY_BYTES);
    const view = viewOf(body);
    posts.forEach(({ update, index, operand, times }, i) => {
      view.setFloat64(i * ENTRY_BYTES, index, true);
      view.setUint32(i * ENTRY_BYTES + 8, UPDATES.indexOf(update), true);
      view.setUint32(i * ENTRY_BYTES + 12, times, true);
      this.cells!.write(operand, body, i * ENTRY_BYTES + 16);
    });
    return body;
  }

  ask(ask: Ask, offset: number, body: Uint8Array, replied: (reply: Uint8Array) => void): void {
    const { context, own } = this;
    if (own === undefined) {
      this.awaited.push(replied);
      context.peers.watch(this.rank);
      return context.notes.post(this.rank, NoteKind.WindowRequest, this.window, ask, offset, body);
    }
    // An access to a rank's own part settles only after peers' requests have been served, so that a loop of such
    // accesses cannot starve the peers.
    const reply = own.serve({ b: ask, c: offset, body }).slice();
    const finish = (): void => void (context.failure === undefined && replied(reply));
    if (context.link.progress === undefined) return platform.defer(finish);
    context.session.poll();
    finish();
  }

  receive(reply: Uint8Array): void {
    const replied = this.awaited.shift();
    if (replied === undefined) throw invalid('it answers no request.');
    replied(reply);
  }
}
