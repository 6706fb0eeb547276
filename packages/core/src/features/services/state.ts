/** One service on one rank: the calls that it has made, and the batches that have arrived. `handlers.ts` runs its peers' calls. */
import { platform } from '#platform';
import { NO_OPTIONS, type Given } from '../../checks.js';
import { TuttiError } from '../../errors.js';
import { MAX_UNFINISHED_BYTES, MAX_UNFINISHED_CALLS } from '../../limits.js';
import { unpackThrown } from '../../data/objects/deserialize.js';
import { ALL, nextId, remoteError } from '../rpc/answers.js';
import type { Methods } from '../rpc/methods.js';
import { arePlain, bytesIn, encode, Kind, readRecords, type Payload } from '../rpc/records.js';
import type { Context } from '../../runtime/context.js';
import { driver } from '../../runtime/driver.js';
import type { Failure, Handle } from '../../runtime/handle.js';
import type { Note } from '../../runtime/notes.js';
import type { Scope } from '../../runtime/operation.js';
import type { Attachment } from '../../runtime/parts.js';
import type { Registry } from '../../runtime/registry.js';
import { Handlers, POST } from './handlers.js';
import { ServiceOperation } from './operations.js';
import { ServicePeer } from './peer.js';

export class ServiceState implements Attachment {
  /** How many calls and posts this rank has made. */
  made = 0;
  isClosed = false;
  readonly id: number;
  readonly handlers: Handlers;
  private readonly peers: ServicePeer[] = [];
  private readonly calls = new Map<number, ServiceOperation>();
  /** Each of these operations succeeds once its function gives no more peers to wait for. */
  private readonly waits = new Map<ServiceOperation, () => ServicePeer[]>();
  private inbox: [from: ServicePeer, batch: Uint8Array][] = [];
  private lastCall = 0;
  /** The first post that has thrown since the last `settle`, and how many more have. */
  private postError: { method: number; rank: number; cause: unknown; more: number } | undefined;

  constructor(
    readonly context: Context,
    readonly methods: Methods,
    private readonly registry: Registry,
  ) {
    this.id = registry.add(this);
    this.handlers = new Handlers(context, methods, (id) => this.expire(id));
    context.attachments.add(this);
  }

  private peer(rank: number): ServicePeer {
    this.peers[rank] ??= new ServicePeer(this.context, this.id, rank, {
      batch: (from, batch) => (this.inbox.push([from, batch]) === 1 ? driver.later(this.handleNext) : undefined),
      credit: () => this.reviewWaits(),
      cancelled: (from, id, isTimeout) => this.handlers.cancel(from, id, isTimeout),
    });
    return this.peers[rank];
  }

  private payloadOf(kind: Kind, id: number, method: number, args: unknown[]): Payload {
    return arePlain(args) ? args : encode(`${this.methods.names[method]}: the arguments`, kind, id, method, args);
  }

  private checkRoom(peer: ServicePeer, method: number, payload: Payload): void {
    if (peer.hasRoom(bytesIn(payload))) return;
    const message =
      `${this.methods.names[method]}: rank ${peer.rank} has yet to finish ${peer.unfinished} calls and posts from this rank. ` +
      `The limit is ${MAX_UNFINISHED_CALLS}, or ${MAX_UNFINISHED_BYTES / 2 ** 20} MiB. Await service.drain() for room.`;
    throw new TuttiError('ERR_OUT_OF_MEMORY', message, { ranks: [peer.rank] });
  }

  private send(peer: ServicePeer, kind: Kind, id: number, method: number, payload: Payload): void {
    this.made++;
    peer.unfinished++;
    // Adding may poll, and so take in credit.
    const bytes = peer.outbox.add(kind, id, method, payload);
    peer.unfinishedBytes += bytes;
  }

  post(rank: number, method: number, args: unknown[]): void {
    const { failure } = this.context;
    if (failure !== undefined) throw failure.error;
    const [peer, payload] = [this.peer(rank), this.payloadOf(Kind.Post, POST, method, args)];
    this.checkRoom(peer, method, payload);
    this.send(peer, Kind.Post, POST, method, payload);
  }

  call(target: number, method: number, args: unknown[], limits: Given): Handle<unknown> {
    const { context, calls } = this;
    const id = nextId(this.lastCall);
    this.lastCall = id;
    const peers = target === ALL ? context.route.members.map((_, rank) => this.peer(rank)) : [this.peer(target)];
    const payload = this.payloadOf(Kind.Call, id, method, args);
    if (context.failure === undefined) for (const peer of peers) this.checkRoom(peer, method, payload);
    const name = this.methods.names[method];
    const call = new ServiceOperation(context, name, target, limits, context.timeoutMs, () => this.ended(id));
    if (!call.admit()) return call.toHandle();
    call.startedAt = platform.now();
    calls.set(id, call);
    const handle = call.toHandle();
    for (const peer of peers) this.send(peer, Kind.Call, id, method, payload);
    return handle;
  }

