/** A pool's calls, from their admission to their end. `scheduler.ts` decides where and when each one starts. */
import { TuttiError } from '../../../errors.js';
import { MAX_POOL_BYTES, MAX_POOL_CALLS } from '../../../limits.js';
import { unwatchSignal, watchSignal } from '../../../runtime/signals.js';
import { ALL, nextId } from '../../rpc/answers.js';
import { Kind, readRecords } from '../../rpc/records.js';
import type { Clock } from '../clock.js';
import { FETCH_POLL_MS, POLL_MS, Poller, type Polled } from '../poller.js';
import { costOf, IS_ITEM, type Ending, type RankPorts, type RecordMessage, type Terms } from '../protocol.js';
import type { PoolStats } from '../types.js';
import { CallArguments } from './arguments.js';
import { isInline, type CallQueue, type Entry } from './call-queue.js';
import { ANY, PoolCall, type CallRequest, type Receiver } from './call.js';
import { CallsToAll } from './calls-to-all.js';
import { Member } from './member.js';
import { DEFAULT_CONCURRENCY, Scheduler, type SchedulerEvents } from './scheduler.js';
import type { StreamBuffer } from './stream.js';
import { StuckWatch } from './stuck-watch.js';
import { Tally } from './tally.js';

/** After a throw, the other ranks have this long to answer too, so that the error names all that threw. */
const STRAGGLERS_MS = 100;

export interface DispatchOptions {
  readonly size: number;
  readonly concurrency: number | undefined;
  readonly maxQueue: number | undefined;
  /** How long a rank may stay blocked once a call on it has been cancelled. */
  readonly stuckAfterMs: number;
  /** A rank has taken longer than that. `isNeeded` says that some call cannot end without it. */
  onStuck(rank: number, isNeeded: boolean): void;
}

export class Dispatcher implements SchedulerEvents, Polled {
  readonly size: number;
  onIdle: (() => void) | undefined;
  private readonly scheduler: Scheduler;
  private readonly toAll: CallsToAll;
  private readonly poller: Poller;
  private readonly arguments: CallArguments;
  private readonly tally = new Tally();
  private lastId = 0;
  /** When the last call was made that a thread will have to fetch. */
  private fetchExpectedAt = -Infinity;
  /**
   * Ranks hear of cancellations only after the code that made them has returned. One signal may end many calls, and a rank
   * that had stopped the first would otherwise claim the second.
   */
  private cancellations: { member: Member; id: number; isTimeout: boolean }[] = [];
  private mustSchedule = false;
  private isPolling = false;

  constructor(
    private readonly ports: RankPorts,
    private readonly options: DispatchOptions,
    private readonly clock: Clock,
  ) {
    this.size = options.size;
    this.scheduler = new Scheduler(ports, options.size, options.concurrency, clock, this);
    this.toAll = new CallsToAll(ports, this.scheduler.members, this);
    this.poller = new Poller(this, clock);
    this.arguments = new CallArguments(ports);
  }

  get isIdle(): boolean {
    return this.tally.unsettled === 0;
  }

  /** Whether a rank is still inside a call that has been cancelled. */
  get hasCancelledCalls(): boolean {
    return this.scheduler.members.some(({ watch }) => watch.isAwaitingReply);
  }

  stats(): Omit<PoolStats, 'restarts'> {
    this.scheduler.collect();
    return this.tally.read();
  }

  termsOf(rank: number): Terms {
    const { anyQueue, members } = this.scheduler;
    const { queue, mailbox } = members[rank];
    return {
      rank,
      concurrency: this.options.concurrency ?? DEFAULT_CONCURRENCY,
      memory: this.ports.memory,
      shared: mailbox && { anyQueue: anyQueue.shared!.buffer, ownQueue: queue.shared!.buffer, mailbox: mailbox.buffer },
    };
  }

  /** Throws if it refuses the call. Otherwise `receiver` gets the outcome, exactly once, and `stream` a generator's items. */
  call(request: CallRequest, receiver: Receiver, stream?: StreamBuffer): void {
    const { target, name, limits } = request;
    const { anyQueue, members } = this.scheduler;
    const queue = target === ANY ? anyQueue : members[target]?.queue;
    const now = this.clock.now();
    this.lastId = nextId(this.lastId);
    const call = new PoolCall(this.lastId, request, now, receiver, this);
    this.checkRoom(name, queue);
    call.record = this.arguments.pack(call.id, request);
    call.bytes = call.record.bytes.length;
    this.tally.made(call);
    if (!isInline(call)) this.fetchExpectedAt = this.clock.now();
    if (stream !== undefined) this.connect(call, stream);
    // A call to all that was made just before this one starts before it, if it can.
    if (this.scheduler.isOpen) this.toAll.advance(now);
    if (queue === undefined) this.toAll.add(call);
    else call.entries.push(queue.push(call));
    if (limits.timeoutMs !== undefined) call.clearTimer = this.clock.after(limits.timeoutMs, () => this.cancel(call));
    if (limits.signal === undefined) {
      this.schedule(now);
      return this.poller.start();
    }
    watchSignal(limits.signal, call);
    // A call that the code which made it also aborts must not start in between.
    if (limits.signal.aborted) this.cancel(call);
    else this.scheduleSoon();
  }

