/**
 * A short reduction that a loop makes again and again, in one of the two slots. Its descriptor is in place already, and
 * its addresses, views and kernel tables are worked out once, which halves the time of the call.
 */
import { copyBytes, type EngineCall } from '@tutti/core/backend';
import { OUTSIDE } from '../heap/heap.js';
import type { Kernel } from '../heap/kernels.js';
import { Seat, Slot, type Board } from './board.js';

/** Moves the same bytes each time. A few whole words are moved sooner than any function could be called. */
class Move {
  private readonly targetWords: Int32Array | undefined;
  private readonly sourceWords: Int32Array | undefined;
  private readonly count: number;

  constructor(
    private readonly target: Uint8Array,
    private readonly source: Uint8Array,
  ) {
    const { length } = source;
    const byWords = length <= 32 && ((target.byteOffset | source.byteOffset | length) & 3) === 0;
    this.count = byWords ? length / 4 : 0;
    [this.targetWords, this.sourceWords] = [target, source].map(({ buffer, byteOffset }) =>
      byWords ? new Int32Array(buffer, byteOffset, this.count) : undefined,
    );
  }

  run(): void {
    const { targetWords, sourceWords, count } = this;
    if (count === 0) copyBytes(this.target, this.source);
    else for (let i = 0; i < count; i++) targetWords![i] = sourceWords![i];
  }
}

export const MOST_RERUN_RANKS = 16;

export class Rerun {
  private readonly words: Int32Array;
  private readonly ownSlot: number;
  private readonly otherSlot: number;
  private readonly peerSlots: number[];
  private readonly descriptor: number[];
  private readonly load: Move;
  private readonly store: Move | undefined;
  private readonly kernel: Kernel;
  private readonly table: number;
  private readonly sources: number;
  private readonly bytes: number;

  /** `payloads` has the address of each rank's input, and `ownPayload` where peers read this rank's. */
  constructor(
    private readonly board: Board,
    readonly call: EngineCall,
    parity: number,
    payloads: Uint32Array,
    ownPayload: number,
  ) {
    const { heap, words, rank, slots, seats } = board;
    const { plan } = call;
    const [input, output] = [call.input!, call.output!].map(
      ({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength),
    );
    const outputAt = heap.addressOf(call.output!);
    this.words = words;
    this.ownSlot = slots[parity][rank];
    this.otherSlot = slots[1 - parity][rank];
    this.peerSlots = [...slots[parity]].filter((_, other) => other !== rank);
    this.descriptor = [...plan.descriptor];
    this.kernel = heap.kernels.find(plan.type.name, plan.kernel!, false);
    this.sources = plan.endSource;
    this.bytes = output.length;
    this.load = new Move(heap.view(ownPayload, input.length), input);
    this.store = outputAt === OUTSIDE ? new Move(output, heap.view(heap.tile, this.bytes)) : undefined;
    // The table is the target's address, and then the sources'.
    const table = seats[rank] + Seat.RERUN_TABLE + parity * (MOST_RERUN_RANKS + 1);
    words[table] = outputAt === OUTSIDE ? heap.tile : outputAt;
    payloads.forEach(
      (at, source) => (words[table + 1 + source] = at + (plan.collective.splitsInput ? rank * this.bytes : 0)),
    );
    this.table = (4 * table) | 0;
  }

  announce(round: number): void {
    this.load.run();
    Atomics.store(this.words, this.ownSlot + Slot.ROUND, round);
  }

  /** Returns false, with nothing changed, if some peer has not arrived within so many looks or has made another call. */
  finish(round: number, looks: number): boolean {
    const { words, peerSlots, descriptor, board, table } = this;
    let differs = 0;
    for (let i = 0; i < peerSlots.length; i++) {
      const slot = peerSlots[i];
      while (Atomics.load(words, slot + Slot.ROUND) !== round) if (--looks <= 0) return false;
      const at = slot + Slot.DESCRIPTOR;
      differs |= (words[at] ^ descriptor[0]) | (words[at + 1] ^ descriptor[1]) | (words[at + 2] ^ descriptor[2]);
      differs |= (words[at + 3] ^ descriptor[3]) | (words[at + 4] ^ descriptor[4]);
    }
    if (differs !== 0) return false;
    // Every peer has left the other slot. A write there takes its line back now, and not in the middle of the next call.
    words[this.otherSlot + Slot.ROUND] = round - 1;
    this.kernel(table + 4, this.sources, table, 1, table, board.size, this.bytes);
    this.store?.run();
    board.wakeOthers();
    return true;
  }
}
