/** A rank's side of `protocol.ts`: it takes calls one at a time, runs them, and sends each record as soon as it exists. */
import type { Packed } from '../../../data/objects/format.js';
import { packThrown } from '../../../data/objects/thrown.js';
import { invalid } from '../../../errors.js';
import type { LauncherPort } from '../../launch/reports.js';
import type { Finished, Methods } from '../../rpc/methods.js';
import { Kind, readRecords, type Arguments } from '../../rpc/records.js';
import type { Clock } from '../clock.js';
import { FETCH_POLL_MS, POLL_MS, Poller, TURN_MS, type Polled } from '../poller.js';
import { costOf, IS_ITEM, NO_EPOCH, OWN_CALLS_IN_A_ROW } from '../protocol.js';
import type { CallMessage, Ending, Outgoing, RecordMessage, Terms } from '../protocol.js';
import { MailboxWriter } from '../shared-memory/mailbox.js';
import { QueueReader, type Claim } from '../shared-memory/queue.js';
import { packRecord, postMoving } from '../transfer.js';
import { Run } from './run.js';

export type Delivery = Omit<Extract<CallMessage, { type: 'call' }>, 'type'>;

/** A call to all, once its communicator is there. */
export interface SharedCall {
  readonly record: Packed;
  readonly comm: object;
  /** The method has ended. Returns the balance of `Ending`. */
  leave(): number;
  /** Fails the communicator, in which peers may be waiting for this rank. */
  abort(reason: unknown): void;
}

/** Gives calls their communicators. */
export interface Communicators {
  forOne(run: Run): object;
  /** It may have to wait for the other ranks. If the whole world has failed, it tells the pool and calls neither function. */
  forAll(run: Run, delivery: Delivery, start: (call: SharedCall) => void, fail: (thrown: unknown) => void): void;
}

/** The caller has to know at the call that it will get a stream, and can tell only by how the method is declared. */
const NOT_A_STREAM =
  'the method returned a generator. To stream its items, declare it as `async function*`, and `yield*` the other.';

function isGenerator(value: unknown): boolean {
  try {
    const tag = (value as { [Symbol.toStringTag]?: unknown } | undefined)?.[Symbol.toStringTag];
    return tag === 'Generator' || tag === 'AsyncGenerator';
  } catch {
    // It is a revoked Proxy, which is refused when it is cloned.
    return false;
  }
}

export class Runner implements Polled {
  private readonly runs = new Map<number, Run>();
  private readonly poller: Poller;
  private readonly shared: { mailbox: MailboxWriter; anyQueue: QueueReader; ownQueue: QueueReader } | undefined;
  /** The call that has been taken and is about to start. No other is taken meanwhile, so calls start in order. */
  private next: Run | undefined;
  private received = 0;
  private owesReady = false;
  private mayOverlap = false;
  private ownCallsInARow = 0;
  private stalledStreams = 0;
  /** How many dropped calls have methods that are still running. */
  private abandoned = 0;

  constructor(
    private readonly port: LauncherPort,
    private readonly methods: Methods,
    private readonly communicators: Communicators,
    private readonly terms: Terms,
    private readonly clock: Clock,
  ) {
    const { shared, rank } = terms;
    this.poller = new Poller(this, clock);
    this.shared = shared && {
      mailbox: new MailboxWriter(shared.mailbox),
      anyQueue: new QueueReader(shared.anyQueue, rank),
      ownQueue: new QueueReader(shared.ownQueue, rank),
    };
  }

  receive(message: CallMessage): void {
    if (message.type === 'ask') {
      this.owesReady = true;
      this.mayOverlap = message.mayOverlap;
    } else if (message.type === 'call') this.delivered(message);
    else if (message.type === 'probe') this.send(this.pack(Kind.Probed, 0, this.abandoned, []));
    else if (message.type === 'cancel') this.drop(this.runs.get(message.id), message.isTimeout);
    else this.addCredit(this.runs.get(message.id), message.cost);
    this.poller.start();
  }

  /** A method cannot be stopped, but its call no longer counts against the rank's concurrency. */
  private drop(run: Run | undefined, isTimeout: boolean): void {
    if (run === undefined) return;
    if (run.startedAt !== undefined) this.abandoned++;
    run.cancel(isTimeout);
    this.end(run, Kind.Dropped, undefined);
    run.resume?.();
  }