  private checkRoom(name: string, queue: CallQueue | undefined): void {
    const { tally, toAll, options } = this;
    const { maxQueue } = options;
    let why: string | undefined;
    if (tally.bytes >= MAX_POOL_BYTES)
      why = `its unfinished calls have ${MAX_POOL_BYTES / 2 ** 20} MiB of arguments, which is the most that it holds`;
    else if (maxQueue === undefined) {
      if (tally.unsettled >= MAX_POOL_CALLS) why = `without a \`maxQueue\` it holds at most ${MAX_POOL_CALLS} calls`;
    } else if (tally.queued >= maxQueue) {
      const backlog = this.scheduler.backlogWith(queue) + toAll.backlogWith(queue === undefined, this.scheduler.slots);
      if (backlog > maxQueue) why = `the call would have to wait, and \`maxQueue\` is ${maxQueue}`;
    }
    if (why === undefined) return;
    tally.refused++;
    throw new TuttiError('ERR_OUT_OF_MEMORY', `${name}: the pool is full: ${why}.`);
  }

  private connect(call: PoolCall, stream: StreamBuffer): void {
    const { id, limits } = call;
    call.stream = stream;
    stream.source = {
      credit: (cost) => {
        if (call.isOver) return;
        this.ports.send(call.target, { type: 'credit', id, cost }, []);
        this.poller.start();
      },
      stop: () => this.end(call),
      abortError: () => (limits.signal?.aborted ? call.abortError(limits.signal) : undefined),
    };
  }

  private scheduleSoon(): void {
    this.mustSchedule = true;
    this.poller.start();
  }

  private schedule(now: number): void {
    this.mustSchedule = false;
    // A cancelled method must get its signal before a later call starts, or it could take a message that is meant for that.
    if (this.cancellations.length > 0) this.sendCancellations();
    if (this.scheduler.isOpen) this.toAll.advance(now);
    this.scheduler.schedule(now);
  }

  taken({ call, epoch }: Entry, member: Member, isClaimed: boolean): void {
    member.held.set(call.id, call);
    call.holders++;
    if (call.target === ANY) call.target = member.rank;
    if (call.startedAt === undefined) this.tally.started(call, this.clock.now());
    if (!isClaimed) this.sendRecord(call, epoch, member);
    else if (call.target !== ALL && isInline(call)) call.record = undefined;
  }

  private sendRecord(call: PoolCall, epoch: number, member: Member): void {
    member.sent++;
    const error = this.arguments.send(call, epoch, member.rank);
    if (error !== undefined) this.end(call, error);
  }

  receive(rank: number, message: RecordMessage): void {
    const member = this.scheduler.members[rank];
    if (message instanceof Uint8Array) this.read(member, message);
    else if (message.type === 'record') {
      if (member.mailbox !== undefined) this.read(member, member.mailbox.readBefore(message.position));
      this.read(member, message.bytes, message.attached);
    }
    this.poller.start();
  }

  private read(member: Member, records: Uint8Array, attached?: readonly object[]): void {
    this.scheduler.anyQueue.collect();
    member.queue.collect();
    readRecords(records, attached, (kind, id, detail, values, bytes) => {
      const call = member.held.get(id)!;
      if (kind === Kind.Item) {
        if (!call.isOver) call.stream!.push((values as unknown[])[0], costOf(bytes, attached));
        return;
      }
      this.mustSchedule = true;
      if (kind === Kind.Ready) this.scheduler.ready(member, detail);
      else if (kind === Kind.Probed) member.watch.probed(detail);
      else if (kind === Kind.Fetch) {
        if (!call.isOver) this.sendRecord(call, (values as number[])[0], member);
      } else {
        if (detail !== IS_ITEM) this.letGo(member, call, kind, values as Ending);
        if (!call.isOver) this.answered(call, member, kind, values as Ending);
      }
    });
  }

  /** A rank has sent its last record for a call. */
  private letGo(member: Member, call: PoolCall, kind: Kind, [, microseconds, received]: Ending): void {
    member.held.delete(call.id);
    call.holders--;
    if (received !== undefined) this.scheduler.ready(member, received);
    if (microseconds !== undefined) call.ranMs = Math.max(call.ranMs ?? 0, microseconds / 1000);
    if (!call.isOver) return;
    member.watch.dropped(kind === Kind.Dropped);
    this.arguments.drop(call);
  }

  private answered(call: PoolCall, member: Member, kind: Kind, [outcome, , , balance]: Ending): void {
    const hadCause = call.hasCause;
    call.take(member.rank, kind, outcome);
    if (balance !== undefined) this.toAll.balance += balance;
    if (!call.hasThrown) return call.isComplete ? this.end(call) : undefined;
    if (call.isComplete && call.hasCause) return this.end(call, call.error());
    // If every error blames another rank, word of its loss is probably on the way.
    if (call.isComplete || (call.hasCause && !hadCause))
      this.clock.after(STRAGGLERS_MS, () => this.end(call, call.error()));
  }

