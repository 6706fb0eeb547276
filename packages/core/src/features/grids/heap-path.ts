/** An exchange within a shared heap. `tools/kernels/cells/exchange.hpp` runs it, and describes its protocol. */
import { platform } from '#platform';
import { Status, type HeapAccess } from '../../backend/internal.js';
import { TuttiError } from '../../errors.js';
import { type Copier, messageBytes, packer, unpacker } from './copier.js';
import type { ExchangePath, Neighbour } from './pattern.js';
import type { ExchangeKernels, Scratch } from './scratch.js';

/** The words of the kernels' `Exchange` before its neighbours, and of each `Neighbour`. */
const [HEAD_WORDS, NEIGHBOUR_WORDS] = [7, 14];
const MUST_WAKE = 8;
/** Words with different writers lie this far apart, as processors fetch cache lines in pairs. */
const APART = 128;
/** `HeapAccess.giveBackAtEnd` takes no shorter block. */
const LEAST_BLOCK_BYTES = 64 * 1024;
/** A lent message of up to this many bytes has buffers too, into which it is packed if its receiver stays away. */
const MOST_SPARE_BYTES = 4 * 2 ** 20;
/** How long a rank that has received everything waits for its own cells to be taken, before it packs them. */
const LEND_MS = 0.5;

export interface HeapNeighbour extends Neighbour {
  /** Whether the neighbour copies this rank's cells straight from their arrays. */
  readonly lends: boolean;
  /**
   * The copies by which this rank takes the neighbour's cells straight from their arrays, if it does. All of them are
   * in the copier's table.
   */
  readonly take: Copier | undefined;
}

/** The addresses of what a rank keeps for one neighbour to read. A lent message may have no buffers. */
export interface Outbox {
  readonly signals: number;
  readonly buffers: readonly number[];
}

const aligned = (bytes: number): number => Math.ceil(bytes / APART) * APART;

export class HeapPath implements ExchangePath {
  private readonly kernels: ExchangeKernels;
  private readonly address: number;
  /** By the parity of an exchange's number, the copies that JavaScript makes before it and after it. */
  private readonly before: (() => void)[][] = [[], []];
  private readonly after: (() => void)[][] = [[], []];
  private readonly lends: boolean;
  private readonly halted: Int32Array;
  private parity = 0;
  private idleSince = 0;

  /** Lays out the outboxes. Gives nothing if the heap has no room for them. */
  static reserve(
    heap: HeapAccess,
    scratch: Scratch,
    neighbours: readonly HeapNeighbour[],
    isCollective: boolean,
  ): HeapPath | undefined {
    let end = aligned(4 * (HEAD_WORDS + NEIGHBOUR_WORDS * neighbours.length));
    const next = (bytes: number): number => {
      const start = end;
      end += aligned(bytes);
      return start;
    };
    const offsets = neighbours.map(({ sends, lends }) => {
      const bytes = messageBytes(sends);
      const signals = next(APART);
      if (lends && (isCollective || bytes > MOST_SPARE_BYTES)) return { signals, buffers: [] };
      const first = next(bytes);
      return { signals, buffers: [first, isCollective ? first : next(bytes)] };
    });
    const block = scratch.takeInHeap(Math.max(end + 2 * APART, LEAST_BLOCK_BYTES));
    if (block === undefined) return undefined;
    const base = aligned(block.byteOffset + 8);
    const outboxes = offsets.map(({ signals, buffers }) => ({
      signals: base + signals,
      buffers: buffers.map((at) => base + at),
    }));
    for (const { signals } of outboxes) new Uint8Array(block.buffer, signals, APART).fill(0);
    return new HeapPath(heap, scratch, neighbours, block, outboxes);
  }

  private constructor(
    private readonly heap: HeapAccess,
    private readonly scratch: Scratch,
    private readonly neighbours: readonly HeapNeighbour[],
    private readonly block: Uint8Array,
    readonly outboxes: readonly Outbox[],
  ) {
    this.kernels = scratch.kernels;
    this.address = aligned(block.byteOffset + 8) | 0;
    this.lends = neighbours.some(({ lends }) => lends);
    this.halted = new Int32Array(block.buffer, heap.haltedAt, 1);
  }

  /** `theirs` has each neighbour's outbox for this rank, and `own` the copies within this rank. */
  open(theirs: readonly Outbox[], own: Copier): this {
    const { heap, scratch, block, outboxes } = this;
    const copiersOf = ({ buffers }: Outbox, pieces: Neighbour['sends'], copierOf: typeof packer): Copier[] =>
      buffers.map((address) => copierOf(pieces, new Uint8Array(block.buffer, address, messageBytes(pieces)), scratch));
    const words = this.neighbours.flatMap(({ rank, sends, receives, lends, take }, i) => {
      const packs = copiersOf(outboxes[i], sends, packer);
      const unpacks = copiersOf(theirs[i], receives, unpacker);
      // JavaScript cannot tell whether a lent message was packed after all.
      if (take !== undefined && unpacks.some(({ others }) => others.length > 0))
        throw new TuttiError('ERR_OUT_OF_MEMORY', 'the heap has no room for the tables of an exchange.');
      packs.forEach(({ others }, parity) => this.before[parity].push(...others));
      unpacks.forEach(({ others }, parity) => this.after[parity].push(...others));
      const tables = [packs[0], packs[1], unpacks[0], unpacks[1], take].map((copier) => copier?.table ?? 0);
      const flags = [lends, take !== undefined, packs.length > 0].map(Number);
      return [outboxes[i].signals, theirs[i].signals, heap.asleepAt(rank), ...flags, ...tables, 0, 0, 0];
    });
    for (const copies of this.before) copies.push(...own.others);
    const head = [heap.haltedAt, own.table, this.neighbours.length, 0, 0, 0, 0];
    new Int32Array(block.buffer, this.address >>> 0, HEAD_WORDS + words.length).set([...head, ...words]);
    return this;
  }

  begin(spinCount: number): Status {
    this.parity ^= 1;
    this.idleSince = 0;
    const copies = this.before[this.parity];
    for (let i = 0; i < copies.length; i++) copies[i]();
    return this.settle(this.kernels.beginExchange(this.address, spinCount));
  }

  resume(spinCount: number): Status {
    const stopsLending = this.idleSince !== 0 && platform.now() > this.idleSince + LEND_MS;
    const status = this.settle(this.kernels.resumeExchange(this.address, spinCount, stopsLending));
    if (this.lends) this.idleSince = status === Status.Waiting ? this.idleSince || platform.now() : 0;
    return status;
  }

  private settle(result: number): Status {
    if (result >= MUST_WAKE) for (const { rank } of this.neighbours) this.heap.wake(rank);
    const status: Status = result % MUST_WAKE;
    const copies = this.after[this.parity];
    if (status !== Status.Done || copies.length === 0) return status;
    for (let i = 0; i < copies.length; i++) copies[i]();
    // A neighbour that has failed may have freed the buffer that was just read.
    return Atomics.load(this.halted, 0) === 0 ? Status.Done : Status.Waiting;
  }

  awaited(): number[] {
    return this.neighbours.filter((_, i) => this.kernels.waitsFor(this.address, i) !== 0).map(({ rank }) => rank);
  }

  free(isQuiet: boolean): void {
    if (!isQuiet) {
      this.scratch.disown(this.block);
      this.heap.giveBackAtEnd(this.block);
    }
    this.scratch.free();
  }
}
