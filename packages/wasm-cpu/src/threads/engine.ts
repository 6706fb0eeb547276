/** Agreement on the board, and the choice among the three ways that data moves on a shared heap. */
import {
  COMPARED_WORDS,
  DESCRIPTOR_WORDS,
  type Engine,
  type EngineCall,
  type Outcome,
  type Plan,
  type Statement,
} from '@tutti/core/backend';
import type { TypedArray } from '@tutti/core';
import { OUTSIDE } from '../heap/heap.js';
import { MAX_INLINE_BYTES, Slot, type Board } from './board.js';
import { Puller } from './pull.js';
import { Staged } from './staged.js';
import { ZeroCopy } from './zero-copy.js';

/** In a slot, in place of the address of a buffer that this rank's part in the call does not need. */
const UNUSED = 1;

export class HeapEngine implements Engine {
  readonly inlineBytes: number;
  readonly sharesHeap = true;
  private readonly puller: Puller;
  private readonly zeroCopy: ZeroCopy;
  private readonly staged: Staged;
  /** By parity: the address of each rank's payload, and the plan that this rank's slot describes. */
  private readonly payloads: readonly Uint32Array[];
  private readonly stated: (Plan | undefined)[] = [undefined, undefined];
  private round = 0;
  private parity = 0;
  private slots: Int32Array;
  /** Ranks below this one are known to have arrived. */
  private arrived = 0;
  private job: ZeroCopy | Staged | undefined = undefined;
  private inputAt = OUTSIDE;
  private outputAt = OUTSIDE;

  constructor(private readonly board: Board) {
    // Every rank reads every payload, so the total is what must stay small.
    this.inlineBytes = Math.max(64, Math.min(MAX_INLINE_BYTES, Math.floor((4 * MAX_INLINE_BYTES) / board.size)));
    this.puller = new Puller(board);
    this.zeroCopy = new ZeroCopy(board, this.puller);
    this.staged = new Staged(board, this.puller);
    this.payloads = board.slots.map((slots) => Uint32Array.from(slots, (slot) => 4 * (slot + Slot.PAYLOAD)));
    this.slots = board.slots[0];
  }

  begin(call: EngineCall, round: number): Outcome {
    const { board } = this;
    const { words, heap, rank } = board;
    const { plan, input, output } = call;
    const parity = (this.parity = round & 1);
    const slot = (this.slots = board.slots[parity])[rank];
    this.round = round | 0;
    this.arrived = 0;
    this.job = undefined;
    // A peer has failed, and its notice is on the way.
    if (board.isHalted()) return 'waiting';

    this.inputAt = this.addressOf(input);
    this.outputAt = output === input ? this.inputAt : this.addressOf(output);
    if (plan.algorithm === 'inline') {
      if (input !== undefined && plan.count > 0)
        heap.load(this.payloads[parity][rank], input, this.inputAt, 0, input.byteLength);
    } else if (plan.algorithm === 'shared-heap') {
      this.zeroCopy.prepare(parity);
      words[slot + Slot.INPUT] = this.inputAt;
      words[slot + Slot.OUTPUT] = this.outputAt;
    }
    if (plan !== this.stated[parity] || plan.kernel === 'preMulSum') this.state(plan, slot);
    Atomics.store(words, slot + Slot.ROUND, this.round);
    // Whoever arrives last sees all the others here, and is the only one that needs to wake them.
    if (!this.allArrived()) return 'waiting';
    board.wakeOthers();
    return this.proceed(call);
  }

  advance(call: EngineCall): Outcome {
    if (this.job !== undefined) return this.job.advance(call);
    return this.allArrived() ? this.proceed(call) : 'waiting';
  }

  private addressOf(array: TypedArray | undefined): number {
    return array === undefined ? UNUSED : this.board.heap.addressOf(array);
  }

  private state(plan: Plan, slot: number): void {
    const { words } = this.board;
    for (let word = 0; word < DESCRIPTOR_WORDS; word++) words[slot + Slot.DESCRIPTOR + word] = plan.descriptor[word];
    this.board.writeDetail(this.parity, plan.detail);
    this.stated[this.parity] = plan;
  }

  private allArrived(): boolean {
    const { size } = this.board;
    while (this.arrived < size && this.hasArrived(this.arrived)) this.arrived++;
    return this.arrived === size;
  }

  hasArrived(rank: number): boolean {
    return Atomics.load(this.board.words, this.slots[rank] + Slot.ROUND) === this.round;
  }

  private proceed(call: EngineCall): Outcome {
    const { plan } = call;
    if (!this.agrees(plan)) return 'mismatch';
    if (plan.algorithm !== 'inline' && plan.algorithm !== 'shared-heap') return 'agreed';
    const bytes = plan.count * plan.type.bytes;
    if (bytes === 0) return 'done';
    if (plan.kernel === 'preMulSum') this.puller.readScalars(this.slots);
    if (plan.algorithm === 'inline') {
      this.puller.pull(call, this.outputAt, this.payloads[this.parity], bytes, 0, bytes);
      return 'done';
    }
    this.job = this.isAllInHeap()
      ? this.zeroCopy.start(plan, this.parity)
      : this.staged.start(plan, this.inputAt, this.outputAt);
    return this.job.advance(call);
  }

  private agrees({ descriptor, balanced }: Plan): boolean {
    const { words, size } = this.board;
    let low = 0;
    let high = 0;
    for (let rank = 0; rank < size; rank++) {
      const at = this.slots[rank] + Slot.DESCRIPTOR;
      for (let word = 0; word < COMPARED_WORDS; word++) if (words[at + word] !== descriptor[word]) return false;
      low = (low + words[at + COMPARED_WORDS]) | 0;
      high = (high + words[at + COMPARED_WORDS + 1]) | 0;
    }
    return !balanced || (low === 0 && high === 0);
  }

  private isAllInHeap(): boolean {
    const { words } = this.board;
    for (const slot of this.slots)
      if (words[slot + Slot.INPUT] === OUTSIDE || words[slot + Slot.OUTPUT] === OUTSIDE) return false;
    return true;
  }

  statement(rank: number): Statement {
    const at = this.slots[rank] + Slot.DESCRIPTOR;
    return {
      descriptor: this.board.words.slice(at, at + DESCRIPTOR_WORDS),
      detail: this.board.readDetail(this.parity, rank),
    };
  }

  halt(): boolean {
    return this.board.halt();
  }

  close(): void {
    this.board.close();
  }
}
