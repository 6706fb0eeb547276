/** One rank's link, and the communicators that share it. A session lasts until the last of them closes. */
import { platform } from '#platform';
import type { DeviceListener } from '../backend/device-link.js';
import type { Departure, Link, LinkEvents } from '../backend/link.js';
import type { Selection } from '../backend/selection.js';
import type { Device } from '../data/device.js';
import { HostDevice } from '../device/host-device.js';
import { flushThreads } from '../transport/thread/transport-thread.js';
import type { Context } from './context.js';
import { reserveSeat } from '../transport/internals.js';
import { driver } from './driver.js';
import {
  NoteKind,
  readControl,
  readNote,
  writeControl,
  writeHead,
  type Control,
  type Note,
  type ContextAddress,
} from './notes.js';
import type { Growth } from './parts.js';
import type { Trace } from './trace.js';
import type {} from './waiting.js';
import type { World } from '../status/report.js';
import { Reporter } from './reporter.js';

/**
 * While anything is pending, timeouts and lost ranks are checked this often. The interval doubles up to `IDLE_TICK_MS`.
 */
const TICK_MS = 50;
const IDLE_TICK_MS = 200;
const DRAIN_MS = 10_000;
const DRAIN_AFTER_FAILURE_MS = 500;
const NONE: readonly Context[] = [];

export interface SessionFacts {
  readonly selection: Selection;
  readonly localRank: number;
  timeoutMs: number;
  /** Whether each pending operation records where it was called. */
  readonly callStacks: boolean;
  readonly trace: Trace | undefined;
  readonly growth: Growth;
  /** The world ranks that have joined through a gateway. */
  readonly visitors?: ReadonlySet<number>;
  /** Called once the link has closed. */
  release(): void;
}

export class Session implements LinkEvents {
  link!: Link;
  device!: Required<Device>;
  world!: World;
  /** Present from the first communicator's opening to the last one's closing. */
  reporter: Reporter | undefined = undefined;
  readonly waitClock = driver.waitClock;
  /** The time that this rank has waited on any of its communicators. */
  waitMs = 0;
  /**
   * The communicators with pending operations. The list is replaced and never changed, as polling one of them may add
   * or remove any.
   */
  waiting: readonly Context[] = NONE;
  /** The world ranks that the link has reported as gone, and how they went. */
  readonly departures = new Map<number, Departure>();
  tickAt = Infinity;
  isPolling = false;
  /** A call has waited in vain for a peer, and the program has done nothing since but start operations. */
  isPeerLate = false;
  private readonly contexts = new Map<number, Context>();
  /** Notes for communicators that a faster peer has opened before this rank. */
  private readonly early = new Map<number, [number, Note][]>([[0, []]]);
  private readonly abandoned = new Set<number>();
  private deviceListener: DeviceListener | undefined;
  private lastContext = 0;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private tickMs = TICK_MS;

  constructor(readonly facts: SessionFacts) {}

  start(link: Link): void {
    this.link = link;
    this.device = link.deviceLink?.device ?? new HostDevice(link.memory);
    this.deviceListener = link.deviceLink?.connect?.((to, message) =>
      link.post(to, 0, writeHead(NoteKind.Device, 0, 0, 0, 0), writeControl(message as Control)),
    );
  }

  /** Reserves this rank's number and seat for a future communicator. `attach` or `abandon` must follow. */
  reserve(): ContextAddress {
    const seat = reserveSeat(this.link);
    this.early.set(++this.lastContext, []);
    return { context: this.lastContext, seat };
  }

  attach(context: Context): void {
    if (context.id === 0) this.reporter = new Reporter(this, this.world, context.rank);
    this.contexts.set(context.id, context);
    this.facts.trace?.watch(context);
    driver.sessions.add(this);
    driver.kick();
    this.replay(context.id);
    for (const [rank, departure] of this.departures) context.peers.gone(rank, departure);
  }

  openContexts(): Context[] {
    return [...this.contexts.values()];
  }

  /** Sets the default timeout of later calls, on the communicators that are open and on those to come. */
  changeTimeout(ms: number): void {
    this.facts.timeoutMs = ms;
    for (const context of this.contexts.values()) context.timeoutMs = ms;
  }

  abandon({ context }: ContextAddress): void {
    this.abandoned.add(context);
    this.replay(context);
  }

  private replay(id: number): void {
    const notes = this.early.get(id) ?? [];
    this.early.delete(id);
    for (const [from, note] of notes) this.dispatch(from, id, note);
  }

  async detach(context: Context): Promise<void> {
    this.contexts.delete(context.id);
    this.facts.trace?.unwatch(context);
    if (this.contexts.size > 0) return;
    this.stopReporting();
    clearTimeout(this.timer);
    this.tickAt = Infinity;
    // The driver goes on polling meanwhile, which is how a link sends what it still holds.
    const drainMs = context.error === undefined ? DRAIN_MS : DRAIN_AFTER_FAILURE_MS;
    if (this.deviceListener !== undefined) await this.deviceListener.close(drainMs);
    await this.link.close(drainMs);
    driver.sessions.delete(this);
    this.facts.release();
  }

  private stopReporting(): void {
    this.reporter?.close();
    this.reporter = undefined;
  }

  /**
   * Called when the thread ends without `close`. If it ends well and owes its peers nothing, it says goodbye, so that
   * those still finishing the last collective do not take it for lost.
   */
  leave(clean: boolean): void {
    this.stopReporting();
    this.facts.trace?.flush();
    const contexts = [...this.contexts.values()];
    const owesPeers = contexts.some(
      ({ queue, mailbox, exchanges }) => queue.head !== undefined || mailbox.isSending() || exchanges.size > 0,
    );
    if (!clean || contexts.length === 0 || owesPeers) return;
    for (const context of contexts) context.peers.sayGoodbye();
    void this.link.close(0);
  }

