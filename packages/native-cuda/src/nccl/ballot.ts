/** Combines the votes of a channel's ranks up a tree, and sends the outcome down it. One ballot ends before the next begins. */
import type { Route } from '@tutti/core/backend';
import type { Messenger } from '../messenger.js';

export interface Vote {
  /** The number that a rank proposes for the call, and in the outcome the highest. `launch-order.ts` explains it. */
  readonly stamp: number;
  /** The rank has no other communicator, and in the outcome no rank has. */
  readonly isOnly: boolean;
  /** NCCL's unique id, which rank 0 adds to its first vote. */
  readonly id?: string;
}

/** The GPUs of one host are a single level, and no rank opens a connection to every other. */
const FAN_OUT = 8;

const combine = (one: Vote, other: Vote): Vote => ({
  stamp: Math.max(one.stamp, other.stamp),
  isOnly: one.isOnly && other.isOnly,
  id: one.id ?? other.id,
});

export class Ballot {
  /** These are world ranks. */
  private readonly parent: number | undefined;
  private readonly children: readonly number[];
  private readonly votes: Vote[] = [];
  private onOutcome: ((outcome: Vote) => void) | undefined;

  constructor(
    private readonly messenger: Pick<Messenger, 'post' | 'listen' | 'forget'>,
    private readonly topic: string,
    { rank, members }: Pick<Route, 'rank' | 'members'>,
  ) {
    this.parent = rank === 0 ? undefined : members[Math.floor((rank - 1) / FAN_OUT)];
    this.children = members.slice(FAN_OUT * rank + 1, FAN_OUT * (rank + 1) + 1);
    messenger.listen<Vote>(topic, (from, vote) => (from === this.parent ? this.announce(vote) : this.count(vote)));
  }

  cast(vote: Vote, onOutcome: (outcome: Vote) => void): void {
    this.onOutcome = onOutcome;
    this.count(vote);
  }

  close(): void {
    this.messenger.forget(this.topic);
  }

  private count(vote: Vote): void {
    this.votes.push(vote);
    if (this.votes.length <= this.children.length) return;
    const total = this.votes.splice(0).reduce(combine);
    if (this.parent === undefined) this.announce(total);
    else this.messenger.post(this.parent, this.topic, total);
  }

  private announce(outcome: Vote): void {
    for (const child of this.children) this.messenger.post(child, this.topic, outcome);
    this.onOutcome!(outcome);
  }
}
