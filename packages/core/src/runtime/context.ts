/** The state of one communicator on one rank: its parts, its first failure and its end. */
import { platform } from '#platform';
import type { Engine } from '../backend/engine.js';
import type { SharedEngine, ShortPath } from '../backend/internal.js';
import type { Done, Link, Route } from '../backend/link.js';
import { Planner } from '../calls/plan.js';
import { fromRecord, toRecord, TuttiError } from '../errors.js';
import { DeadlockWatch } from '../messages/deadlock.js';
import { Mailbox } from '../messages/mailbox.js';
import { ReceiveWatch } from '../messages/receive-watch.js';
import type { WindowState } from '../windows/state.js';
import { messageOf } from '../wording.js';
import { MessageAgreement } from './agreement.js';
import { driver } from './driver.js';
import { Failure } from './handle.js';
import { NoteKind, readControl, writeControl, writeHead, type Control, type Note, type Place } from './notes.js';
import type { Operation, Scope } from './operation.js';
import { Peers } from './peers.js';
import { Queue } from './queue.js';
import type { Session } from './session.js';
import type { Shrink } from './shrink.js';
import { Survivors } from './survivors.js';
import type { Trace } from './trace.js';
import { looksOf } from './waiting.js';
import { Watchdog } from './watchdog.js';

/** What lasts no longer than its communicator: a window, or a device library's own communicator. */
export interface Attachment {
  /** The communicator has failed. */
  fail(failure: Failure): void;
  /** The communicator is closing, and has nothing pending. It must not reject. */
  close(): Promise<void> | void;
  /** Called while the communicator has anything pending. Returns when it next needs a tick. */
  tick?(now: number): number;
}

export class Context implements Scope {
  readonly context: Context = this;
  readonly parent = undefined;
  /** A list of this one, for when it is the only one of its session that waits. */
  readonly alone: readonly Context[] = [this];
  readonly id: number;
  readonly size: number;
  readonly route: Route;
  readonly link: Link;
  readonly blocking: boolean;
  readonly timeoutMs: number;
  readonly trace: Trace | undefined;
  readonly engine: Engine;
  /** The same engine, where it is that of a shared heap. */
  readonly sharedEngine: SharedEngine | undefined;
  /** On a shared heap, unless calls are traced or the communicator has failed. */
  shortPath: ShortPath | undefined;
  /** How many times one spin looks for a peer. */
  readonly looks: number;
  readonly planner: Planner;
  readonly queue: Queue = new Queue(this, true);
  readonly mailbox: Mailbox;
  readonly watchdog: Watchdog = new Watchdog(this);
  readonly receiveWatch: ReceiveWatch = new ReceiveWatch(this);
  private readonly deadlockWatch: DeadlockWatch = new DeadlockWatch(this);
  readonly survivors: Survivors = new Survivors(this);
  readonly peers: Peers;
  readonly attachments = new Set<Attachment>();
  /** The open windows by their numbers. */
  readonly windows = new Map<number, WindowState>();
  windowsMade = 0;
  /** By receiver, the sends that wait while an earlier one is read from its device. Each says whether it left at once. */
  heldSends: Map<number, (() => boolean)[]> | undefined = undefined;
  failure: Failure | undefined = undefined;
  shrink: Shrink | undefined = undefined;
  closing: Promise<void> | undefined = undefined;
  /** Agreement rounds begun, those inside composed calls included. */
  rounds = 0;
  calls = 0;
  slowCalls = 0;
  waitedCalls = 0;
  bytesSent = 0;
  bytesReceived = 0;
  /** Operations that have outlived their calls. */
  pending = 0;
  private left = false;
  private onIdle: (() => void) | undefined;

  /** `members` are world ranks, and `parentRanks` the same ranks in the communicator that this one was made from. */
  constructor(
    readonly session: Session,
    readonly rank: number,
    members: readonly number[],
    places: readonly Place[],
    readonly parentRanks: readonly number[] | undefined,
  ) {
    this.id = places[rank].context;
    this.size = members.length;
    this.route = { rank, members, contexts: places.map((place) => place.context) };
    this.link = session.link;
    this.blocking = this.link.capabilities.blocking;
    this.timeoutMs = session.facts.timeoutMs;
    this.trace = session.facts.trace;
    const seats = places.map((place) => place.seat);
    this.engine = this.link.engines?.open(this.route, seats) ?? new MessageAgreement(this);
    this.sharedEngine = 'shortPath' in this.engine ? (this.engine as SharedEngine) : undefined;
    this.shortPath = this.trace === undefined ? this.sharedEngine?.shortPath : undefined;
    this.looks = looksOf(this.link.progress);
    this.mailbox = new Mailbox(this, this.sharedEngine?.rings);
    this.planner = new Planner(this);
    this.peers = new Peers(this);
    session.attach(this);
    if (parentRanks !== undefined) this.peers.greetNeighbours();
  }

  /** A communicator of some of this one's ranks, in the given order. */
  derive(ranks: readonly number[], places: readonly Place[], parentRanks = ranks): Context {
    const members = ranks.map((rank) => this.route.members[rank]);
    return new Context(this.session, ranks.indexOf(this.rank), members, places, Object.freeze([...parentRanks]));
  }