  note(from: number, id: number, bytes: Uint8Array): void {
    const early = this.early.get(id);
    if (early === undefined) this.dispatch(from, id, readNote(bytes));
    else early.push([from, readNote(new Uint8Array(bytes))]);
  }

  private dispatch(from: number, id: number, note: Note): void {
    if (note.kind === NoteKind.Device) return this.deviceListener?.message(from, readControl(note));
    const context = this.contexts.get(id);
    if (context !== undefined) return context.notes.receive(from, note);
    if (note.kind !== NoteKind.Control || readControl(note).type !== 'watch') return;
    // A peer asks about a communicator that this rank has closed or never opened. An abandoned address is reported as
    // `shrunk`, not as an exit: this rank may live on in a communicator without that peer.
    const body = writeControl(
      this.abandoned.has(id) ? { type: 'closed', rounds: 0, shrunk: true } : { type: 'closed' },
    );
    this.link.post(from, note.replyTo, writeHead(NoteKind.Control, id, 0, 0, 0), body);
  }

  expects(id: number): boolean {
    const context = this.contexts.get(id);
    // A call's data does not wait for its agreement, so it may come before this rank has opened the communicator.
    return context === undefined ? this.early.has(id) : context.error === undefined;
  }

  gone(rank: number, departure: Departure): void {
    this.departures.set(rank, departure);
    for (const context of this.contexts.values()) context.peers.gone(rank, departure);
    this.deviceListener?.gone(rank, departure);
  }

  addWaiting(context: Context): void {
    this.waiting = this.waiting.length === 0 ? context.alone : [...this.waiting, context];
  }

  removeWaiting(context: Context): void {
    this.waiting = this.waiting.length === 1 ? NONE : this.waiting.filter((other) => other !== context);
  }

  /**
   * Polls the waiting communicators and the link, and returns whether anything moved. It spins only if just one waits.
   */
  poll(spinCount = 1): boolean {
    // A note can resume a composed call, whose body then starts an operation, which would poll again.
    if (this.isPolling) return false;
    this.isPolling = true;
    try {
      let moved = false;
      const { waiting } = this;
      for (let i = 0; i < waiting.length; i++) if (waiting[i].poll(waiting.length === 1 ? spinCount : 1)) moved = true;
      // Polling the link may cost a system call, so it is skipped if the last pending operation has just settled.
      return (moved && this.waiting.length === 0) || (this.link.progress?.poll() ?? false) || moved;
    } finally {
      this.isPolling = false;
    }
  }

  /**
   * Advances other pending operations after a call on the short path, so that a loop of such calls cannot starve them.
   */
  pollPending(isSend = false): void {
    if (this.waiting.length === 0) return;
    for (const context of this.waiting) {
      if (context.queue.head !== undefined || context.exchanges.size > 0) {
        if (this.poll()) driver.kick();
        return;
      }
      const { rings } = context.mailbox;
      // Only sends count `postedAhead` down, so any other call polls all the same.
      if (rings !== undefined && !(isSend && rings.postedAhead > 0)) rings.poll();
    }
  }

  /** Whether a starting call may go on waiting. Of the operations that a program starts in a row, only one waits for a late peer. */
  mayWait(own: Context | undefined): boolean {
    return this.waiting.length === 0 || !(this.isPeerLate || this.hasWorkBesides(own));
  }

  /**
   * Whether a pending operation, other than a collective of `own`, could advance. A call then stops spinning for its
   * peers, as they may be waiting for that operation.
   */
  private hasWorkBesides(own: Context | undefined): boolean {
    for (const context of this.waiting) {
      if ((context !== own && context.queue.head !== undefined) || context.exchanges.size > 0) return true;
      if (context.mailbox.hasPending && (context.mailbox.rings?.hasCell() ?? true)) return true;
    }
    return false;
  }

  /**
   * Schedules a `tick` within `ms` of the time `since`, or of now if that is NaN. The timer also keeps the process
   * alive while an operation is pending.
   */
  tickWithin(ms: number, since: number): void {
    if (ms >= IDLE_TICK_MS && this.tickAt !== Infinity) return;
    const [delay, now] = [Math.min(ms, this.tickMs), since || platform.now()];
    if (this.tickAt <= now + delay) return;
    clearTimeout(this.timer);
    this.tickAt = now + delay;
    // Timers run before the event loop reads its sockets, where the awaited bytes may already be.
    this.timer = setTimeout(() => platform.defer(() => this.tick()), delay);
  }

  tick(): void {
    this.tickAt = Infinity;
    clearTimeout(this.timer);
    this.tickMs = this.waiting.length === 0 ? TICK_MS : Math.min(2 * this.tickMs, IDLE_TICK_MS);
    if (this.waiting.length > 0) {
      if (this.poll()) driver.kick();
      this.link.check?.();
    }
    const now = platform.now();
    this.waitClock.count();
    this.reporter?.tick(now);
    if (this.waiting.length > 0) this.facts.trace?.flush();
    let next = Infinity;
    for (const context of this.waiting) next = Math.min(next, context.tick(now));
    if (this.waiting.length > 0) this.tickWithin(Math.max(0, next - now), now);
  }
}

platform.onExit((clean) => {
  for (const session of driver.sessions) session.leave(clean);
  flushThreads();
});
