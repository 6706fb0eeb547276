/** A pool's ranks over its life: they form a world, form another after each loss, and end. */
import { unpackThrown } from '../../../data/objects/deserialize.js';
import { fromRecord, invalid, toRecord, TuttiError } from '../../../errors.js';
import type { InitOptions } from '../../init/init.js';
import { remoteError } from '../../rpc/answers.js';
import type { Clock } from '../clock.js';
import type { Limit, PoolPlan } from '../options.js';
import type { FromRank, MethodList, PoolEvents, PoolRanks } from '../protocol.js';
import type { PoolCall } from './call.js';
import { Dispatcher } from './dispatcher.js';
import { Latecomers } from './latecomers.js';

/** How long an error that blames another rank waits for that rank's own, or for word of its loss. */
const BLAME_MS = 250;
/** How long ranks have to end by themselves. They have less after the timeout of `close`, or if a cancelled call blocks one. */
const EXIT_MS = 2000;
const HURRIED_EXIT_MS = 250;
/** A `close` without a timeout ends a stream whose items nobody has read for this long, as it would otherwise wait for ever. */
const UNREAD_MS = 5000;

export class Supervisor implements PoolEvents {
  dispatcher!: Dispatcher;
  methods: MethodList | undefined;
  /** What every call now rejects with. */
  failure: TuttiError | undefined;
  closing: Promise<void> | undefined;
  /** How many lost ranks have been replaced. */
  restarts = 0;
  private ranks!: PoolRanks;
  private generation = 0;
  private readonly joined = new Map<number, MethodList>();
  /** The ranks that are being ended for being stuck, and the error that says so. */
  private readonly evicted = new Map<number, TuttiError>();
  private readonly latecomers: Latecomers;
  /** The functions that clear the timers of `close`. */
  private readonly closeTimers: (() => void)[] = [];
  private isEnding = false;
  private hasEnded = false;
  private started!: (error?: TuttiError) => void;

  constructor(
    private readonly plan: PoolPlan,
    private readonly clock: Clock,
  ) {
    this.latecomers = new Latecomers(plan.timeouts, clock, (rank, limit) => this.evictLate(rank, limit));
  }

  /** Resolves once every rank has run the set-up. */
  async start(startRanks: (plan: PoolPlan, events: PoolEvents) => Promise<PoolRanks>): Promise<void> {
    const started = new Promise<TuttiError | undefined>((resolve) => {
      this.started = resolve;
    });
    const { ranks: size, concurrency, maxQueue, timeouts } = this.plan;
    const onStuck = (rank: number, isNeeded: boolean): void => this.stuck(rank, isNeeded);
    this.ranks = await startRanks(this.plan, this);
    const options = { size, concurrency, maxQueue, stuckAfterMs: timeouts.timeoutMs, onStuck };
    this.dispatcher = new Dispatcher(this.ranks, options, this.clock);
    this.regroup();
    const error = await started;
    if (error === undefined) return;
    await this.ranks.ended;
    throw error;
  }

  private regroup(): void {
    if (this.isEnding) return;
    const generation = ++this.generation;
    this.joined.clear();
    const options = this.ranks.regroup();
    if (Array.isArray(options)) return this.askToJoin(options);
    // A later loss makes the answer stale, whether it is options or an error.
    const isCurrent = (): boolean => generation === this.generation && !this.isEnding;
    options.then(
      (answer) => isCurrent() && this.askToJoin(answer),
      (error: TuttiError) => isCurrent() && this.fail(error),
    );
  }

  private askToJoin(optionsByRank: readonly InitOptions[]): void {
    const { generation } = this;
    const { timeoutMs, joinTimeoutMs, replacementMs } = this.plan.timeouts;
    const isRestart = generation > 1;
    const setUpTimeoutMs = Math.max(timeoutMs, joinTimeoutMs);
    optionsByRank.forEach((own, rank) => {
      // In a restart the pool ends whichever rank is late, so the others must outwait any.
      const options = { ...own, joinTimeoutMs: isRestart ? timeoutMs + replacementMs : joinTimeoutMs };
      const terms = this.dispatcher.termsOf(rank);
      const transfer = (own.ticket?.transfer ?? []) as object[];
      this.ranks.send(rank, { type: 'join', generation, options, setUpTimeoutMs, terms }, transfer);
      if (isRestart) this.latecomers.expect(rank);
    });
  }

  private evict(rank: number, why: string, cause?: TuttiError): void {
    if (this.evicted.has(rank)) return;
    this.evicted.set(rank, new TuttiError('ERR_PEER_LOST', `rank ${rank} ${why}, and was ended.`, { cause }));
    this.ranks.kill(rank);
  }

  /** A rank that keeps the others waiting past their timeout is as good as lost. */
  private evictLate(rank: number, limit: Limit, cause?: TuttiError): void {
    this.evict(rank, `kept the others waiting past \`${limit}\``, cause);
  }

  /** Ending a rank that cannot be replaced ends the pool, so that waits until a call needs the rank. */
  private stuck(rank: number, isNeeded: boolean): void {
    if (isNeeded || this.restarts + this.evicted.size < this.plan.restarts)
      this.evict(rank, 'was still blocked `timeoutMs` after a call on it had been cancelled');
  }

  message(rank: number, message: FromRank): void {
    if (message instanceof Uint8Array || message.type === 'record' || message.type === 'wake')
      return this.dispatcher.receive(rank, message);
    if (message.generation !== this.generation || this.isEnding) return;
    if (message.type === 'failed') this.failed(rank, message);
    else if (message.type === 'joining') this.latecomers.forget(rank);
    else this.hasJoined(rank, message);
  }

