/** Runs a pool's calls to all one at a time, and decides when their ranks need a new communicator. */
import type { TuttiError } from '../../../errors.js';
import type { RankPorts } from '../protocol.js';
import { CallQueue } from './call-queue.js';
import type { PoolCall } from './call.js';
import type { Member } from './member.js';

interface Owner {
  due(call: PoolCall): void;
  end(call: PoolCall, error: TuttiError): void;
}

export class CallsToAll {
  /** The sum of the current call's balances. Unless it is 0, the next call could meet one of its messages, or its failure. */
  balance = 0;
  private readonly waiting: CallQueue;
  /** The call that is in every rank's own queue, or further. */
  private current: PoolCall | undefined;
  private epoch = 0;

  constructor(
    private readonly ports: RankPorts,
    private readonly members: readonly Member[],
    private readonly owner: Owner,
  ) {
    this.waiting = new CallQueue(false, { due: (call) => owner.due(call), claimed: () => undefined });
  }

  get isEmpty(): boolean {
    return this.current === undefined && this.waiting.size === 0;
  }

  calls(): PoolCall[] {
    return [...(this.current === undefined ? [] : [this.current]), ...this.waiting.calls()];
  }

  add(call: PoolCall): void {
    call.entries.push(this.waiting.push(call));
  }

  /** How many calls to all have to wait for another call to end, if one `isAdded`. Each rank can have `slots` under way. */
  backlogWith(isAdded: boolean, slots: number): number {
    const count = this.waiting.size + Number(isAdded);
    const isFull = ({ liveLoad, queue }: Member): boolean => liveLoad + queue.size >= slots;
    return this.current !== undefined || this.members.some(isFull) ? count : Math.max(0, count - 1);
  }

  /**
   * Hands the next call to the ranks' queues. It is held back while a rank is still inside a cancelled call: that rank may have
   * to be replaced, and a call that the others had started would be lost with it.
   */
  advance(now: number): void {
    if (this.current !== undefined || this.waiting.size === 0) return;
    if (this.members.some(({ watch }) => watch.isAwaitingReply)) return;
    const call = this.waiting.take(now)?.call;
    if (call !== undefined) call.entries = this.members.map(({ queue }) => queue.push(call, this.epoch));
    this.current = call;
  }

  ended(call: PoolCall): void {
    if (call !== this.current) return;
    const isClean = call.isComplete && !call.hasThrown && this.balance === 0;
    if (call.startedAt !== undefined && !isClean) {
      for (const { rank } of this.members) this.ports.send(rank, { type: 'retire', epoch: this.epoch }, []);
      this.epoch++;
    }
    this.current = undefined;
    this.balance = 0;
  }

  /** A rank has been lost, and the new world counts its epochs afresh. A call that no rank has taken is spared. */
  restart(error: TuttiError): void {
    if (this.current?.startedAt !== undefined) this.owner.end(this.current, error);
    this.epoch = 0;
    for (const entry of this.current?.entries ?? []) entry.epoch = 0;
  }
}
