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
import { MAX_INLINE_BYTES, Seat, Slot, type Board } from './board.js';
import type { Deputy } from './deputy.js';
import { Puller } from './pull.js';
import { ClearWork, InlineSequel, MOST_RERUN_RANKS, Rerun } from './rerun.js';
import { reaches } from './spin.js';
import { Staged } from './staged.js';
import { ZeroCopy } from './zero-copy.js';

/** In a slot, in place of the address of a buffer that this rank's part in the call does not need. */
const UNUSED = 1;
const SHORT_PAYLOAD_BYTES = 32;
const REPEATS = 2;

interface Job {
  advance(call: EngineCall, looks: number): Outcome;
}

/** Runs collectives whole among ranks that share a heap. */
export class HeapEngine implements Engine {
  readonly inlineBytes: number;
  readonly sharesHeap = true;
  private readonly puller: Puller;
  private readonly zeroCopy: ZeroCopy;
  private readonly staged: Staged;
  /** The address of each rank's payload: short ones by parity, then long ones. */
  private readonly payloads: readonly Uint32Array[];
  /** By parity, the plan that this rank's slot describes. */
  private readonly stated: (Plan | undefined)[] = [undefined, undefined];
  private round = 0;
  private parity = 0;
  private place = 0;
  private slots: Int32Array;
  /** Ranks below this one are known to have arrived. */
  private arrived = 0;
  private firstLook = false;
  private refused = false;
  private job: Job | undefined = undefined;
  private offer: number | undefined = undefined;
  private lastCall: EngineCall | undefined = undefined;
  /** How many times `lastCall` has come again. */
  private repeats = 0;
  /** By parity, for as long as that slot holds its call. */
  private readonly reruns: (Rerun | undefined)[] = [undefined, undefined];
  private readonly haltedAt: number;
  private ownPayload = 0;
  private payloadBytes = 0;
  private inputAt = OUTSIDE;
  private outputAt = OUTSIDE;

  /** Without a deputy, work advances only while some rank is waiting for it. */
  constructor(
    private readonly board: Board,
    private readonly deputy?: Deputy,
  ) {
    // Every rank reads every payload, so the total is what must stay small.
    this.inlineBytes = Math.max(64, Math.min(MAX_INLINE_BYTES, Math.floor((4 * MAX_INLINE_BYTES) / board.size)));
    this.puller = new Puller(board);
    this.zeroCopy = new ZeroCopy(board, this.puller);
    this.staged = new Staged(board, this.puller);
    this.payloads = [Slot.PAYLOAD, Slot.LONG_PAYLOAD].flatMap((at) =>
      board.slots.map((slots) => Uint32Array.from(slots, (slot) => 4 * (slot + at))),
    );
    this.slots = board.slots[0];
    this.haltedAt = board.seats[board.rank] + Seat.HALTED;
  }

  begin(call: EngineCall, round: number): void {
    const { words, rank } = this.board;
    const { plan } = call;
    this.enter(round);
    this.reruns[this.parity] = undefined;
    if (call !== this.lastCall) this.repeats = 0;
    // A peer has failed, and its notice is on the way. Missing that is harmless, so the read need not be atomic.
    this.refused = words[this.haltedAt] === 1;
    if (this.refused) return;

    const slot = this.slots[rank];
    this.locate(call);
    if (plan.algorithm === 'inline') {
      this.loadPayload(call);
    } else if (plan.algorithm === 'shared-heap') {
      this.board.clearWork(this.parity);
      words[slot + Slot.INPUT] = this.inputAt;
      words[slot + Slot.OUTPUT] = this.outputAt;
    }
    if (plan !== this.stated[this.parity] || plan.kernel === 'preMulSum') this.state(plan, slot);
    Atomics.store(words, slot + Slot.ROUND, this.round);
    this.firstLook = true;
  }

  private enter(round: number): void {
    this.round = round | 0;
    this.slots = this.board.slots[(this.parity = round & 1)];
    this.arrived = 0;
    this.job = undefined;
  }

  /** Finds the buffers and, for an inline call, its payloads. */
  private locate({ plan, input, output }: EngineCall): void {
    const { size, rank } = this.board;
    this.inputAt = this.addressOf(input);
    this.outputAt = output === input ? this.inputAt : this.addressOf(output);
    if (plan.algorithm !== 'inline') return;
    const bytes = plan.count * plan.type.bytes * (plan.collective.splitsInput ? size : 1);
    this.place = bytes > SHORT_PAYLOAD_BYTES ? 2 + this.parity : this.parity;
    this.ownPayload = 4 * (this.slots[rank] + (bytes > SHORT_PAYLOAD_BYTES ? Slot.LONG_PAYLOAD : Slot.PAYLOAD));
    // Peers take the payload's lines away as they read them, so this rank reads its input instead where it can.
    this.payloads[this.place][rank] = this.inputAt > UNUSED ? this.inputAt : this.ownPayload;
    this.payloadBytes = bytes;
  }

  private loadPayload({ input }: EngineCall): void {
    if (input !== undefined && this.payloadBytes > 0)
      this.board.heap.load(this.ownPayload, input, this.inputAt, 0, this.payloadBytes);
  }

  private pullPayloads(call: EngineCall): void {
    const bytes = call.plan.count * call.plan.type.bytes;
    if (bytes > 0) this.puller.pull(call, this.outputAt, this.payloads[this.place], bytes, 0, bytes);
  }

