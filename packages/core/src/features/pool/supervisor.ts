/** A pool's ranks over its life: they form a world, form another after each loss, and end. */
import { platform } from '#platform';
import { fromRecord, invalid, toRecord, TuttiError } from '../../errors.js';
import { unpackThrown } from '../../data/objects/deserialize.js';
import { remoteError } from '../rpc/answers.js';
import type { LaunchPlan } from '../launch/launch.js';
import type { FromRank, PoolEvents, PoolRanks } from './ports.js';
import { Dispatcher } from './dispatcher.js';
import { Latecomers, type Limit, type Timeouts } from './latecomers.js';

/** How long an error that blames another rank waits for that rank's own, or for word of its loss. */
const BLAME_MS = 250;
/** How long ranks have to end by themselves. A cancelled call may be keeping one busy. */
const CLOSE_MS = 2000;

export class Supervisor implements PoolEvents {
  dispatcher!: Dispatcher;
  names: readonly string[] | undefined;
  /** What every call now rejects with. */
  failure: TuttiError | undefined;
  closing: Promise<void> | undefined;
  private ranks!: PoolRanks;
  private generation = 0;
  private readonly ready = new Map<number, readonly string[]>();
  /** The ranks that are being ended for keeping others waiting, and the error that says so. */
  private readonly stuck = new Map<number, TuttiError>();
  private readonly latecomers: Latecomers;
  private isEnding = false;
  private started!: (error?: TuttiError) => void;

  constructor(
    private readonly plan: LaunchPlan,
    private restarts: number,
    private readonly timeouts: Timeouts,
  ) {
    this.latecomers = new Latecomers(timeouts, (rank, limit) => this.evict(rank, limit));
  }

  /** Resolves once every rank has run the set-up. */
  async start(): Promise<void> {
    const started = new Promise<TuttiError | undefined>((resolve) => (this.started = resolve));
    this.ranks = await platform.startPool(this.plan, this);
    this.dispatcher = new Dispatcher(this.ranks, this.plan.ranks);
    this.regroup();
    const error = await started;
    if (error === undefined) return;
    await this.ranks.ended;
    throw error;
  }

  private regroup(): void {
    if (this.isEnding) return;
    const generation = ++this.generation;
    this.ready.clear();
    const { timeoutMs, joinTimeoutMs, replacementMs } = this.timeouts;
    const isRestart = generation > 1;
    const common = {
      generation,
      setUpTimeoutMs: Math.max(timeoutMs, joinTimeoutMs),
      sharesMemory: this.ranks.memory === 'shared',
    };
    this.ranks.regroup().forEach((own, rank) => {
      // In a restart the pool ends whichever rank is late, so the others must outwait any.
      const options = { ...own, joinTimeoutMs: isRestart ? timeoutMs + replacementMs : joinTimeoutMs };
      this.ranks.send(rank, { type: 'join', options, ...common }, (own.ticket?.transfer ?? []) as object[]);
      if (isRestart) this.latecomers.expect(rank);
    });
  }

  /** A rank that keeps the others waiting past their timeout is as good as lost. */
  private evict(rank: number, limit: Limit, cause?: TuttiError): void {
    const message = `rank ${rank} kept the others waiting past \`${limit}\`, and was ended.`;
    this.stuck.set(rank, new TuttiError('ERR_PEER_LOST', message, { cause }));
    this.ranks.kill(rank);
  }

  message(rank: number, message: FromRank): void {
    if (message instanceof Uint8Array) return this.dispatcher.receive(rank, message);
    if (message.type === 'batch') return this.dispatcher.receive(rank, message.bytes, message.attached);
    if (message.type === 'balance') return this.dispatcher.addBalance(message.epoch, message.balance);
    if (message.generation !== this.generation || this.isEnding) return;
    if (message.type === 'unready') return this.unready(rank, message);
    if (message.type === 'joining') return this.latecomers.forget(rank);
    this.latecomers.ready(rank);
    if (this.ready.set(rank, message.names).size < this.plan.ranks) return;
    const names = String((this.names ??= this.ready.get(0)!));
    const odd = [...this.ready].find(([, own]) => String(own) !== names);
    if (odd !== undefined)
      return this.fail(
        invalid(`spawn: the module exports ${String(odd[1])} on rank ${odd[0]}, and not ${names}. Has it changed?`),
      );
    if (names === '')
      return this.fail(invalid('spawn: the module exports no function by name, so the pool would have no methods.'));
    this.started();
    this.dispatcher.resume();
  }

  private unready(rank: number, { generation, inSetUp, thrown }: Extract<FromRank, { type: 'unready' }>): void {
    const cause = unpackThrown(thrown) as TuttiError | undefined;
    const isOwn = cause?.name === 'TuttiError' && typeof cause.code === 'string' && Array.isArray(cause.ranks);
    const error = isOwn && !inSetUp ? fromRecord(toRecord(cause)) : remoteError('the set-up', [rank], cause);
    if (!isOwn || cause.ranks.length === 0 || cause.ranks.includes(rank)) return this.fail(error);
    const isStuck = this.names !== undefined && !inSetUp && cause.code !== 'ERR_ABORTED';
    setTimeout(() => {
      if (generation !== this.generation) return;
      if (!isStuck && cause.code !== 'ERR_PEER_LOST') return this.fail(error);
      for (const other of cause.ranks) {
        if (cause.code === 'ERR_PEER_LOST') this.ranks.kill(other);
        else this.evict(other, cause.code === 'ERR_RENDEZVOUS' ? 'joinTimeoutMs' : 'timeoutMs', cause);
      }
    }, BLAME_MS);
  }

  ended(rank: number, error: TuttiError): boolean {
    if (this.isEnding) return false;
    if (this.names === undefined) return (this.fail(error), false);
    error = this.stuck.get(rank) ?? error;
    this.stuck.delete(rank);
    this.latecomers.forget(rank);
    const isReplaced = this.restarts-- > 0;
    const why = error.code === 'ERR_PEER_LOST' ? toRecord(error).message : `rank ${rank} has ended: ${error.message}`;
    const next = isReplaced ? 'A new rank takes its place.' : 'The pool has no `restarts` left.';
    const lost = new TuttiError('ERR_PEER_LOST', `${why} ${next}`, { ranks: [rank], cause: error.cause });
    if (!isReplaced) return (this.fail(lost), false);
    // What the old world's ranks still say of it no longer counts.
    const generation = ++this.generation;
    this.dispatcher.lose(rank, lost);
    queueMicrotask(() => (generation === this.generation ? this.regroup() : undefined));
    return true;
  }

  private fail(error: TuttiError): void {
    if (this.isEnding) return;
    this.isEnding = true;
    this.latecomers.stop();
    this.failure = error;
    this.started(error);
    this.dispatcher.rejectAll(error);
    this.ranks.stop();
  }

  close(): Promise<void> {
    return (this.closing ??= this.end());
  }

  private async end(): Promise<void> {
    const { dispatcher, ranks } = this;
    if (!dispatcher.isIdle) await new Promise<void>((resolve) => (dispatcher.onIdle = resolve));
    this.isEnding = true;
    this.latecomers.stop();
    for (let rank = 0; rank < this.plan.ranks; rank++) ranks.send(rank, { type: 'close' }, []);
    const timer = setTimeout(() => ranks.stop(), CLOSE_MS);
    await ranks.ended;
    clearTimeout(timer);
  }
}
