/**
 * One order for the launches of all communicators, by Skeen's algorithm for atomic multicast.
 *
 * NCCL's kernels wait for their peers, and a GPU need not run two of them at once. NCCL therefore requires that
 * communicators which share GPUs are launched in the same order on each. Tutti lets ranks call on their communicators in
 * any order, so it has to make that order itself.
 *
 * Once the ranks have agreed on a call, each proposes a number above all that it has seen, and the call gets the highest.
 * A rank launches its calls by rising number. A call waits while any other may still get a lower one. The call with the
 * lowest number in the whole job is thus first on all its ranks, and nothing deadlocks.
 */
import { Completion } from '../gpu/completion.js';

/** A call's position among the launches of one rank. */
export class Turn {
  isDecided = false;
  /** Settles when the call may be launched. No other call is launched until this turn has ended. */
  readonly granted = new Completion();

  /** `channel` breaks ties, and is the same on all the call's ranks. */
  constructor(
    readonly channel: string,
    public stamp: number,
  ) {}

  precedes(other: Turn): boolean {
    return this.stamp === other.stamp ? this.channel < other.channel : this.stamp < other.stamp;
  }
}

export class LaunchOrder {
  private clock = 0;
  private readonly turns = new Set<Turn>();

  /** A channel has one turn at a time. */
  propose(channel: string): Turn {
    this.clock++;
    const turn = new Turn(channel, this.clock);
    this.turns.add(turn);
    return turn;
  }

  /** `stamp` is the highest that any of the call's ranks proposed. */
  decide(turn: Turn, stamp: number): void {
    turn.stamp = stamp;
    turn.isDecided = true;
    this.clock = Math.max(this.clock, stamp);
    this.grantFirst();
  }

  /** The call is on its stream, or never will be. */
  end(turn: Turn): void {
    this.turns.delete(turn);
    this.grantFirst();
  }

  private grantFirst(): void {
    let first: Turn | undefined;
    for (const turn of this.turns) if (first === undefined || turn.precedes(first)) first = turn;
    if (first?.isDecided) first.granted.settle();
  }
}
