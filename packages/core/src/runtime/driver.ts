/**
 * The progress engine of this thread: polls the sessions that have pending operations, and decides when handles settle,
 * so that the event loop keeps turning. `waiting.ts` says for how long it polls before it sleeps.
 */
import { platform } from '#platform';
import type { Progress } from '../backend/link.js';
import { TuttiError } from '../errors.js';
import type { Context } from './context.js';
import type { Session } from './session.js';
import { WaitClock } from './wait-clock.js';
import { HOLD_MS, keepPolling, spinCountOf, TURN_MS } from './waiting.js';

/**
 * Reading the clock costs a sixth of a short call. So when two readings are within `QUICK_MS` of each other, the next
 * `REUSES` calls do not read it.
 */
const QUICK_MS = 0.05;
const REUSES = 7;

/** A settled operation whose handle has not settled yet. */
interface Deliverable {
  deliver(): void;
  holdBack(): void;
}

/** Polling stops when tasks have run, a handle has settled, the event loop is due a turn, or the thread should sleep. */
type Stop = 'tasks' | 'settled' | 'turn' | 'idle';

class Driver {
  readonly sessions = new Set<Session>();
  readonly waitClock = new WaitClock(this.sessions);
  /** How many of the user's callbacks, such as a composed call's body, are running inside progress. */
  userDepth = 0;
  /** The operation that `waitSync` is blocked on, and how many times it has blocked. Deadlock detection reads both. */
  blockedOn: object | undefined = undefined;
  blocks = 0;
  private turnAt = -Infinity;
  private readAt = -Infinity;
  private reuses = 0;
  /** When a poll last moved anything. NaN after a kick, until the clock is next read. */
  private movedAt = -Infinity;
  private idleMs = 0;
  private heldBack: Deliverable[] = [];
  private deliveries = 0;
  private tasks: (() => void)[] = [];
  private kicked = false;
  private turning = false;

  /** Whether the event loop is due a turn, so that the next handle must settle only after one. */
  mustYield(): boolean {
    if (this.reuses === 0) return this.isTurnDue();
    this.reuses--;
    return false;
  }

  private isTurnDue(): boolean {
    if (this.heldBack.length > 0) return true;
    const now = platform.now();
    if (now > this.turnAt) return true;
    if (now - this.readAt < QUICK_MS) this.reuses = REUSES;
    this.readAt = now;
    return false;
  }

  /**
   * Settles an operation's handle, now or after a turn of the event loop. Handles settle in the order in which their
   * operations did, so one that is held back holds back the later ones too.
   */
  deliver(operation: Deliverable): void {
    this.deliveries++;
    if (!this.mustYield()) return operation.deliver();
    const now = platform.now();
    this.turnAt = now + TURN_MS;
    operation.holdBack();
    this.heldBack.push(operation);
    for (const session of this.sessions) session.reporter?.callFinished(now);
    this.afterTurn();
  }

  deliverAll(): void {
    if (this.heldBack.length === 0) return;
    const operations = this.heldBack;
    this.heldBack = [];
    for (const operation of operations) operation.deliver();
  }

  /**
   * Asks for a poll after the pending microtasks. Polling any sooner could delay the program's next call, which may be
   * the very one that a peer is waiting for.
   */
  kick(): void {
    if (this.kicked) return;
    this.kicked = true;
    platform.afterMicrotasks(this.wasKicked);
  }

  /**
   * Runs a task once the program's own code has returned or is blocked in `waitSync`. A service's handlers run this
   * way, since a note may arrive in the middle of any call, where the program does not expect its other code to run.
   */
  later(task: () => void): void {
    this.tasks.push(task);
    this.kick();
  }

  /** Runs the tasks that `later` has queued. Returns whether any task ran. */
  private runTasks(): boolean {
    const { tasks } = this;
    if (tasks.length === 0) return false;
    this.waitClock.stop();
    this.tasks = [];
    for (const task of tasks) task();
    return true;
  }

  /** Does for `handle.done` what one turn of `waitSync` does, so that a loop on it ends without the event loop. */
  pollOnce({ link }: Context): void {
    if (link.progress === undefined || this.userDepth > 0) return;
    const polled = this.poll(1);
    if (this.runTasks() || polled) this.kick();
    const now = platform.now();
    for (const session of this.sessions) if (now >= session.tickAt) session.tick();
  }

