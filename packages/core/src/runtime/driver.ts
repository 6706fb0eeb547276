/** Makes progress for every session of this thread, and lets the event loop turn. `waiting.ts` says for how long it polls. */
import { platform } from '#platform';
import { TuttiError } from '../errors.js';
import type { Context } from './context.js';
import type { Session } from './session.js';
import { HOLD_MS, keepPolling, spinCountOf, TURN_MS } from './waiting.js';

/** Reading the clock is a sixth of a short call. So while calls come this quickly, so many of them reuse one reading. */
const QUICK_MS = 0.05;
const REUSES = 7;

/** A settled operation whose handle has not settled yet. */
interface Deliverable {
  deliver(): void;
  holdBack(): void;
}

class Driver {
  readonly sessions = new Set<Session>();
  /** How many of the user's callbacks, such as a composed call's body, are running inside progress. */
  userDepth = 0;
  /** What `waitSync` is waiting for, and how many times it has had to. */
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
  private kicked = false;
  private turning = false;

  /** Whether the next handle must wait for a turn of the event loop. */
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

  /** Handles settle in the order in which their operations did, so one that is held back holds the later ones too. */
  deliver(operation: Deliverable): void {
    this.deliveries++;
    if (!this.mustYield()) return operation.deliver();
    this.turnAt = platform.now() + TURN_MS;
    operation.holdBack();
    this.heldBack.push(operation);
    this.afterTurn();
  }

  deliverAll(): void {
    if (this.heldBack.length === 0) return;
    const operations = this.heldBack;
    this.heldBack = [];
    for (const operation of operations) operation.deliver();
  }

  /** Polls once the program has nothing more to do. Any sooner, it might keep back the very call that a peer waits for. */
  kick(): void {
    if (this.kicked) return;
    this.kicked = true;
    platform.afterMicrotasks(this.wasKicked);
  }

  /** Takes one step, for a caller that is not going to wait. */
  pollOnce({ link, session }: Context): void {
    if (link.capabilities.backgroundProgress && this.userDepth === 0 && session.poll()) this.kick();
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
    if (this.heldBack.length > 0 || this.waiter() === undefined) return this.afterTurn();
    this.movedAt = NaN;
    this.idleMs = 0;
    this.run();
  };

  private readonly woken = (): void => this.run();

  private run(): void {
    const { deliveries } = this;
    const progress = this.waiter()?.link.progress;
    for (let startedAt = NaN, isArmed = false; ;) {
      const moved = this.poll(isArmed ? 1 : spinCountOf(progress, this.idleMs));
      // Whoever awaits a settled handle goes first.
      if (this.deliveries !== deliveries) return this.kick();
      if (isArmed && !moved) break;
      const now = platform.now();
      startedAt ||= now;
      if (moved || Number.isNaN(this.movedAt)) this.movedAt = now;
      this.idleMs = now - this.movedAt;
      isArmed = !moved && (progress === undefined || !keepPolling(progress, this.idleMs));
      if (isArmed) this.arm();
      else if (now > startedAt + TURN_MS || this.idleMs > HOLD_MS) return this.afterTurn();
    }
    this.idleMs = 0;
    for (const session of this.sessions) session.link.progress?.wait(this.woken);
  }

  blockUntil(operation: { readonly settled: boolean }, own: Session): void {
    if (this.userDepth > 0) {
      throw new TuttiError(
        'ERR_UNSUPPORTED',
        'waitSync: nothing advances inside a custom op or the body of `compose`. There, yield the handle.',
      );
    }
    this.blocks++;
    this.blockedOn = operation;
    try {
      this.block(operation, own);
    } finally {
      this.blockedOn = undefined;
    }
  }

  private block(operation: { readonly settled: boolean }, own: Session): void {
    const progress = own.link.progress!;
    for (let movedAt = NaN, spinCount = spinCountOf(progress), isArmed = false; ;) {
      const moved = this.poll(spinCount);
      if (operation.settled) return;
      const now = platform.now();
      let wakeAt = Infinity;
      for (const session of this.sessions) {
        if (now >= session.tickAt) session.tick();
        // A thread can sleep for only one link, so it looks at the others often.
        wakeAt = Math.min(wakeAt, session === own || session.waiting.length === 0 ? session.tickAt : now + 1);
      }
      if (operation.settled) return;
      movedAt = moved ? now : movedAt || now;
      if (isArmed && !moved) progress.block(Math.max(0, wakeAt - now));
      isArmed = !moved && !keepPolling(progress, now - movedAt);
      spinCount = isArmed ? 1 : spinCountOf(progress, now - movedAt);
      if (isArmed) this.arm();
    }
  }

  private poll(spinCount: number): boolean {
    let moved = false;
    for (const session of this.sessions) if (session.poll(this.sessions.size === 1 ? spinCount : 1)) moved = true;
    return moved;
  }

  /** Whatever happens from now on wakes this thread, so it may sleep if one more poll finds nothing. */
  private arm(): void {
    for (const session of this.sessions) session.link.progress?.arm();
  }

  private waiter(): Session | undefined {
    for (const session of this.sessions) if (session.waiting.length > 0) return session;
    return undefined;
  }
}

export const driver = new Driver();
