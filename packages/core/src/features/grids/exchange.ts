/** An exchange that has been set up, and can be run as often as a program likes: its handles, timeouts and failure. */
import { platform } from '#platform';
import { Status } from '../../backend/internal.js';
import type { Given } from '../../checks.js';
import { checkUnchanged, overlap } from '../../data/arrays.js';
import { anyClaimed, checkFree } from '../../data/claims.js';
import type { TypedArray } from '../../data/dtypes.js';
import { freeListeners, isHeap } from '../../data/freed.js';
import { lengthOf } from '../../data/getters.js';
import { invalid, TuttiError } from '../../errors.js';
import { SHORT_BYTES } from '../../runtime/calls/plan.js';
import type { Context } from '../../runtime/context.js';
import { driver } from '../../runtime/driver.js';
import { PendingHandle, type Failure, type Handle } from '../../runtime/handle.js';
import { finishedHandle, hasSoundLimits, Operation, type Scope } from '../../runtime/operation.js';
import type { Attachment, PendingExchange } from '../../runtime/parts.js';
import { waitInCall } from '../../runtime/waiting.js';
import { WARN_BY_MS } from '../../runtime/watchdog.js';
import { nameRanks } from '../../wording.js';
import { byteCount } from './cells.js';
import { connect } from './connect.js';
import { LinkPath } from './link-path.js';
import type { ExchangePath, Pattern, Piece } from './pattern.js';

/** An array that an exchange uses, and its length when the exchange was set up. */
interface Used {
  readonly array: TypedArray;
  readonly length: number;
  readonly writes: boolean;
}

/** One run of an exchange, if it outlives its call or is traced. */
class Run extends Operation {
  hasWarned = false;

  constructor(
    scope: Scope,
    private readonly exchange: Exchange,
    options: Given,
  ) {
    super(scope, exchange.where, options, scope.parent === undefined ? scope.context.timeoutMs : Infinity);
    this.isShort = scope.context.shortPath !== undefined;
    this.startedAt = platform.now();
  }

  describe(): string {
    return this.exchange.describe();
  }

  override waitsFor(): number[] {
    return this.exchange.awaited();
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    for (const { array, writes } of this.exchange.used) visit(array, writes);
  }
}

export class Exchange implements Attachment, PendingExchange {
  readonly used: readonly Used[];
  /** The arrays in `used` that the program could transfer or resize. */
  private readonly plain: readonly Used[];
  private readonly bytesSent: number;
  private readonly bytesReceived: number;
  /** A short exchange waits a moment for its neighbours before it returns a handle. A longer one overlaps with the program. */
  private readonly isShort: boolean;
  private path!: ExchangePath;
  private run: Run | undefined = undefined;
  /** A run has been started and has not ended. */
  isRunning = false;
  private hasFreedArray = false;

  /** Part of a composed call, which every rank makes. `where` and `what` name the exchange in errors. */
  static *open(inner: Scope, where: string, what: string, pattern: Pattern): Generator<unknown, Exchange, unknown> {
    const exchange = new Exchange(inner.context, where, what, pattern);
    exchange.path = yield* connect(inner, inner.parent!.where, pattern, () => void exchange.poll(1));
    inner.context.attachments.add(exchange);
    freeListeners.add(exchange.onFree);
    return exchange;
  }

  private constructor(
    private readonly context: Context,
    readonly where: string,
    private readonly what: string,
    { sends, receives }: Pattern,
  ) {
    const written = new Set(receives.map(({ array }) => array));
    const arrays = new Set([...written, ...sends.map(({ array }) => array)]);
    this.used = Array.from(arrays, (array) => ({ array, length: array.length, writes: written.has(array) }));
    this.plain = this.used.filter(({ array }) => !isHeap(array.buffer) || array.byteOffset === 0);
    const bytesIn = (pieces: readonly Piece[]): number => pieces.reduce((sum, piece) => sum + byteCount(piece), 0);
    this.bytesSent = bytesIn(sends.filter(({ peer }) => peer !== context.rank));
    this.bytesReceived = bytesIn(receives.filter(({ peer }) => peer !== context.rank));
    this.isShort = Math.max(this.bytesSent, this.bytesReceived) <= SHORT_BYTES;
  }

  private readonly onFree = (freed: TypedArray): void => {
    this.hasFreedArray ||= this.used.some(({ array }) => overlap(array, freed));
  };

  describe(): string {
    return `${this.where}(${this.what})`;
  }

  /** The neighbours that the running exchange waits for. */
  awaited(): number[] {
    return this.run === undefined ? [] : this.path.awaited().sort((a, b) => a - b);
  }

  start(scope: Scope, options: Given): Handle<unknown> {
    const { context } = this;
    if (this.isRunning || this.hasFreedArray || this.plain.length > 0) this.checkUsable();
    let run: Run | undefined;
    if (context.failure !== undefined || context.trace !== undefined || !hasSoundLimits(options)) {
      run = new Run(scope, this, options);
      if (!run.admit()) return run.toHandle();
    } else this.checkFree(scope.parent);
    const status = this.begin();
    if (status === Status.Done && run === undefined) {
      this.isRunning = false;
      if (scope.parent === undefined) context.calls++;
      return finishedHandle(scope, undefined);
    }
    if (run === undefined) {
      run = new Run(scope, this, options);
      run.admit();
    }
    this.goOn(run, status);
    return run.toHandle();
  }

