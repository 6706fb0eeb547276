/** A pool's calls: which wait, which rank gets each, and their answers. A call is sent once, and so never runs twice. */
import { platform } from '#platform';
import { TuttiError } from '../../errors.js';
import { MAX_POOL_BYTES, MAX_POOL_CALLS } from '../../limits.js';
import type { Packed } from '../../data/objects/format.js';
import { ALL, nextId, type CallLimits } from '../rpc/answers.js';
import { PortPoller } from '../rpc/port-poller.js';
import { arePlain, AS_BYTES, bytesIn, encode, Kind, Outbox, readRecords, type Encoding } from '../rpc/records.js';
import { batchOf, Way, type PoolRanks, type ToRank } from './ports.js';
import { ANY, PoolCall } from './call.js';
import { LONG_BYTES, Staging } from './staging.js';

/** A rank has at most this many calls under way. The rest wait here, where `any` can still choose, and a loss spares them. */
const MOST_AT_A_RANK = 256;
/** After a throw, the other ranks have this long to answer too, so that the error names all that threw. */
const STRAGGLERS_MS = 100;

/** Calls in the order in which they were made. One that ends while it waits is skipped. */
class Line {
  private calls: PoolCall[] = [];
  private next = 0;
  private ended = 0;

  push(call: PoolCall): void {
    this.calls.push(call);
  }

  peek(): PoolCall | undefined {
    while (this.calls[this.next]?.isOver) this.next++;
    return this.calls[this.next];
  }

  /** One of its calls has been sent, or has ended. Now and then, those are dropped. */
  dropped(call: PoolCall): void {
    if (this.calls[this.next] === call) this.next++;
    if (2 * ++this.ended < this.calls.length + 16) return;
    this.calls = this.calls.slice(this.next).filter(({ isOver }) => !isOver);
    this.next = this.ended = 0;
  }
}

export class Dispatcher {
  /** While it is false, as during a restart, calls wait. */
  isReady = false;
  onIdle: (() => void) | undefined;
  private readonly calls = new Map<number, PoolCall>();
  private bytes = 0;
  private lastId = 0;
  private readonly lines = new Map<number, Line>();
  private readonly outboxes: Outbox[];
  /** By rank, the calls by `at` and `any` that it has not answered, those that have ended here too. */
  private readonly loads: number[];
  /** The call to all that is running, and the number of its communicator. */
  private running: PoolCall | undefined;
  private epoch = 0;
  /** The sum of that call's balances. Unless it is 0, the next call could meet one of its messages, or its failure. */
  private balance = 0;
  private readonly encoding: Encoding;
  private readonly staging: Staging | undefined;
  /** By call, the shared memory that its ranks read it from. */
  private readonly staged = new Map<number, Uint8Array>();
  private readonly poller: PortPoller | undefined;

  constructor(
    private readonly ranks: PoolRanks,
    readonly size: number,
  ) {
    this.loads = Array<number>(size).fill(0);
    this.outboxes = this.loads.map((_, rank) => this.newOutbox(rank));
    for (const target of [ALL, ANY, ...this.loads.keys()]) this.lines.set(target, new Line());
    this.staging = ranks.memory === 'shared' ? new Staging() : undefined;
    this.encoding = this.staging ? { attaching: 'shared memory', allocate: this.staging.allocate } : AS_BYTES;
    this.poller = ranks.poll && new PortPoller(ranks.poll.bind(ranks), () => (this.flush(), this.calls.size > 0));
  }

  get isIdle(): boolean {
    return this.calls.size === 0;
  }

  private newOutbox(rank: number): Outbox {
    const outbox: Outbox = new Outbox(
      (batch, attached) => (this.outboxes[rank] === outbox ? this.send(rank, ...batchOf(batch, attached)) : undefined),
      platform.afterMicrotasks,
    );
    return outbox;
  }

  private flush(): void {
    for (const outbox of this.outboxes) outbox.flush();
  }

  private send(rank: number, message: ToRank, transfer: object[] = []): void {
    this.ranks.send(rank, message, transfer);
    this.poller?.start();
  }