  private afterTurn(): void {
    if (this.turning) return;
    this.turning = true;
    platform.defer(this.turned);
  }

  private readonly turned = (): void => {
    this.turning = false;
    this.turnAt = platform.now() + TURN_MS;
    if (this.heldBack.length === 0) return this.run();
    this.deliverAll();
    this.kick();
  };

  private readonly wasKicked = (): void => {
    this.kicked = false;
    // Tasks ask for more polling, and would otherwise never let the event loop turn.
    if (this.tasks.length > 0 && this.turning) return;
    if (this.heldBack.length > 0 || (this.tasks.length === 0 && this.waiter() === undefined)) return this.afterTurn();
    this.restartWait();
    this.run();
  };

  private readonly woken = (): void => this.run();

  private run(): void {
    const reason = this.pollOn(this.waiter()?.link.progress);
    if (reason === 'idle') this.waitClock.sleep();
    else this.waitClock.stop();
    if (reason === 'idle') for (const session of this.sessions) session.link.progress?.wait(this.woken);
    else if (reason === 'turn' || (reason === 'tasks' && platform.now() > this.turnAt)) this.afterTurn();
    // The code that awaits a handle runs before the next poll.
    else this.kick();
  }

  /** The loop in which this thread waits, for `await` and for `waitSync` alike. Returns why it has stopped. */
  private pollOn(progress: Progress | undefined): Stop {
    const { deliveries, waitClock } = this;
    waitClock.stop();
    // The wait goes on from before a turn of the event loop, so even the first spin may be long.
    if (this.idleMs > 0) waitClock.start(platform.now());
    for (let startedAt = NaN, isArmed = false; ;) {
      const moved = this.poll(isArmed ? 1 : spinCountOf(progress, this.idleMs));
      if (this.runTasks()) return 'tasks';
      if (this.deliveries !== deliveries) return 'settled';
      if (isArmed && !moved) {
        this.idleMs = 0;
        return 'idle';
      }
      const now = platform.now();
      startedAt ||= now;
      if (moved) waitClock.stop();
      else waitClock.start(now);
      if (moved || Number.isNaN(this.movedAt)) this.movedAt = now;
      this.idleMs = now - this.movedAt;
      isArmed = !moved && (progress === undefined || !keepPolling(progress, this.idleMs));
      if (isArmed) this.arm();
      else if (now > startedAt + TURN_MS || this.idleMs > HOLD_MS) return 'turn';
    }
  }

  private restartWait(): void {
    this.movedAt = NaN;
    this.idleMs = 0;
  }

  blockUntil(operation: { readonly settled: boolean }, own: Session): void {
    if (this.userDepth > 0) {
      throw new TuttiError(
        'ERR_UNSUPPORTED',
        "waitSync: nothing advances inside a custom op, a service's handler or the body of `compose`. Await the handle, or in `compose` yield it.",
      );
    }
    this.blocks++;
    this.blockedOn = operation;
    try {
      this.block(operation, own);
    } finally {
      this.blockedOn = undefined;
      this.waitClock.stop();
    }
  }

  private block(operation: { readonly settled: boolean }, own: Session): void {
    const progress = own.link.progress!;
    this.restartWait();
    for (;;) {
      const reason = this.pollOn(progress);
      if (operation.settled) return;
      const now = platform.now();
      let wakeAt = Infinity;
      for (const session of this.sessions) {
        if (now >= session.tickAt) session.tick();
        // A thread can block on only one link, so it wakes every millisecond to poll the other sessions that wait.
        wakeAt = Math.min(wakeAt, session === own || session.waiting.length === 0 ? session.tickAt : now + 1);
      }
      if (operation.settled) return;
      if (reason === 'tasks' || reason === 'settled') this.restartWait();
      if (reason === 'idle' && this.tasks.length === 0) progress.block(Math.max(0, wakeAt - now));
    }
  }

  private poll(spinCount: number): boolean {
    let moved = false;
    for (const session of this.sessions) {
      session.isPeerLate = false;
      if (session.poll(this.sessions.size === 1 ? spinCount : 1)) moved = true;
    }
    return moved;
  }

  /** Asks peers to wake this thread from now on. It may then sleep if one more poll finds nothing. */
  private arm(): void {
    for (const session of this.sessions) session.link.progress?.arm();
  }

  private waiter(): Session | undefined {
    for (const session of this.sessions) if (session.waiting.length > 0) return session;
    return undefined;
  }
}

export const driver = new Driver();