  private addCredit(run: Run | undefined, cost: number): void {
    if (run === undefined) return;
    run.credit += cost;
    run.resume?.();
  }

  private delivered(delivery: Delivery): void {
    this.received++;
    if (this.shared !== undefined) return this.start(this.next!, delivery);
    const run = this.add(delivery);
    // If this rank has been blocked since it said that it was ready, a cancellation may be right behind the call.
    // A process gets all the messages of one read before its next microtask, and a Web Worker gets each in a task of its own.
    const start = (): void => this.start(run, delivery);
    if (this.terms.memory === 'processes') this.clock.afterMicrotasks(start);
    else this.clock.defer(start);
  }

  private add({ id, epoch }: Claim | Delivery): Run {
    const run = new Run(id, epoch, this.shared?.mailbox);
    this.runs.set(id, run);
    this.next = run;
    return run;
  }

  poll(): boolean {
    if (this.port.poll?.() === true) return true;
    if (this.next !== undefined) return false;
    const claim = this.claim();
    this.mayOverlap = false;
    if (claim === undefined) {
      if (this.owesReady) this.send(this.pack(Kind.Ready, 0, this.received, []));
      this.owesReady = false;
      return false;
    }
    const { id, epoch, bytes } = claim;
    const run = this.add(claim);
    if (bytes === undefined) this.send(this.pack(Kind.Fetch, id, 0, [epoch]));
    // A call to all may have to wait for its communicator, and the next claim would overwrite its bytes.
    else this.start(run, { id, epoch, record: { bytes: epoch === NO_EPOCH ? bytes : bytes.slice() } });
    return true;
  }

  private claim(): Claim | undefined {
    const { shared, runs } = this;
    if (shared === undefined || runs.size >= this.terms.concurrency || shared.mailbox.isLost) return undefined;
    const mayTakeAny = runs.size === 0 || this.mayOverlap;
    const isTurnOfAny = mayTakeAny && this.ownCallsInARow >= OWN_CALLS_IN_A_ROW;
    const early = isTurnOfAny ? shared.anyQueue.claim() : undefined;
    const own = early === undefined ? shared.ownQueue.claim() : undefined;
    this.ownCallsInARow = own === undefined ? 0 : this.ownCallsInARow + 1;
    return early ?? own ?? (mayTakeAny ? shared.anyQueue.claim() : undefined);
  }

  pollMs(): number {
    if (this.shared === undefined) return 0;
    if (this.next !== undefined) return FETCH_POLL_MS;
    return this.runs.size === this.stalledStreams ? POLL_MS : 0;
  }

  setPolling(isPolling: boolean): void {
    this.shared?.mailbox.setPolling(isPolling);
  }

  private start(run: Run, delivery: Delivery): void {
    if (run.epoch !== NO_EPOCH) {
      // The call may have to wait for a rank that is blocked, and this one can run other calls meanwhile.
      if (this.next === run) this.next = undefined;
      this.owesReady = true;
      this.poller.start();
      const fail = (thrown: unknown): void => void this.end(run, Kind.Thrown, thrown);
      this.communicators.forAll(run, delivery, (call) => this.invoke(run, call.record, call), fail);
    } else if (delivery.record !== undefined) this.invoke(run, delivery.record, undefined);
  }

  private invoke(run: Run, { bytes, attached }: Packed, call: SharedCall | undefined): void {
    // The message that cancels it is on its way, if it has not come yet.
    if (run.isCancelled) return;
    if (this.next === run) this.next = undefined;
    run.startedAt = this.clock.now();
    const finished: Finished = (threw, outcome) => {
      if (!threw && isGenerator(outcome)) return finished(true, invalid(NOT_A_STREAM));
      const balance = call?.leave();
      if (run.isOver) this.abandoned--;
      // Nobody is waiting for the outcome of a cancelled call.
      const kind = run.isCancelled ? Kind.Dropped : threw ? Kind.Thrown : Kind.Value;
      const failure = this.end(run, kind, kind === Kind.Dropped ? undefined : outcome, balance);
      if (failure !== undefined) call?.abort(failure.thrown);
    };
    readRecords(bytes, attached, (_kind, _id, method, args: Arguments) => {
      const isStream = this.methods.isGenerator[method];
      const returned: Finished = (threw, outcome) => {
        if (threw) return finished(true, outcome);
        this.stream(run, outcome as Iterator<unknown>).then(
          (value) => finished(false, value),
          (thrown: unknown) => finished(true, thrown),
        );
      };
      this.methods.run(method, args, isStream ? returned : finished, call?.comm ?? this.communicators.forOne(run));
    });
    // The pool has to learn that this rank is awaiting something, and so could start another call.
    if (!run.isOver) this.owesReady = true;
    this.poller.start();
  }