  beginAgain(call: EngineCall, round: number, looks: number): Outcome {
    const rerun = this.reruns[round & 1];
    if (rerun?.call !== call || this.board.words[this.haltedAt] === 1) return this.beginAndCount(call, round);
    const met = rerun.meet(round | 0, looks);
    return met && rerun.sequel.run(looks) ? 'done' : this.takeOver(rerun, round, met);
  }

  private beginAndCount(call: EngineCall, round: number): Outcome {
    this.repeats = call === this.lastCall ? this.repeats + 1 : 0;
    this.lastCall = call;
    this.begin(call, round);
    return 'working';
  }

  /** Lets `advance` go on with a rerun that could not finish. */
  private takeOver({ call, sequel }: Rerun, round: number, met: boolean): Outcome {
    this.enter(round);
    this.locate(call);
    this.firstLook = true;
    if (met && sequel.advance !== undefined) this.job = sequel as Job;
    return 'waiting';
  }

  /** A call that has come three times running is likely to come again. `job` has just been started, if there is one. */
  private keep(call: EngineCall, job: ZeroCopy | Staged | undefined): void {
    const { board, parity } = this;
    const kept = this.reruns[parity];
    if (kept !== undefined && !kept.fitsPeers()) [this.reruns[parity], this.repeats] = [undefined, 0];
    if (kept !== undefined || this.repeats < REPEATS || board.size > MOST_RERUN_RANKS) return;
    const tape = board.tape(parity);
    this.reruns[parity] = board.heap.record(tape, () => {
      if (job !== undefined) {
        const sequel = job.record(call, tape);
        return sequel && new Rerun(board, call, parity, [new ClearWork(board, parity)], sequel);
      }
      this.loadPayload(call);
      const opening = tape.cut();
      this.pullPayloads(call);
      return new Rerun(board, call, parity, opening, new InlineSequel(board, tape.cut()));
    });
  }

  advance(call: EngineCall, looks = 1): Outcome {
    if (this.job !== undefined)
      return this.offer === undefined ? this.job.advance(call, looks) : this.advanceOffered(call);
    const { board, firstLook } = this;
    this.firstLook = false;
    if (this.refused || !this.allArrived(looks)) return 'waiting';
    // Whoever arrives last sees all the others at its first look, and is the only one that needs to wake them.
    if (firstLook) board.wakeOthers();
    return this.proceed(call, looks);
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

  private allArrived(looks: number): boolean {
    const { words, size, rank } = this.board;
    for (; this.arrived < size; this.arrived++)
      if (this.arrived !== rank && !reaches(words, this.slots[this.arrived] + Slot.ROUND, this.round, looks))
        return false;
    return true;
  }

  hasArrived(rank: number): boolean {
    return Atomics.load(this.board.words, this.slots[rank] + Slot.ROUND) === this.round;
  }

  private proceed(call: EngineCall, looks: number): Outcome {
    const { plan } = call;
    if (!this.agrees(plan)) return 'mismatch';
    if (plan.algorithm !== 'inline' && plan.algorithm !== 'shared-heap') return 'agreed';
    if (plan.count === 0 && plan.algorithm !== 'inline') return 'done';
    if (plan.kernel === 'preMulSum') this.puller.readScalars(this.slots);
    if (plan.algorithm === 'inline') {
      if (call === this.lastCall) this.keep(call, undefined);
      this.pullPayloads(call);
      return 'done';
    }
    const { zeroCopy, staged } = this;
    const job = this.isAllInHeap()
      ? zeroCopy.start(plan, this.parity)
      : staged.start(plan, this.inputAt, this.outputAt);
    if (call === this.lastCall) this.keep(call, job);
    this.job = job;
    if (job === staged) return job.advance(call, looks);
    if (zeroCopy.isLong) {
      this.offer = this.deputy?.offer(this.board, plan, this.parity);
      return this.advance(call);
    }
    // Short work is not left half done, as this thread may now compute for a long time.
    let outcome = job.advance(call, looks);
    while (outcome === 'working') outcome = job.advance(call, looks);
    return outcome;
  }

  /** The round's words are reused, so the call is over only once the deputy is out of them. */
  private advanceOffered(call: EngineCall): Outcome {
    this.deputy!.beat(this.offer!);
    const outcome = this.zeroCopy.advance(call);
    return outcome === 'done' && !this.withdraw() ? 'waiting' : outcome;
  }

  private withdraw(): boolean {
    if (this.offer !== undefined && this.deputy!.withdraw(this.offer)) this.offer = undefined;
    return this.offer === undefined;
  }

  /** The five compared words, with no branch between them. */
  private agrees({ descriptor, balanced }: Plan): boolean {
    const { words, size, rank } = this.board;
    for (let other = 0; other < size; other++) {
      if (other === rank) continue;
      const at = this.slots[other] + Slot.DESCRIPTOR;
      const head = (words[at] ^ descriptor[0]) | (words[at + 1] ^ descriptor[1]) | (words[at + 2] ^ descriptor[2]);
      if ((head | (words[at + 3] ^ descriptor[3]) | (words[at + 4] ^ descriptor[4])) !== 0) return false;
    }
    return !balanced || (this.sumOf(COMPARED_WORDS) === 0 && this.sumOf(COMPARED_WORDS + 1) === 0);
  }

  private sumOf(word: number): number {
    return this.slots.reduce((sum, slot) => (sum + this.board.words[slot + Slot.DESCRIPTOR + word]) | 0, 0);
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
    const halted = this.board.halt();
    return this.withdraw() && halted;
  }

  close(): void {
    this.board.close();
  }
}
