/**
 * Decides which rank starts which call, and when. `protocol.ts` describes the two ways in which a call then gets there.
 *
 * A rank takes the calls of its own queue until it has `concurrency` under way. A call by `any` goes to a rank that has none. If
 * there is no such rank, it may overlap: start beside calls that are awaiting something, on the rank with the fewest.
 */
import type { Clock } from '../clock.js';
import { OWN_CALLS_IN_A_ROW, type RankPorts } from '../protocol.js';
import { CallQueue, type Entry, type QueueEvents } from './call-queue.js';
import type { PoolCall } from './call.js';
import { Member, REPLY_MS } from './member.js';
import type { StuckWatch } from './stuck-watch.js';

export const DEFAULT_CONCURRENCY = 256;
/**
 * Without a `concurrency`, calls by `any` overlap only once no rank has been idle for this long. A call that awaits may go on to
 * block its rank, and would hold up whatever had started beside it. But calls may also be waiting for each other, or be streams
 * that last for hours, so the pool cannot insist on an idle rank for ever.
 */
export const OVERLAP_AFTER_MS = 200;

export interface SchedulerEvents extends Pick<QueueEvents, 'due'> {
  /** A rank has taken a call. If it has not claimed it from shared memory, it has yet to be sent it. */
  taken(entry: Entry, member: Member, isClaimed: boolean): void;
  newWatch(rank: number): StuckWatch;
}

export class Scheduler {
  readonly anyQueue: CallQueue;
  readonly members: Member[];
  /** It is false at the start and during a restart. Calls then wait. */
  isOpen = false;
  /** How many calls by `any` a rank starts without delay, and how many calls it may have under way. */
  readonly slots: number;
  private readonly limit: number;
  private readonly overlapAfterMs: number;
  /** Since when no rank has been idle. */
  private busySince: number | undefined;
  private isTimerSet = false;

  constructor(
    private readonly ports: RankPorts,
    size: number,
    concurrency: number | undefined,
    private readonly clock: Clock,
    private readonly events: SchedulerEvents,
  ) {
    this.slots = concurrency ?? 1;
    this.limit = concurrency ?? DEFAULT_CONCURRENCY;
    this.overlapAfterMs = concurrency === undefined ? OVERLAP_AFTER_MS : 0;
    const newQueue = (): CallQueue =>
      new CallQueue(ports.memory === 'shared', {
        claimed: (entry, rank) => events.taken(entry, this.members[rank], true),
        due: (call) => events.due(call),
      });
    this.anyQueue = newQueue();
    this.members = Array.from({ length: size }, (_, rank) => new Member(rank, newQueue(), events.newWatch(rank)));
  }

  private get queues(): CallQueue[] {
    return [this.anyQueue, ...this.members.map(({ queue }) => queue)];
  }

  /** Learns which calls the ranks have claimed. */
  collect(): void {
    for (const queue of this.queues) queue.collect();
  }

  /** Every call that is in a queue or on a rank. */
  calls(): Set<PoolCall> {
    const waiting = this.queues.flatMap((queue) => [...queue.calls()]);
    return new Set([...this.members.flatMap(({ held }) => [...held.values()]), ...waiting]);
  }

  /** How many calls have to wait for another to end, if the queue of `added` gets one more. */
  backlogWith(added: CallQueue | undefined): number {
    this.collect();
    const sizeOf = (queue: CallQueue): number => queue.size + Number(queue === added);
    let backlog = 0;
    // A call to all is in every rank's queue, but is one call.
    let isCallToAllWaiting = false;
    let spare = 0;
    for (const { queue, liveLoad } of this.members) {
      const room = Math.max(0, this.slots - liveLoad);
      const waiting = Math.max(0, sizeOf(queue) - room);
      const toAll = Math.min(waiting, queue.callsToAll);
      backlog += waiting - toAll;
      isCallToAllWaiting ||= toAll > 0;
      spare += Math.max(0, room - sizeOf(queue));
    }
    return backlog + Number(isCallToAllWaiting) + Math.max(0, sizeOf(this.anyQueue) - spare);
  }