  /** A call has settled. The ranks that have not answered it are told, so that they skip it or stop it. */
  private ended(id: number): void {
    const call = this.calls.get(id);
    this.calls.delete(id);
    if (call === undefined || call.answers.isComplete) return;
    const isTimeout = call.failure?.error.code === 'ERR_TIMEOUT';
    for (const rank of call.answers.awaited()) this.peer(rank).cancel(id, isTimeout);
  }

  /** Ends a call if its time has passed. A rank that is running its own calls lets no timer fire between them. */
  private expire(id: number): void {
    const call = this.calls.get(id);
    if (call !== undefined && platform.now() >= call.startedAt + call.timeoutMs)
      call.reject(call.answers.timeoutError(call.timeoutMs));
  }

  receive(from: number, note: Note): void {
    this.peer(from).receive(note);
  }

  /** One batch at a time, so that a flood lets the event loop turn. */
  private readonly handleNext = (): void => {
    const { context, inbox } = this;
    if (inbox.length === 0) return;
    const [from, batch] = inbox[0];
    context.runUserCode(`a call from rank ${from.rank}`, () =>
      readRecords(batch, undefined, (kind, id, method, values, bytes) => {
        if (this.isClosed || context.failure !== undefined) return;
        if (kind === Kind.Call || kind === Kind.Post) this.handlers.take(from, id, method, values, bytes);
        else this.answered(from.rank, kind, id, method, (values as unknown[])[0]);
      }),
    );
    inbox.shift();
    if (inbox.length > 0) driver.later(this.handleNext);
    else this.reviewWaits();
  };

  private answered(rank: number, kind: Kind, id: number, method: number, value: unknown): void {
    if (id === POST) {
      if (this.postError !== undefined) this.postError.more++;
      else this.postError = { method, rank, cause: unpackThrown(value as Uint8Array), more: 0 };
      return;
    }
    const call = this.calls.get(id);
    call?.answers.take(rank, kind, value);
    if (!call?.answers.isComplete) return;
    if (call.answers.hasThrown) return call.reject(call.answers.error());
    call.result = call.answers.result;
    call.succeed();
  }

  takePostError(): TuttiError | undefined {
    if (this.postError === undefined) return undefined;
    const { method, rank, cause, more } = this.postError;
    this.postError = undefined;
    const others = more > 0 ? `, the first of ${more + 1} to fail,` : '';
    return remoteError(`a post of ${this.methods.names[method]}${others}`, [rank], cause);
  }

  /** Resolves once every call and post that this rank has made is over, and their errors are here. */
  quiet(scope: Scope): Handle<void> {
    const awaited = (): ServicePeer[] => [
      ...this.peers.filter((peer) => peer.unfinished > 0),
      ...this.inbox.slice(0, 1).map(([from]) => from),
    ];
    return this.wait(scope, 'settle', NO_OPTIONS, Infinity, awaited);
  }

  drain(limits: Given): Handle<void> {
    const { context } = this;
    return this.wait(context, 'drain', limits, context.timeoutMs, () => this.peers.filter((peer) => peer.isHalfFull));
  }

  private wait(
    scope: Scope,
    name: string,
    limits: Given,
    timeoutMs: number,
    awaited: () => ServicePeer[],
  ): Handle<void> {
    const wait = new ServiceOperation(scope, name, ALL, limits, timeoutMs, () => this.waits.delete(wait));
    if (!wait.admit()) return wait.toHandle();
    wait.startedAt = platform.now();
    if (awaited().length === 0) wait.succeed();
    else this.waits.set(wait, awaited);
    return wait.toHandle();
  }

  private reviewWaits(): void {
    if (this.waits.size > 0) for (const [wait, awaited] of this.waits) if (awaited().length === 0) wait.succeed();
  }

  tick(now: number): number {
    const { peers, rank } = this.context;
    const absent = [...peers.absent.keys()].filter((other) => this.peers[other]?.unfinished > 0);
    if (absent.length > 0) peers.lose(absent, `left before finishing the calls and posts of rank ${rank}`);
    let next = Infinity;
    for (const operation of [...this.calls.values(), ...this.waits.keys()]) {
      const { startedAt, timeoutMs, answers } = operation;
      const ranks = (): number[] | undefined =>
        this.waits
          .get(operation)?.()
          .map((peer) => peer.rank);
      if (now >= startedAt + timeoutMs) operation.reject(answers.timeoutError(timeoutMs, ranks()));
      else next = Math.min(next, startedAt + timeoutMs);
    }
    return next;
  }

  fail(failure: Failure): void {
    this.inbox = [];
    this.handlers.fail();
    for (const operation of [...this.calls.values(), ...this.waits.keys()]) operation.fail(failure);
  }

  close(): void {
    this.isClosed = true;
    this.peers.forEach((peer) => peer.report());
    this.registry.delete(this.id);
    this.context.attachments.delete(this);
  }
}
