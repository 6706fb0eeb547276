/**
 * A brief call that a loop makes again and again, in one of the two slots. Its descriptor is in place already, and its
 * copies and folds are on tape. That halves the time of a short call, and leaves V8 a tenth as much to compile.
 * Peers cannot tell: it takes the same steps on the board as any other call, and can be handed over between two of them.
 */
import type { EngineCall, Outcome } from '@tutti/core/backend';
import { play, type Step } from '../heap/tape.js';
import { Slot, type Board } from './board.js';
import { reaches } from './spin.js';

export const MOST_RERUN_RANKS = 16;

/** What a rerun does once the ranks agree. */
export interface Sequel {
  /** Returns whether the call is done, having looked for each peer up to so many times. */
  run(looks: number): boolean;
  /** Goes on where `run` stopped. Without it, the engine's usual way does. */
  advance?(call: EngineCall, looks: number): Outcome;
}

/** For data that rode with the agreement. */
export class InlineSequel implements Sequel {
  constructor(
    private readonly board: Board,
    private readonly steps: readonly Step[],
  ) {}

  run(): boolean {
    play(this.steps);
    this.board.wakeOthers();
    return true;
  }
}

/** The opening of a call whose data stays where it is. */
export class ClearWork implements Step {
  constructor(
    private readonly board: Board,
    private readonly parity: number,
  ) {}

  run(): void {
    this.board.clearWork(this.parity);
  }
}

export class Rerun {
  private readonly words: Int32Array;
  private readonly ownSlot: number;
  private readonly otherSlot: number;
  private readonly peerSlots: number[];
  private readonly descriptor: number[];
  private readonly slots: Int32Array;
  /** Each rank's input and output, as the tape has them. Empty for an inline call. */
  private readonly addresses: Int32Array;

  /** It is made in a round of the same call, once the ranks agree. `opening` comes before this rank announces itself. */
  constructor(
    board: Board,
    readonly call: EngineCall,
    parity: number,
    private readonly opening: readonly Step[],
    readonly sequel: Sequel,
  ) {
    const { words, rank, slots } = board;
    this.words = words;
    this.ownSlot = slots[parity][rank];
    this.otherSlot = slots[1 - parity][rank];
    this.peerSlots = [...slots[parity]].filter((_, other) => other !== rank);
    this.descriptor = [...call.plan.descriptor];
    this.slots = slots[parity];
    const named = call.plan.algorithm === 'inline' ? [] : [...this.slots];
    this.addresses = Int32Array.from(named.flatMap((slot) => [words[slot + Slot.INPUT], words[slot + Slot.OUTPUT]]));
  }

  /** Announces the round. Returns whether every peer has come, within so many looks, with the call that it made before. */
  meet(round: number, looks: number): boolean {
    const { words, peerSlots, descriptor } = this;
    play(this.opening);
    Atomics.store(words, this.ownSlot + Slot.ROUND, round);
    let differs = 0;
    for (let i = 0; i < peerSlots.length; i++) {
      if (!reaches(words, peerSlots[i] + Slot.ROUND, round, looks)) return false;
      const at = peerSlots[i] + Slot.DESCRIPTOR;
      differs |= (words[at] ^ descriptor[0]) | (words[at + 1] ^ descriptor[1]) | (words[at + 2] ^ descriptor[2]);
      differs |= (words[at + 3] ^ descriptor[3]) | (words[at + 4] ^ descriptor[4]);
    }
    if (differs !== 0 || !this.fitsPeers()) return false;
    // Every peer has left the other slot. A write there takes its line back now, and not in the middle of the next call.
    words[this.otherSlot + Slot.ROUND] = round - 1;
    return true;
  }

  /** Whether the peers, who have all come, brought the same buffers. */
  fitsPeers(): boolean {
    const { words, slots, addresses } = this;
    let differs = 0;
    for (let i = 0; i < addresses.length; i++) differs |= words[slots[i >> 1] + Slot.INPUT + (i & 1)] ^ addresses[i];
    return differs === 0;
  }
}
