/**
 * One communicator on one rank: who its members are, the parts that run its collectives, and its first failure.
 * `membership/create.ts` completes it with the parts from higher layers, which `parts.ts` describes.
 */
import type { Engine } from '../backend/engine.js';
import type { HeapAccess, ShortPath } from '../backend/internal.js';
import type { HostMemory, Link, Route } from '../backend/link.js';
import { Planner } from './calls/plan.js';
import { fromRecord, toRecord, TuttiError } from '../errors.js';
import { internalsOf, threadOf, type Internals } from '../transport/internals.js';
import type { TransportThread } from '../transport/thread/transport-thread.js';
import { Hosts } from '../schedules/hosts.js';
import { messageOf } from '../wording.js';
import { driver } from './driver.js';
import { LocalEngine, ThreadEngine } from './engines.js';
import { Failure } from './handle.js';
import { NoteRouter } from './note-router.js';
import type { ContextAddress } from './notes.js';
import type { Operation, Scope } from './operation.js';
import type { Participant } from './participant.js';
import type { Attachment, Messages, PendingExchange, Recovery } from './parts.js';
import { Peers } from './peers.js';
import { Queue } from './queue.js';
import type { Session } from './session.js';
import type { Trace } from './trace.js';
import { spinCountOf } from './waiting.js';
import { Watchdog } from './watchdog.js';
import { OperationList } from './operation-list.js';

/**
 * Opens the shared heap's engine, if every member is on that heap. Otherwise frees this rank's seat, and returns
 * nothing.
 */
function openInHeap(
  internals: Internals | undefined,
  route: Route,
  addresses: readonly ContextAddress[],
): (Engine & HeapAccess) | undefined {
  if (internals?.engines === undefined) return undefined;
  const { engines, hosts } = internals;
  const seats = addresses.map((address) => address.seat);
  if (route.members.every((member) => hosts[member] === hosts[route.members[0]])) return engines.open(route, seats);
  engines.release(seats[route.rank]);
  return undefined;
}

export abstract class Context implements Scope, Participant {
  /** With `parent` and `queue`, this makes a context the scope of the calls that are not inside a composed call. */
  readonly context: this = this;
  readonly parent = undefined;
  /** `[this]`, made once, so that the session allocates no list when this is its only waiting communicator. */
  readonly alone: readonly Context[] = [this];
  readonly id: number;
  readonly size: number;
  readonly route: Route;
  readonly link: Link;
  readonly memory: HostMemory;
  /** The progress thread, if it runs this communicator's collectives. */
  readonly thread: TransportThread | undefined;
  /** What carries the communicator's notes and transfers: the progress thread, or else the link. */
  readonly streams: Participant['streams'];
  /** Present if the members are on several hosts, and each host's ranks are consecutive. */
  readonly hosts: Hosts | undefined;
  readonly blocking: boolean;
  timeoutMs: number;
  readonly trace: Trace | undefined;
  readonly engine: Engine;
  /** Present if all the members share one heap. */
  readonly heap: HeapAccess | undefined;
  /** Present on a shared heap, unless calls are traced or the communicator has failed. */
  shortPath: ShortPath | undefined;
  /** How many times a call checks for a peer before it yields the core. `waiting.ts` sets it. */
  readonly spinCount: number;
  readonly planner: Planner;
  readonly queue: Queue = new Queue(this, true);
  readonly notes: NoteRouter = new NoteRouter(this);
  readonly watchdog: Watchdog = new Watchdog(this);
  readonly peers: Peers;
  abstract readonly mailbox: Messages;
  abstract readonly survivors: Recovery;
  /** The exchanges with neighbours that are pending. */
  readonly exchanges = new Set<PendingExchange>();
  /** How many halos and grids have been made, which numbers them alike on every rank. */
  exchangesMade = 0;
  readonly attachments = new Set<Attachment>();
  failure: Failure | undefined = undefined;
  /** The user's call of `shrink`, once it is made. */
  shrink: { tick(now: number): number } | undefined = undefined;
  closing: Promise<void> | undefined = undefined;
  /** Agreement rounds begun, those inside composed calls included. */
  rounds = 0;
  /** How many calls of `split` and `dup` have run. At any later collective it is the same on every rank. */
  splits = 0;
  /** What `comm.stats()` reports. They are plain fields here because the short path counts in them. */
  calls = 0;
  slowCalls = 0;
  waitedCalls = 0;
  waitMs = 0;
  bytesSent = 0;
  bytesReceived = 0;
  /** How many operations have returned a pending handle and not yet settled. */
  pending = 0;
  readonly operations = new OperationList();
  /** Called when the last pending operation has settled. */
  onIdle: (() => void) | undefined = undefined;
  /** This rank has told its peers that it has closed the communicator, which can no longer fail. */
  left = false;

