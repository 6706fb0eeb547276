/**
 * A call of `shrink`. The survivors' communicator is handed over only after a barrier on it has passed;
 * if a rank is lost before that, the new communicator is shrunk in turn.
 */
import { platform } from '#platform';
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import type { Given } from '../checks.js';
import { TYPES } from '../data/dtypes.js';
import type { TuttiError } from '../errors.js';
import { Call } from '../runtime/call.js';
import { close } from '../runtime/close.js';
import { Failure, type Handle } from '../runtime/handle.js';
import type { ContextAddress } from '../runtime/notes.js';
import { Operation } from '../runtime/operation.js';
import { deriveContext, type FullContext } from './create.js';
import type { Caller } from './survivors.js';

export class Shrink extends Operation implements Caller {
  /** The communicator whose ranks are now agreeing on the survivors, or the new one that is running its barrier. */
  private current: FullContext;
  /**
   * The new communicators whose barriers failed. They stay open, as one may yet hear that the others went on without
   * this rank.
   */
  private readonly tried: FullContext[] = [];
  private overruled: TuttiError | undefined;

  constructor(
    private readonly origin: FullContext,
    options: Given,
    private readonly wrap: (context: FullContext) => unknown,
  ) {
    super(origin, 'shrink', options, origin.timeoutMs);
    this.current = origin;
  }

  describe(): string {
    return 'shrink()';
  }

  eachBuffer(): void {}

  start<T>(): Handle<T> {
    this.startedAt = platform.now();
    this.origin.calls++;
    this.origin.slowCalls++;
    this.origin.shrink = this;
    this.origin.survivors.begin(this);
    if (this.signal?.aborted) this.interrupt();
    return this.toHandle();
  }

  override interrupt(): void {
    this.overrule(this.abortError());
  }

  /** Fails the `shrink`, whether it is agreeing on the survivors or running the barrier. */
  overrule(error: TuttiError): void {
    const { current } = this;
    if (this.settled) return;
    this.overruled = error;
    if (current.survivors.shrink === undefined) current.fail(error);
    else current.survivors.giveUp(error);
  }

  /** Only `origin` gets ticks for this operation, so they are passed on to the agreement that is now running. */
  tick(now: number): number {
    return this.settled ? Infinity : this.current.survivors.tick(now);
  }

  agreed(among: FullContext, ranks: number[], addresses: ContextAddress[]): void {
    const parentRanks = among === this.origin ? ranks : ranks.map((rank) => among.parentRanks![rank]);
    const next = deriveContext(among, ranks, addresses, parentRanks);
    this.current = next;
    const { oldSize } = among.survivors;
    if (oldSize !== undefined) next.survivors.oldSize = ranks.filter((rank) => rank < oldSize).length;
    if (among !== this.origin) this.tried.push(among);
    const plan = next.planner.plan(COLLECTIVES.barrier, TYPES.u8, 0, undefined, 0, { label: 'shrink' });
    // If all ranks answer and yet the barrier times out, the timeout is too short for the network. It doubles on each
    // such try.
    const timeoutMs = this.timeoutMs * 2 ** this.tried.filter(({ size }) => size === next.size).length;
    const barrier = new Call(next, { plan, input: undefined, output: undefined }, undefined, { timeoutMs }, undefined);
    const settled = (): void => {
      if (barrier.failure === undefined) {
        // The barrier must not count among the user's calls.
        next.calls = 0;
        next.slowCalls = 0;
        next.queue.finished = 0;
        next.survivors.oldSize = undefined;
        this.result = this.wrap(next);
        this.closeTried();
        this.succeed();
      } else if (this.overruled !== undefined) {
        this.refused(next, this.overruled);
      } else if (barrier.failure.error.code === 'ERR_ABORTED' && barrier.failure.error.ranks.includes(next.rank)) {
        // The barrier failed on this very rank, as for lack of memory, and another try would fail too.
        this.refused(next, barrier.failure.error);
      } else {
        next.survivors.begin(this);
      }
    };
    (barrier.admit() ? next.queue.add(barrier) : barrier.toHandle()).catch(() => undefined);
    if (barrier.settled) settled();
    else barrier.onSettled = settled;
  }

  refused(among: FullContext, error: TuttiError): void {
    if (among !== this.origin) this.tried.push(among);
    this.closeTried();
    this.fail(new Failure(error));
  }

  private closeTried(): void {
    for (const context of this.tried.splice(0)) void close(context);
  }
}
