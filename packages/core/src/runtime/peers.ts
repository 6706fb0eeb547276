/**
 * Tracks which members of a communicator have gone. A lost rank fails the communicator at once. A rank that closed it
 * in good order fails it only when an operation needs that rank.
 */
import type { Departure } from '../backend/link.js';
import { TuttiError } from '../errors.js';
import { SMALL_WORLD } from '../schedules/selection.js';
import { nameRanks } from '../wording.js';
import type { Context } from './context.js';

/** The ranks that a rank talks to in every agreement round. The relation is symmetric. */
export function neighboursOf(rank: number, size: number): number[] {
  const ranks = new Set<number>();
  for (let distance = 1; distance < size; distance = size > SMALL_WORLD ? distance * 2 : distance + 1) {
    ranks.add((rank + distance) % size).add((rank - distance + size) % size);
  }
  return [...ranks];
}

interface Absence {
  /** The last agreement round that the rank took part in. */
  readonly rounds: number;
  /** Whether the rank will never be part of another communicator made from this one. */
  readonly exited: boolean;
  /** Whether the rank's thread or process has ended. A rank that has only closed its communicators lives on. */
  readonly hasDied?: boolean;
}

export class Peers {
  readonly neighbours: readonly number[];
  readonly absent = new Map<number, Absence>();
  /**
   * The ranks that this one tells when it closes. In a large world, telling all would open a connection for each pair.
   */
  private readonly contacts: Set<number>;
  private readonly rankOf: Map<number, number>;

  constructor(private readonly context: Context) {
    this.neighbours = neighboursOf(context.rank, context.size);
    this.contacts = new Set(this.neighbours);
    this.rankOf = new Map(context.route.members.map((worldRank, rank) => [worldRank, rank]));
    context.notes.onControl('closed', (from, { rounds = Infinity, shrunk = false }) =>
      this.closed(from, rounds, shrunk),
    );
  }

  /**
   * Asks the neighbours to say when they close. One that failed to open this communicator says so at once, and is not
   * waited for.
   */
  greetNeighbours(): void {
    this.context.notes.tell(this.neighbours, { type: 'watch' });
  }

  /** Makes sure that this rank hears when `rank` leaves. */
  watch(rank: number): void {
    if (this.contacts.has(rank) || rank === this.context.rank) return;
    this.contacts.add(rank);
    this.context.notes.tell([rank], { type: 'watch' });
  }

  watchAll(): void {
    if (this.contacts.size < this.context.size - 1) for (const rank of this.rankOf.values()) this.watch(rank);
  }

  heardFrom(worldRank: number): number | undefined {
    const rank = this.rankOf.get(worldRank);
    if (rank !== undefined) this.contacts.add(rank);
    return rank;
  }

  sayGoodbye(): void {
    const { rounds, survivors } = this.context;
    const present = [...this.contacts].filter((rank) => !this.absent.has(rank));
    this.context.notes.tell(present, { type: 'closed', rounds, shrunk: survivors.decided });
  }

  private closed(rank: number, rounds: number, shrunk: boolean): void {
    if (!this.absent.has(rank)) this.mark(rank, { rounds, exited: !shrunk });
  }

  gone(worldRank: number, { how, why }: Departure): void {
    const rank = this.rankOf.get(worldRank);
    if (rank === undefined) return;
    this.context.mailbox.rings?.catchUp(rank);
    const known = this.absent.get(rank);
    if (known === undefined && how !== 'left') this.lose([rank], why);
    const exited = how !== 'silent' || (known?.exited ?? false);
    this.mark(rank, { rounds: known?.rounds ?? Infinity, exited, hasDied: how === 'exited' });
  }

  private mark(rank: number, absence: Absence): void {
    this.absent.set(rank, absence);
    this.context.survivors.reconsider();
  }

  /** Fails the communicator if the running collective began after some rank had left. */
  checkNeeded(): void {
    const { queue } = this.context;
    if (queue.head === undefined) return;
    const ranks = [...this.absent].filter(([, absence]) => absence.rounds < queue.round).map(([rank]) => rank);
    if (ranks.length > 0)
      this.lose(ranks, `left without calling collective ${queue.finished + 1}, ${queue.head.describe()}`);
  }

  lose(ranks: number[], why: string): void {
    ranks.sort((a, b) => a - b);
    const message = `${nameRanks(ranks)} ${why}. Close this communicator, or call shrink() on every survivor to go on.`;
    this.context.fail(new TuttiError('ERR_PEER_LOST', message, { ranks }));
  }
}