  /** `members` are world ranks, and `parentRanks` the same ranks in the communicator that this one was made from. */
  constructor(
    readonly session: Session,
    readonly rank: number,
    members: readonly number[],
    addresses: readonly ContextAddress[],
    readonly parentRanks: readonly number[] | undefined,
  ) {
    this.id = addresses[rank].context;
    this.size = members.length;
    this.route = { rank, members, contexts: addresses.map((address) => address.context) };
    this.link = session.link;
    const internals = internalsOf(this.link);
    this.hosts = internals && Hosts.of(members.map((member) => internals.hosts[member]));
    this.blocking = this.link.capabilities.blocking;
    this.timeoutMs = session.facts.timeoutMs;
    this.trace = session.facts.trace;
    const heapEngine = openInHeap(internals, this.route, addresses);
    this.memory = this.link.memory;
    this.thread = heapEngine === undefined && this.size > 1 ? threadOf(this.link) : undefined;
    this.streams = this.thread ?? this.link;
    this.engine = heapEngine ?? (this.thread ? new ThreadEngine(this, this.thread) : new LocalEngine(this));
    this.heap = heapEngine;
    this.shortPath = this.trace === undefined ? heapEngine?.shortPath : undefined;
    this.spinCount = spinCountOf(this.link.progress);
    this.planner = new Planner(this);
    this.peers = new Peers(this);
    this.notes.onControl('failed', (_, { error }) => this.fail(fromRecord(error), true));
  }

  get error(): TuttiError | undefined {
    return this.failure?.error;
  }

  /**
   * Advances the messages, the exchanges and the queue, and returns whether anything moved. It spins for at most one of
   * them.
   */
  poll(spinCount: number): boolean {
    const hasCall = this.queue.head !== undefined;
    const hasExchange = this.exchanges.size > 0;
    let moved = this.mailbox.rings?.poll(hasCall || hasExchange ? 1 : spinCount) ?? false;
    if (hasExchange) moved = this.pollExchanges(hasCall || moved ? 1 : spinCount) || moved;
    return (hasCall && this.advance(moved ? 1 : spinCount)) || moved;
  }

  private pollExchanges(spinCount: number): boolean {
    let moved = false;
    for (const exchange of this.exchanges) if (exchange.poll(this.exchanges.size === 1 ? spinCount : 1)) moved = true;
    return moved;
  }

  /**
   * Advances the queue, and returns whether anything moved. After a failure it rejects the queued calls instead, as
   * soon as no peer is still reading or writing their buffers.
   */
  advance(spinCount = 1): boolean {
    if (this.failure === undefined) return this.queue.advance(spinCount);
    if (this.queue.head === undefined || !this.engine.halt()) return false;
    return this.queue.failAll(this.failure);
  }

  /** Checks timeouts, stalls and peers that have left. Returns the time at which to check again. */
  tick(now: number): number {
    const shrinkAt = this.shrink?.tick(now) ?? Infinity;
    if (this.failure !== undefined) return shrinkAt;
    this.peers.checkNeeded();
    let next = Math.min(this.watchdog.tick(now), this.mailbox.tick(now), shrinkAt);
    for (const attachment of this.attachments) next = Math.min(next, attachment.tick?.(now) ?? Infinity);
    return next;
  }

  /**
   * Fails the communicator and all that is pending on it. A rank that finds a failure tells every other. One that has
   * only `heard` of it tells its neighbours, in case the finder dies before it has told everyone.
   */
  fail(error: TuttiError, heard = false): void {
    if (this.failure !== undefined || this.left) return;
    this.failure = new Failure(error);
    this.shortPath = undefined;
    this.link.cancel(this.route);
    this.engine.halt();
    this.notes.tell(heard ? this.peers.neighbours : this.route.members.keys(), {
      type: 'failed',
      error: toRecord(error),
    });
    this.mailbox.failAll(this.failure);
    for (const attachment of this.attachments) attachment.fail(this.failure);
    this.advance();
    this.trace?.flush();
    driver.kick();
  }

  /** Fails with something that this rank threw in the middle of `what`. */
  failFrom(what: string, cause: unknown): void {
    const message = `rank ${this.rank} failed in ${what}: ${messageOf(cause)}`;
    this.fail(new TuttiError('ERR_ABORTED', message, { ranks: [this.rank], cause }));
  }

  runUserCode(what: string, run: () => void): void {
    driver.userDepth++;
    try {
      run();
    } catch (thrown) {
      this.failFrom(what, thrown);
    } finally {
      driver.userDepth--;
    }
  }

  suspended({ timeoutMs, startedAt }: Operation): void {
    if (this.pending++ === 0) this.session.addWaiting(this);
    this.session.tickWithin(timeoutMs / 4, startedAt);
    // A link that is not polled calls back by itself.
    if (this.link.progress === undefined) driver.waitClock.sleep();
    else driver.kick();
  }

  resumed(): void {
    if (--this.pending > 0) return;
    this.session.removeWaiting(this);
    this.onIdle?.();
  }
}