  /** As `start`, but the exchange begins only once `agreement` has succeeded, which is a collective of the communicator. */
  startAfter(agreement: Handle<unknown>, options: Given): Handle<unknown> {
    const { context } = this;
    const awaited = PendingHandle.open(agreement);
    if (!(awaited instanceof Operation) || awaited.settled) return this.start(context, options);
    const run = new Run(context, this, options);
    if (!run.admit()) return run.toHandle();
    this.isRunning = true;
    awaited.onSettled = (): void => {
      if (context.failure !== undefined) return this.goOn(run, Status.Waiting);
      run.startedAt = platform.now();
      this.goOn(run, this.begin());
      driver.kick();
    };
    return run.toHandle();
  }

  private begin(): Status {
    const { context } = this;
    this.isRunning = true;
    context.bytesSent += this.bytesSent;
    context.bytesReceived += this.bytesReceived;
    try {
      const status = this.path.begin(context.spinCount);
      return status !== Status.Done && this.isShort ? this.waitForNeighbours(status) : status;
    } catch (thrown) {
      context.failFrom(this.describe(), thrown);
      return Status.Waiting;
    }
  }

  /** Throws if a pending operation, other than `parent`, has any of the arrays. */
  checkFree(parent: Scope['parent']): void {
    if (anyClaimed()) for (const { array, writes } of this.used) checkFree(this.where, array, writes, parent);
  }

  private checkUsable(): void {
    const { where } = this;
    if (this.isRunning)
      throw new TuttiError('ERR_BUFFER_BUSY', `${where}: the last one is still pending. Await its handle first.`);
    if (this.hasFreedArray) throw invalid(`${where}: one of its arrays has been freed.`);
    for (const { array, length } of this.plain)
      if (lengthOf(array) !== length) throw invalid(`${where}: one of its arrays has been transferred or resized.`);
  }

  private waitForNeighbours(first: Status): Status {
    const { context, path } = this;
    if (!(path instanceof LinkPath))
      return waitInCall(context, undefined, first, (spinCount) => path.resume(spinCount));
    if (context.link.progress === undefined || driver.userDepth > 0 || context.session.isPolling) return first;
    return waitInCall(context, undefined, Status.Waiting, () => {
      context.session.poll();
      return context.failure === undefined && path.resume() === Status.Done ? Status.Done : Status.Waiting;
    });
  }

  /** Leaves a run that has begun to be polled, unless it has ended already. */
  private goOn(run: Run, status: Status): void {
    const { context } = this;
    this.run = run;
    context.exchanges.add(this);
    if (context.failure !== undefined) this.fail(context.failure);
    else if (status === Status.Done) this.end().succeed();
  }

  private end(): Run {
    const run = this.run!;
    this.run = undefined;
    this.isRunning = false;
    this.context.exchanges.delete(this);
    return run;
  }

  poll(spinCount: number): boolean {
    if (this.run === undefined) return false;
    let status = Status.Waiting;
    try {
      for (const { array, length } of this.plain) checkUnchanged(array, length);
      status = this.path.resume(spinCount);
    } catch (thrown) {
      this.context.failFrom(this.describe(), thrown);
    }
    if (status === Status.Done) this.end().succeed();
    return status !== Status.Waiting;
  }

  tick(now: number): number {
    const { context, run } = this;
    if (run === undefined) return Infinity;
    // A neighbour's news comes before its goodbye, but may have come since this exchange was last polled.
    const absent = new Set(context.peers.absent.keys());
    if (this.poll(1)) driver.kick();
    if (this.run !== run) return Infinity;
    const ranks = this.awaited();
    const left = ranks.filter((rank) => absent.has(rank));
    if (left.length > 0) context.peers.lose(left, `left while rank ${context.rank} waited in ${this.describe()}`);
    if (run.parent !== undefined || context.failure !== undefined) return Infinity;
    const limit = run.hasWarned ? run.timeoutMs : Math.min(run.timeoutMs / 2, WARN_BY_MS);
    if (now < run.startedAt + limit) return run.startedAt + limit;
    const report =
      `rank ${context.rank} has waited ${Math.round(limit)} ms in ${this.describe()}` +
      `${ranks.length > 0 ? `, for ${nameRanks(ranks)}` : ''}. Neighbours must make each exchange equally often.`;
    if (run.hasWarned) context.fail(new TuttiError('ERR_TIMEOUT', report, { ranks }));
    else context.watchdog.warn(report);
    run.hasWarned = true;
    return now;
  }

  fail(failure: Failure): void {
    if (this.run !== undefined) this.end().fail(failure);
  }

  /** The communicator is closing with the exchange still open. After a failure no neighbour trusts what it reads. */
  close(): void {
    this.free(this.context.failure !== undefined);
  }

  /** `isQuiet` says that every neighbour has finished its last run. */
  free(isQuiet: boolean): void {
    if (!this.context.attachments.delete(this)) return;
    freeListeners.delete(this.onFree);
    this.path.free(isQuiet);
  }
}