  call(target: number, method: number, name: string, args: unknown[], limits: CallLimits): Promise<unknown> {
    if (this.calls.size >= MAX_POOL_CALLS || this.bytes >= MAX_POOL_BYTES) {
      const most = `${MAX_POOL_CALLS} calls, or ${MAX_POOL_BYTES / 2 ** 20} MiB of their arguments`;
      throw new TuttiError(
        'ERR_OUT_OF_MEMORY',
        `${name}: the pool has ${this.calls.size} unfinished calls, and holds at most ${most}.`,
      );
    }
    const id = (this.lastId = nextId(this.lastId));
    const call = new PoolCall(id, method, name, target, this.size, limits, this.ended);
    if (limits.signal?.aborted) throw call.abortError(limits.signal);
    const isPlain = target !== ALL && arePlain(args);
    call.payload = isPlain ? args : encode(`${name}: the arguments`, Kind.Call, id, method, args, this.encoding);
    this.bytes += call.bytes = bytesIn(call.payload);
    this.calls.set(id, call);
    call.watchLimits();
    this.lines.get(target)!.push(call);
    this.dispatch(target);
    return call.promise;
  }

  /** Sends what can go from the line for a rank, ALL or ANY. */
  private dispatch(target: number): void {
    const { loads } = this;
    const line = this.lines.get(target)!;
    for (let call; this.isReady && (call = line.peek()) !== undefined;) {
      // One signal may end many calls, and the end of the first brings the dispatcher here before the rest have heard.
      if (call.endIfAborted()) continue;
      let rank = target;
      if (target === ANY)
        for (let other = (rank = 0); other < loads.length; other++) if (loads[other] < loads[rank]) rank = other;
      if (target === ALL ? this.running !== undefined : loads[rank] >= MOST_AT_A_RANK) return;
      const payload = call.payload!;
      call.payload = undefined;
      call.target = rank;
      line.dropped(call);
      if (this.staging && call.bytes >= LONG_BYTES) this.staged.set(call.id, (payload as Packed).bytes);
      if (target === ALL) this.startAll(call, payload as Packed);
      else {
        loads[rank]++;
        this.outboxes[rank].add(Kind.Call, call.id, call.method, payload);
      }
    }
  }

  resume(): void {
    this.isReady = true;
    for (const target of this.lines.keys()) this.dispatch(target);
  }

  private startAll(call: PoolCall, record: Packed): void {
    const { epoch } = this;
    this.running = call;
    const relayed = this.ranks.memory === 'processes' && call.bytes >= LONG_BYTES ? call.bytes : undefined;
    this.outboxes.forEach((outbox, rank) => {
      outbox.flush();
      this.send(rank, { type: 'all', epoch, relayed, record: relayed && rank > 0 ? undefined : record });
    });
  }

  receive(rank: number, batch: Uint8Array, attached?: readonly object[]): void {
    readRecords(batch, attached, (kind, id, way, values) => {
      const call = this.calls.get(id);
      if (way === Way.One) this.loads[rank]--;
      if (call === undefined) return;
      const hadCause = call.hasCause;
      call.take(rank, kind, (values as unknown[])[0]);
      if (call.isComplete && (call.hasCause || !call.hasThrown)) call.end();
      // If every error blames another rank, word of its loss is probably on the way.
      else if (call.isComplete || (call.hasCause && !hadCause)) setTimeout(() => call.end(), STRAGGLERS_MS);
    });
    this.dispatch(rank);
    this.dispatch(ANY);
    this.poller?.start();
  }

  addBalance(epoch: number, balance: number): void {
    if (epoch === this.epoch) this.balance += balance;
  }

  private readonly ended = (call: PoolCall): void => {
    this.calls.delete(call.id);
    this.bytes -= call.bytes;
    if (call.payload !== undefined) this.lines.get(call.target)!.dropped(call);
    call.payload = undefined;
    if (call.bytes >= LONG_BYTES) {
      const staged = this.staged.get(call.id);
      if (this.staged.delete(call.id) && call.isComplete) this.staging!.giveBack(staged!);
    }
    if (call === this.running) {
      if (!call.isComplete || call.hasThrown || this.balance !== 0) {
        for (let rank = 0; rank < this.size; rank++) this.send(rank, { type: 'cancel', epoch: this.epoch });
        this.epoch++;
      }
      this.running = undefined;
      this.balance = 0;
      this.dispatch(ALL);
    }
    if (this.isIdle) this.onIdle?.();
  };

  /** Rejects the calls that a lost rank has been sent, and holds the others back until `resume`. */
  lose(rank: number, error: TuttiError): void {
    this.isReady = false;
    this.outboxes[rank] = this.newOutbox(rank);
    this.flush();
    this.loads[rank] = 0;
    for (const call of [...this.calls.values()])
      if (call.payload === undefined && (call.target === rank || call.target === ALL)) call.end(error);
  }

  rejectAll(error: TuttiError): void {
    this.isReady = false;
    for (const call of [...this.calls.values()]) call.end(error);
  }
}