  get error(): TuttiError | undefined {
    return this.failure?.error;
  }

  post(to: number, kind: NoteKind, a: number, b: number, c: number, body: Uint8Array, done?: Done): void {
    const { members, contexts } = this.route;
    this.link.post(members[to], contexts[to], writeHead(kind, this.id, a, b, c), body, done);
  }

  tell(ranks: Iterable<number>, control: Control): void {
    const body = writeControl(control);
    for (const to of ranks) if (to !== this.rank) this.post(to, NoteKind.Control, 0, 0, 0, body);
  }

  tellAll(control: Control): void {
    this.tell(this.route.members.keys(), control);
  }

  receive(worldRank: number, note: Note): void {
    const from = this.peers.heardFrom(worldRank);
    if (from === undefined) return;
    try {
      if (note.kind === NoteKind.Control) this.obey(from, readControl(note));
      else if (this.failure !== undefined) return;
      else if (note.kind === NoteKind.Statements) (this.engine as MessageAgreement).receive(note);
      else if (note.kind < NoteKind.WindowRequest) this.mailbox.notes!.receive(from, note);
      // One that this rank has closed along with its communicator goes unanswered, and the sender hears that it left.
      else this.windows.get(note.a)?.receive(from, note);
    } catch (thrown) {
      this.failFrom(`a message from rank ${from}`, thrown);
    }
  }

  private obey(from: number, control: Control): void {
    // Its messages travel apart from its notes, and those that it sent first come first.
    this.mailbox.rings?.catchUp(from);
    switch (control.type) {
      case 'watch':
        return;
      case 'closed':
        return this.peers.closed(from, control.rounds ?? Infinity, control.shrunk ?? false);
      case 'failed':
        return this.fail(fromRecord(control.error), true);
      case 'ask':
        return this.watchdog.answer(from);
      case 'answer':
        this.receiveWatch.answered(from, control);
        return this.watchdog.answered(from, control);
      case 'probe':
        return this.deadlockWatch.answer(from);
      case 'probed':
        return this.deadlockWatch.answered(from, control);
      case 'credit':
        return this.mailbox.notes!.credit(from, control.bytes);
      case 'full':
        return this.tell([from], { type: 'emptied' });
      case 'emptied':
        return this.mailbox.rings!.writer.emptied(from);
      case 'declined':
        return this.mailbox.declined(from, control.tag);
      default:
        return this.survivors.receive(from, control);
    }
  }

  /** Moves the messages and the queue on, and returns whether anything moved. It may spin for whichever is pending. */
  poll(looks: number): boolean {
    const hasCall = this.queue.head !== undefined;
    const moved = this.mailbox.rings?.poll(hasCall ? 1 : looks) ?? false;
    return (hasCall && this.advance(moved ? 1 : looks)) || moved;
  }

  /** Moves the queue on, and returns whether anything moved. */
  advance(looks = 1): boolean {
    if (this.failure === undefined) return this.queue.advance(looks);
    if (this.queue.head === undefined || !this.engine.halt()) return false;
    return this.queue.failAll(this.failure);
  }

  /** Returns when it next needs a tick. */
  tick(now: number): number {
    const shrinkAt = this.shrink?.tick(now) ?? Infinity;
    if (this.failure !== undefined) return shrinkAt;
    this.peers.checkNeeded();
    let next = Math.min(this.watchdog.tick(now), this.mailbox.tick(now), this.receiveWatch.tick(now), shrinkAt);
    this.deadlockWatch.tick(now);
    for (const attachment of this.attachments) next = Math.min(next, attachment.tick?.(now) ?? Infinity);
    return next;
  }

  warnOfStall(text: string): void {
    this.trace?.recordStall(this, text);
    platform.warn(text);
  }

  /** A rank that finds a failure tells everyone. One that hears of it tells its neighbours, in case the first dies meanwhile. */
  fail(error: TuttiError, heard = false): void {
    if (this.failure !== undefined || this.left) return;
    this.failure = new Failure(error);
    this.shortPath = undefined;
    this.link.cancel(this.route);
    this.engine.halt();
    this.tell(heard ? this.peers.neighbours : this.route.members.keys(), { type: 'failed', error: toRecord(error) });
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
    if (this.link.progress !== undefined) driver.kick();
  }

  resumed(): void {
    if (--this.pending > 0) return;
    this.session.removeWaiting(this);
    this.onIdle?.();
  }

  /** Whether peers may still need something of this rank. */
  owesPeers(): boolean {
    return this.queue.head !== undefined || this.mailbox.isSending();
  }

  close(): Promise<void> {
    return (this.closing ??= this.shut());
  }

  private async shut(): Promise<void> {
    this.mailbox.close();
    // Called from a custom op or a composed call, it lets that call return first.
    if (driver.userDepth > 0) await Promise.resolve();
    if (this.pending > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
    for (const attachment of [...this.attachments]) await attachment.close();
    this.left = true;
    this.mailbox.stop();
    this.peers.sayGoodbye();
    this.link.cancel(this.route);
    this.engine.close();
    await this.session.detach(this);
    // Whoever awaits `close` must find the handles that it waited for settled.
    driver.deliverAll();
  }
}
