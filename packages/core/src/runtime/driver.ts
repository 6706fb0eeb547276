/** Makes progress for every session of this thread: it polls, spins briefly, then sleeps until a peer wakes it. */
import { platform } from '#platform';
import type { Progress } from '../backend/link.js';
import { TuttiError } from '../errors.js';
import { clock } from './clock.js';
import type { Context } from './context.js';
import { PendingHandle } from './handle.js';
import * as patience from './patience.js';
import type { Session } from './session.js';

/** Awaiting settled promises never lets the event loop turn, so one handle is held back for a turn this often. */
const TURN_MS = 4;
/** A collective first sleeps this long in the kernel, which wakes it sooner than the event loop would. */
const NAP_MS = 0.5;

/** It gives way only after this long, as a thread that takes the core may keep it for a whole time slice. */
const SPIN_MS = 0.05;
const NO_SPIN: Pick<Progress, 'spinMs' | 'giveWay'> = { spinMs: 0 };
const stayPut = (): void => undefined;

class Driver {
  readonly sessions = new Set<Session>();
  /** How many of the user's callbacks, such as a composed call's body, are running inside progress. */
  userDepth = 0;
  private turnAt = -Infinity;
  private heldBack: PendingHandle<unknown>[] = [];
  private deliveries = 0;
  private kicked = false;
  private turning = false;

  mustYield(): boolean {
    return this.heldBack.length > 0 || clock.roughly() > this.turnAt;
  }

  /** Handles settle in the order in which their operations did, so one that is held back holds the later ones too. */
  deliver(handle: PendingHandle<unknown>): void {
    const now = platform.now();
    this.deliveries++;
    if (this.heldBack.length === 0 && now <= this.turnAt) return PendingHandle.deliver(handle);
    this.turnAt = now + TURN_MS;
    this.heldBack.push(handle);
    this.afterTurn();
  }

  deliverAll(): void {
    if (this.heldBack.length === 0) return;
    const handles = this.heldBack;
    this.heldBack = [];
    for (const handle of handles) PendingHandle.deliver(handle);
  }

  /** Runs as soon as the caller's synchronous code is over. */
  kick(): void {
    if (this.kicked) return;
    this.kicked = true;
    void Promise.resolve().then(this.run);
  }

  /** Takes one step, for a caller that is not going to wait. */
  glance({ link, session }: Context): void {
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
    this.afterTurn();
  };

  readonly run = (): void => {
    this.kicked = false;
    const deliveries = this.deliveries;
    const turnAt = platform.now() + TURN_MS;
    for (let napped = false; ;) {
      const moved = this.work(deliveries, turnAt);
      // Whoever awaits a settled handle goes first. If it starts another operation, that kicks again.
      if (this.deliveries !== deliveries || (moved && platform.now() > turnAt)) return this.afterTurn();
      if (moved) napped = false;
      if (!this.arm() || this.deliveries !== deliveries) continue;
      const waiter = this.waiter();
      if (napped || !waiter?.link.progress || !waiter.link.capabilities.blocking || !waiter.inCollective()) break;
      napped = true;
      this.block(waiter.link.progress, NAP_MS);
    }
    for (const session of this.sessions) session.link.progress?.wait(this.run);
  };

  /**
   * Polls until a handle settles, the event loop is due a turn, or nothing has moved for as long as is worth spinning.
   * Returns whether anything moved. It is apart from `run`, whose rare branches would each have V8 recompile it.
   */
  private work(deliveries: number, turnAt: number): boolean {
    const progress = this.waiter()?.link.progress ?? NO_SPIN;
    const { giveWay = stayPut } = progress;
    const spinMs = progress.giveWay === undefined ? Infinity : Math.min(patience.spinMs(progress), SPIN_MS);
    let any = false;
    for (let movedAt = platform.now(), goOn = true; goOn;) {
      const moved = this.poll();
      const now = platform.now();
      any = moved || any;
      movedAt = moved ? now : movedAt;
      if (now > movedAt + spinMs) patience.rest(giveWay, movedAt, now);
      const isPatient = now < movedAt + patience.waitMs(progress);
      const hasTime = now < turnAt;
      goOn = this.deliveries === deliveries && (moved ? hasTime : isPatient);
    }
    return any;
  }

  blockUntil(operation: { readonly settled: boolean }, own: Session): void {
    if (this.userDepth > 0) {
      throw new TuttiError(
        'ERR_UNSUPPORTED',
        'waitSync: nothing advances inside a custom op or the body of `compose`. There, yield the handle.',
      );
    }
    const progress = own.link.progress!;
    for (let movedAt = platform.now(); ;) {
      const moved = this.poll();
      if (operation.settled) return;
      const now = platform.now();
      let wakeAt = Infinity;
      for (const session of this.sessions) {
        if (now >= session.tickAt) session.tick();
        // A thread can sleep for only one link, so it looks at the others often.
        wakeAt = Math.min(wakeAt, session === own || session.waiting.size === 0 ? session.tickAt : now + 1);
      }
      if (moved) movedAt = now;
      else if (now < movedAt + patience.waitMs(progress)) {
        if (progress.giveWay !== undefined) patience.rest(progress.giveWay, movedAt, now);
      } else if (this.arm() && !operation.settled) this.block(progress, Math.max(0, wakeAt - now));
    }
  }

  private block(progress: Progress, ms: number): void {
    const from = platform.now();
    progress.block(ms);
    patience.slept(progress, from, platform.now());
  }

  private poll(): boolean {
    let moved = false;
    for (const session of this.sessions) if (session.poll()) moved = true;
    return moved;
  }

  /** Returns whether it is safe to sleep: whatever happens from now on wakes this thread. */
  private arm(): boolean {
    for (const session of this.sessions) session.link.progress?.arm();
    return !this.poll();
  }

  private waiter(): Session | undefined {
    for (const session of this.sessions) if (session.waiting.size > 0) return session;
    return undefined;
  }
}

export const driver = new Driver();