  open(): void {
    this.isOpen = true;
    this.busySince = undefined;
  }

  /** No rank starts a call from now until `open`. */
  shut(): void {
    this.isOpen = false;
    for (const queue of this.queues) queue.unpublish();
  }

  ready(member: Member, received: number): void {
    if (received !== member.sent) return;
    member.askedAt = undefined;
    member.readyAt = this.clock.now();
  }

  /** Starts what can start. With `asksAll`, even a rank that seems to be polling is asked, as it may have got stuck since. */
  schedule(now: number, asksAll = false): void {
    if (!this.isOpen) return;
    const { anyQueue, members } = this;
    anyQueue.publish(now);
    let idle = 0;
    for (const member of members) {
      if (member.queue.size > 0) member.queue.publish(now);
      if (member.queue.size > 0 && member.load < this.limit) this.offer(member, now, false);
      if (member.load === 0 && member.isAvailable(now)) idle++;
    }
    if (idle > anyQueue.size) this.busySince = undefined;
    else this.busySince ??= now;
    if (anyQueue.size === 0) return;
    if (idle > 0) this.offerToIdle(now, asksAll);
    else if (now - this.busySince! >= this.overlapAfterMs) this.offerToLeastLoaded(now);
    this.checkLater(now);
  }

  /** One idle rank is enough for each call. Those that are listening go first, which saves waking the others. */
  private offerToIdle(now: number, asksAll: boolean): void {
    let unserved = this.anyQueue.size;
    const others: Member[] = [];
    for (const member of this.members) {
      if (member.load > 0 || !member.isAvailable(now)) continue;
      if (asksAll || !member.isListening(now)) others.push(member);
      else if (unserved-- > 0) this.offer(member, now, false);
    }
    for (let i = 0; i < unserved && i < others.length; i++) this.ask(others[i], now, false);
  }

  private offerToLeastLoaded(now: number): void {
    let least = this.limit - 1;
    for (const member of this.members) if (member.isAvailable(now)) least = Math.min(least, member.load);
    let unserved = this.anyQueue.size;
    for (const member of this.members)
      if (member.load === least && member.isAvailable(now) && unserved-- > 0) this.offer(member, now, true);
  }

  /** The rank that was counted on may be blocked, or the time to overlap may come, and no message would say so. */
  private checkLater(now: number): void {
    if (this.isTimerSet || this.anyQueue.size === 0) return;
    if (!this.members.some((member) => member.load < this.limit && member.isAvailable(now))) return;
    this.isTimerSet = true;
    this.clock.after(REPLY_MS, () => {
      this.isTimerSet = false;
      this.schedule(this.clock.now(), true);
    });
  }

  private offer(member: Member, now: number, mayOverlap: boolean): void {
    if (!member.isListening(now)) this.ask(member, now, mayOverlap);
    else if (member.mailbox === undefined) this.hand(member, now);
    // A rank that is polling claims calls by itself, but it overlaps them only when it is told to.
    else if (mayOverlap) this.ask(member, now, true);
  }

  private ask(member: Member, now: number, mayOverlap: boolean): void {
    if (member.askedAt !== undefined) return;
    member.askedAt = now;
    this.ports.send(member.rank, { type: 'ask', mayOverlap }, []);
  }

  /** Gives a call to a rank that shares no memory, and has just said that it is ready. */
  private hand(member: Member, now: number): void {
    const isTurnOfAny = member.load === 0 && member.ownCallsInARow >= OWN_CALLS_IN_A_ROW;
    const hasOwn = member.queue.size > 0;
    const queue = hasOwn && !(isTurnOfAny && this.anyQueue.size > 0) ? member.queue : this.anyQueue;
    const entry = queue.take(now);
    if (entry === undefined) return;
    member.ownCallsInARow = queue === member.queue ? member.ownCallsInARow + 1 : 0;
    member.readyAt = -Infinity;
    member.askedAt = now;
    this.events.taken(entry, member, false);
  }
}
