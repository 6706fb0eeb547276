/** A communicator's ranks by host, where each host's are adjacent. Only then can a host combine its own in rank order. */
export class Hosts {
  readonly count: number;
  /** The fewest and the most ranks that a host has. */
  readonly fewest: number;
  readonly most: number;
  private readonly hostOfRank: number[] = [];

  /**
   * Groups ranks by `names`, which has a value for each rank, equal on one host. Returns undefined if some host's ranks
   * are not adjacent, or if there is only one host, or one rank on each.
   */
  static of(names: readonly unknown[]): Hosts | undefined {
    const starts = [...names.keys()].filter((rank) => rank === 0 || names[rank] !== names[rank - 1]);
    const areAdjacent = new Set(names).size === starts.length;
    return areAdjacent && starts.length > 1 && starts.length < names.length
      ? new Hosts([...starts, names.length])
      : undefined;
  }

  /** `starts` holds each host's first rank, and then the communicator's size. */
  constructor(readonly starts: readonly number[]) {
    this.count = starts.length - 1;
    const sizes = starts.slice(1).map((end, host) => end - starts[host]);
    this.fewest = Math.min(...sizes);
    this.most = Math.max(...sizes);
    sizes.forEach((size, host) => this.hostOfRank.push(...Array<number>(size).fill(host)));
  }

  hostOf(rank: number): number {
    return this.hostOfRank[rank];
  }

  /** A rank's index on its host. */
  localRankOf(rank: number): number {
    return rank - this.starts[this.hostOf(rank)];
  }

  /** The rank that has an index on a host. An index past the host's last rank wraps round to its first. */
  rankAt(host: number, localRank: number): number {
    return this.starts[host] + (localRank % this.sizeOf(host));
  }

  sizeOf(host: number): number {
    return this.starts[host + 1] - this.starts[host];
  }

  ranksOn(host: number): number[] {
    return Array.from({ length: this.sizeOf(host) }, (_, localRank) => this.starts[host] + localRank);
  }
}