  /** Sends a generator's items while it has credit, and resolves to what it returns. */
  private async stream(run: Run, iterator: Iterator<unknown> | AsyncIterator<unknown>): Promise<unknown> {
    const { clock, port } = this;
    let turnAt = clock.now() + TURN_MS;
    try {
      while (!run.isCancelled) {
        const step = await iterator.next();
        if (step.done === true) return step.value;
        if (run.isCancelled) break;
        run.credit -= this.sendItem(run, step.value);
        // The generator may block next, which would hold back an item that is still waiting to be written.
        if (port.flushed !== undefined) await port.flushed();
        if (run.credit <= 0) await this.stall(run);
        if (clock.now() < turnAt) continue;
        await new Promise<void>((resolve) => clock.defer(resolve));
        turnAt = clock.now() + TURN_MS;
      }
      return undefined;
    } finally {
      await iterator.return?.();
    }
  }

  private async stall(run: Run): Promise<void> {
    this.stalledStreams++;
    this.poller.start();
    while (run.credit <= 0 && !run.isOver)
      await new Promise<void>((resolve) => {
        run.resume = resolve;
      });
    this.stalledStreams--;
  }

  /** Returns the item's cost. */
  private sendItem(run: Run, item: unknown): number {
    const record = this.pack(Kind.Item, run.id, IS_ITEM, [item]);
    const cost = costOf(record.bytes.length, record.attached);
    this.send(record);
    return cost;
  }

  /** Sends a call's last record, unless that has been done. Returns what was thrown, which may be that the result cannot be cloned. */
  private end(run: Run, kind: Kind, outcome: unknown, balance?: number): { thrown: unknown } | undefined {
    if (run.isOver) return undefined;
    run.isOver = true;
    this.runs.delete(run.id);
    if (this.next === run) this.next = undefined;
    const microseconds = Math.round(1000 * (this.clock.now() - (run.startedAt ?? this.clock.now())));
    // Without shared memory, an idle rank says that it is ready in the same message. Any other says so once it has polled.
    const isReady = this.shared === undefined && this.runs.size === 0;
    this.owesReady = this.shared === undefined ? !isReady : this.owesReady;
    const endingOf = (value: unknown): Ending => [value, microseconds, isReady ? this.received : undefined, balance];
    let failure = kind === Kind.Thrown ? { thrown: outcome } : undefined;
    let record: Outgoing | undefined;
    try {
      if (failure === undefined) record = this.pack(kind, run.id, 0, endingOf(outcome));
    } catch (thrown) {
      failure = { thrown };
    }
    this.send(record ?? this.pack(Kind.Thrown, run.id, 0, endingOf(packThrown(failure!.thrown))));
    this.poller.start();
    return failure;
  }

  private pack(kind: Kind, id: number, method: number, values: readonly unknown[]): Outgoing {
    return packRecord(kind === Kind.Item ? 'an item' : 'the result', { kind, id, method, values }, this.terms);
  }

  private send(record: Outgoing): void {
    const { bytes, attached } = record;
    const mailbox = this.shared?.mailbox;
    if (attached === undefined && mailbox?.write(bytes) === true) {
      if (mailbox.mustWakePool()) this.port.send({ type: 'wake' } satisfies RecordMessage, []);
      return;
    }
    const isBare = mailbox === undefined && attached === undefined;
    const position = mailbox?.bypass() ?? 0;
    postMoving(record, (own, transfer) => {
      const message: RecordMessage = isBare ? bytes : { type: 'record', bytes, attached: own, position };
      this.port.send(message, transfer);
    });
  }
}