  private hasJoined(rank: number, own: MethodList): void {
    this.latecomers.ready(rank);
    this.joined.set(rank, own);
    if (this.joined.size < this.plan.ranks) return;
    this.methods ??= this.joined.get(0)!;
    const describe = ({ names, streams }: MethodList): string =>
      names.map((name) => (streams.includes(name) ? `*${name}` : name)).join();
    const expected = describe(this.methods);
    for (const [other, methods] of this.joined) {
      if (describe(methods) === expected) continue;
      const message = `spawn: the module exports ${describe(methods)} on rank ${other}, and not ${expected}. Has it changed?`;
      return this.fail(invalid(message));
    }
    if (expected === '')
      return this.fail(invalid('spawn: the module exports no function by name, so the pool would have no methods.'));
    this.started();
    this.dispatcher.resume();
  }

  private failed(rank: number, { generation, inSetUp, thrown }: Extract<FromRank, { type: 'failed' }>): void {
    const cause = unpackThrown(thrown) as TuttiError | undefined;
    const isOwn = cause?.name === 'TuttiError' && typeof cause.code === 'string' && Array.isArray(cause.ranks);
    const error = isOwn && !inSetUp ? fromRecord(toRecord(cause)) : remoteError('the set-up', [rank], cause);
    if (!isOwn || cause.ranks.length === 0 || cause.ranks.includes(rank)) return this.fail(error);
    const isStuck = this.methods !== undefined && !inSetUp && cause.code !== 'ERR_ABORTED';
    this.clock.after(BLAME_MS, () => {
      if (generation !== this.generation) return;
      if (!isStuck && cause.code !== 'ERR_PEER_LOST') return this.fail(error);
      for (const other of cause.ranks) {
        if (cause.code === 'ERR_PEER_LOST') this.ranks.kill(other);
        else this.evictLate(other, cause.code === 'ERR_RENDEZVOUS' ? 'joinTimeoutMs' : 'timeoutMs', cause);
      }
    });
  }

  ended(rank: number, reported: TuttiError): boolean {
    if (this.isEnding) return false;
    if (this.methods === undefined) {
      this.fail(reported);
      return false;
    }
    const error = this.evicted.get(rank) ?? reported;
    this.evicted.delete(rank);
    this.latecomers.forget(rank);
    const isReplaced = this.restarts < this.plan.restarts;
    const why = error.code === 'ERR_PEER_LOST' ? toRecord(error).message : `rank ${rank} has ended: ${error.message}`;
    const next = isReplaced ? 'A new rank takes its place.' : 'The pool has no `restarts` left.';
    const lost = new TuttiError('ERR_PEER_LOST', `${why} ${next}`, { ranks: [rank], cause: error.cause });
    if (!isReplaced) {
      this.fail(lost);
      return false;
    }
    this.restarts++;
    // What the old world's ranks still say of it no longer counts.
    const generation = ++this.generation;
    this.dispatcher.lose(rank, lost);
    // The platform starts the replacement once this method has returned.
    queueMicrotask(() => (generation === this.generation ? this.regroup() : undefined));
    return true;
  }

  private fail(error: TuttiError): void {
    if (this.isEnding) return;
    this.failure = error;
    this.started(error);
    this.stopCalls(() => error);
    this.ranks.stop();
  }

  private stopCalls(errorFor: (call: PoolCall) => TuttiError): void {
    this.isEnding = true;
    this.latecomers.stop();
    this.dispatcher.stop(errorFor);
  }

  /** A later call may give a shorter timeout than the first. */
  close(timeoutMs: number | undefined): Promise<void> {
    const isFirst = this.closing === undefined;
    this.closing ??= this.end();
    if (timeoutMs === 0) this.force(0);
    else if (timeoutMs !== undefined) this.whileClosing(timeoutMs, () => this.force(timeoutMs));
    else if (isFirst) this.endUnreadStreams(new Map());
    return this.closing;
  }

  private whileClosing(ms: number, callback: () => void): void {
    if (!this.hasEnded) this.closeTimers.push(this.clock.after(ms, callback));
  }

  private force(timeoutMs: number): void {
    this.stopCalls((call) => call.closedError(`after ${timeoutMs} ms, before the call had ended`));
    this.whileClosing(HURRIED_EXIT_MS, () => this.ranks.stop());
  }

  /** `before` has the streams that had unread items at the last check, and how many items had been read from each. */
  private endUnreadStreams(before: ReadonlyMap<PoolCall, number>): void {
    const unread = new Map<PoolCall, number>();
    for (const call of this.dispatcher.unsettledCalls()) {
      if (call.stream?.hasUnread !== true) continue;
      if (before.get(call) !== call.stream.reads) unread.set(call, call.stream.reads);
      else this.dispatcher.end(call, call.closedError(`while nobody was reading the stream`));
    }
    this.whileClosing(UNREAD_MS, () => this.endUnreadStreams(unread));
  }

  private async end(): Promise<void> {
    const { dispatcher, ranks } = this;
    if (!dispatcher.isIdle)
      await new Promise<void>((resolve) => {
        dispatcher.onIdle = resolve;
      });
    this.stopCalls((call) => call.closedError('before the call had ended'));
    for (let rank = 0; rank < this.plan.ranks; rank++) ranks.send(rank, { type: 'close' }, []);
    this.whileClosing(HURRIED_EXIT_MS, () => (dispatcher.hasCancelledCalls ? ranks.stop() : undefined));
    this.whileClosing(EXIT_MS, () => ranks.stop());
    await ranks.ended;
    this.hasEnded = true;
    for (const clear of this.closeTimers) clear();
  }
}