  due(call: PoolCall): void {
    this.cancel(call);
  }

  /** Ends a call whose signal has fired, or whose time has passed. */
  cancel(call: PoolCall): void {
    this.withdraw(call);
    this.end(call, call.limitError());
  }

  private withdraw({ entries }: PoolCall): void {
    for (const entry of entries) entry.queue.withdraw(entry);
  }

  /** Settles a call. No rank takes it afterwards, and those that hold it are told to drop it. */
  end(call: PoolCall, error?: TuttiError): void {
    if (call.isOver) return;
    this.withdraw(call);
    call.isOver = true;
    call.clearTimer?.();
    if (call.limits.signal !== undefined) unwatchSignal(call.limits.signal, call);
    this.tally.ended(call, error === undefined, this.clock.now());
    if (error === undefined) call.receiver.resolve(call.result);
    else call.receiver.reject(error);
    if (call.holders > 0) this.recall(call, error?.code === 'ERR_TIMEOUT');
    if (call.target === ALL) this.toAll.ended(call);
    this.arguments.drop(call);
    this.scheduleSoon();
    if (this.isIdle) this.onIdle?.();
  }

  private recall({ id, target }: PoolCall, isTimeout: boolean): void {
    const { members } = this.scheduler;
    for (const member of target === ALL ? members : [members[target]]) {
      if (!member.held.has(id)) continue;
      this.cancellations.push({ member, id, isTimeout });
      member.watch.addCancelled();
    }
  }

  newWatch(rank: number): StuckWatch {
    return new StuckWatch(this.options.stuckAfterMs, this.clock, {
      probe: () => this.ports.send(rank, { type: 'probe' }, []),
      stuck: () => this.options.onStuck(rank, this.isNeeded(rank)),
    });
  }

  /** Whether some call cannot end while this rank is stuck. */
  private isNeeded(rank: number): boolean {
    const { anyQueue, members } = this.scheduler;
    this.scheduler.collect();
    const { queue, liveLoad } = members[rank];
    if (queue.size > 0 || liveLoad > 0 || !this.toAll.isEmpty) return true;
    return anyQueue.size > 0 && members.every((member) => member.watch.isAwaitingReply);
  }

  private sendCancellations(): void {
    for (const { member, id, isTimeout } of this.cancellations.splice(0)) {
      if (!member.held.has(id)) continue;
      member.mailbox?.markCancelled(id, isTimeout);
      this.ports.send(member.rank, { type: 'cancel', id, isTimeout }, []);
    }
  }

  poll(): boolean {
    let hasRead = false;
    for (const member of this.scheduler.members) if (this.readMailbox(member)) hasRead = true;
    if (this.mustSchedule) this.schedule(this.clock.now());
    return hasRead || (this.ports.poll?.() ?? false);
  }

  private readMailbox(member: Member): boolean {
    const records = member.mailbox?.read();
    if (records !== undefined) this.read(member, records);
    return records !== undefined;
  }

  pollMs(now: number): number {
    if (this.isIdle || this.ports.poll === undefined) return 0;
    return Math.max(POLL_MS, this.fetchExpectedAt + FETCH_POLL_MS - now);
  }

  setPolling(isPolling: boolean): void {
    if (isPolling && this.isPolling) return;
    this.isPolling = isPolling;
    for (const { mailbox } of this.scheduler.members) mailbox?.setPolling(isPolling);
  }

  /** Every rank has run its set-up, so calls may start. */
  resume(): void {
    this.scheduler.open();
    this.scheduleSoon();
  }

  /** Rejects the calls that a lost rank had taken, and holds the waiting ones back until `resume`. */
  lose(rank: number, error: TuttiError): void {
    const { members } = this.scheduler;
    const lost = members[rank];
    lost.mailbox?.markLost();
    this.scheduler.shut();
    this.readMailbox(lost);
    lost.watch.stop();
    members[rank] = new Member(rank, lost.queue, this.newWatch(rank));
    const held = [...lost.held.values()];
    lost.held.clear();
    for (const call of held) {
      call.holders--;
      this.end(call, error);
    }
    this.toAll.restart(error);
  }

  unsettledCalls(): PoolCall[] {
    return [...new Set([...this.scheduler.calls(), ...this.toAll.calls()])].filter(({ isOver }) => !isOver);
  }

  /** Rejects every call, for good. */
  stop(errorFor: (call: PoolCall) => TuttiError): void {
    const { scheduler } = this;
    scheduler.shut();
    for (const member of scheduler.members) this.readMailbox(member);
    for (const call of this.unsettledCalls()) this.end(call, errorFor(call));
    this.sendCancellations();
    for (const member of scheduler.members) member.watch.stop();
  }
}
