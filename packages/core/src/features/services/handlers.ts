/** Runs the calls and posts that a service gets, in the order in which they came, and skips those that have been cancelled. */
import { platform } from '#platform';
import { packThrown } from '../../data/objects/thrown.js';
import { TuttiError } from '../../errors.js';
import type { Context } from '../../runtime/context.js';
import { driver } from '../../runtime/driver.js';
import { isLaterId } from '../rpc/answers.js';
import { Cancellation, signalOf } from '../rpc/cancellation.js';
import type { Methods } from '../rpc/methods.js';
import { arePlain, encode, Kind, type Arguments } from '../rpc/records.js';
import type { ServicePeer } from './peer.js';

/** The number of every post. Those of calls start at 1. */
export const POST = 0;

/** If this rank has been busy for longer than this, it takes in its notes before it starts a call, as one may cancel that. */
const BUSY_MS = 0.5;
/** It bounds that polling, since a peer may keep sending. */
const MOST_POLLS = 256;

type Request = Parameters<Handlers['take']>;

/** The state of one peer's calls. */
class Caller {
  lastStarted = 0;
  /** The calls that were cancelled before they came up. */
  readonly skipped = new Set<number>();
  /** The running calls whose handlers have asked for a signal. */
  readonly running = new Map<number, Cancellation>();
}

export class Handlers {
  private readonly callers: Caller[] = [];
  /** The call or post whose handler is on the stack. Posts share the communicator's signal. */
  private currentFrom: ServicePeer | undefined = undefined;
  private currentId = POST;
  private polledAt = -Infinity;
  /** What waits for the event loop to deliver notes, on a link that cannot be polled. */
  private paused: Request[] | undefined = undefined;

  /** `expire` cancels one of this rank's own calls if its time has passed. */
  constructor(
    private readonly context: Context,
    private readonly methods: Methods,
    private readonly expire: (id: number) => void,
  ) {}

  private callerOf({ rank }: ServicePeer): Caller {
    this.callers[rank] ??= new Caller();
    return this.callers[rank];
  }

  get signal(): AbortSignal {
    const { currentFrom, currentId } = this;
    if (currentFrom === undefined) {
      const message = 'service.signal: only a handler has a signal, and it must read that before its first `await`.';
      throw new TuttiError('ERR_UNSUPPORTED', message);
    }
    if (currentId === POST) return signalOf(this.context);
    const { running } = this.callerOf(currentFrom);
    if (!running.has(currentId)) running.set(currentId, new Cancellation());
    return running.get(currentId)!.signal;
  }

  take(from: ServicePeer, id: number, method: number, args: Arguments, bytes: number): void {
    if (id !== POST && this.paused === undefined && platform.now() > this.polledAt + BUSY_MS) this.takeInNotes();
    if (this.paused !== undefined) this.paused.push([from, id, method, args, bytes]);
    else if (id !== POST && this.isCancelled(from, id)) from.finish(bytes);
    else this.run(from, id, method, args, bytes);
  }

  private takeInNotes(): void {
    const { link, session } = this.context;
    if (link.progress === undefined) {
      this.paused = [];
      return platform.defer(this.resume);
    }
    for (let polls = 0; polls < MOST_POLLS && session.poll(); polls++) driver.kick();
    this.polledAt = platform.now();
  }

  private readonly resume = (): void => {
    const { context, paused = [] } = this;
    this.paused = undefined;
    this.polledAt = platform.now();
    context.runUserCode('a call to a service', () => {
      for (const request of paused) if (context.failure === undefined) this.take(...request);
    });
  };

  private isCancelled(from: ServicePeer, id: number): boolean {
    const caller = this.callerOf(from);
    if (from.rank === this.context.rank) this.expire(id);
    caller.lastStarted = id;
    return caller.skipped.delete(id) || this.context.failure !== undefined;
  }

  private run(from: ServicePeer, id: number, method: number, args: Arguments, bytes: number): void {
    this.currentFrom = from;
    this.currentId = id;
    this.methods.run(method, args, (threw, outcome) => {
      if (threw || id !== POST) this.answer(from, id, method, threw, outcome);
      from.finish(bytes);
    });
    this.currentFrom = undefined;
  }

  /** A result that cannot be cloned counts as a throw. */
  private answer(to: ServicePeer, id: number, method: number, threw: boolean, outcome: unknown): void {
    const kind = threw ? Kind.Thrown : Kind.Value;
    const values = [threw ? packThrown(outcome) : outcome];
    let payload;
    try {
      payload = arePlain(values) ? values : encode('the result', kind, id, method, values);
    } catch (thrown) {
      return this.answer(to, id, method, true, thrown);
    }
    to.outbox.add(kind, id, method, payload);
    if (id === POST) return;
    this.callerOf(to).running.delete(id);
    // The next handler may block for long, and must not hold this answer back.
    to.outbox.flush();
  }

  cancel(from: ServicePeer, id: number, isTimeout: boolean): void {
    const caller = this.callerOf(from);
    if (isLaterId(id, caller.lastStarted)) caller.skipped.add(id);
    // A note may arrive in the middle of any call, where the program does not expect its listeners to run.
    else driver.later(() => caller.running.get(id)?.cancel(isTimeout));
  }

  fail(): void {
    queueMicrotask(() => this.callers.forEach(({ running }) => running.forEach((call) => call.cancel(false))));
  }
}
