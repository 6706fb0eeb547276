/**
 * How long core's own schedules would take on a network, by the LogGP model (Alexandrov et al., 1995): a message costs
 * each end an overhead and a time for each byte, and arrives after a latency.
 */
import type { Hosts } from '../../../packages/core/dist/schedules/hosts.js';
import type { Algorithm, Schedule } from '../../../packages/core/dist/schedules/schedule.js';
import { Segments, segmentLengthOf, type Layout } from '../../../packages/core/dist/schedules/segments.js';

/** The costs of a message, in microseconds. */
export interface Costs {
  readonly latency: number;
  readonly overhead: number;
  readonly perByte: number;
}

export interface Network extends Costs {
  /** For each byte that a fold or a copy reads. */
  readonly perLocalByte: number;
}

/**
 * Ranks that share hosts. Messages within a host cost less, and the others share the host's network interface (NIC).
 */
export interface Cluster {
  readonly hosts: Hosts;
  readonly withinHost: Costs;
  readonly perNicByte: number;
}

/** As in core's executor. */
const SEGMENTS_IN_FLIGHT = 4;
const ELEMENT_BYTES = 4;

class Rank {
  clock = 0;
  /** The time of its work alone, which no pipeline can hide. */
  busy = 0;
  /** When it first had anything to do. */
  startedAt: number | undefined;
  next = 0;
  /** The receives that are posted and not yet counted, and by sender the times at which messages begin to arrive. */
  posted: { readonly peer: number; readonly bytes: number }[] = [];
  readonly arrivals = new Map<number, number[]>();

  constructor(readonly steps: Schedule['steps']) {}

  spend(time: number): void {
    this.startedAt ??= this.clock;
    this.clock += time;
    this.busy += time;
  }
}

/** One direction of a host's network interface. It takes messages in the order in which they are simulated. */
class Nic {
  busy = 0;
  private freeAt = 0;

  /** Returns when a message that is ready at `at`, and needs the NIC for `time`, has passed. */
  pass(at: number, time: number): number {
    this.busy += time;
    this.freeAt = Math.max(this.freeAt, at) + time;
    return this.freeAt;
  }
}

class Simulation {
  readonly nics: { readonly out: Nic; readonly in: Nic }[];

  constructor(
    readonly ranks: readonly Rank[],
    private readonly network: Network,
    private readonly cluster: Cluster | undefined,
  ) {
    this.nics = Array.from({ length: cluster?.hosts.count ?? 0 }, () => ({ out: new Nic(), in: new Nic() }));
  }

  /** Within a wave, ranks go in the order of their clocks, so that the NICs see messages in nearly their true order. */
  run(): void {
    const { ranks } = this;
    const wave = (): boolean[] =>
      [...ranks.keys()]
        .filter((index) => this.settle(index))
        .sort((a, b) => ranks[a].clock - ranks[b].clock)
        .map((index) => this.advance(index));
    while (wave().includes(true));
  }

  private costsOf(a: number, b: number): Costs {
    const { cluster } = this;
    return cluster !== undefined && cluster.hosts.hostOf(a) === cluster.hosts.hostOf(b)
      ? cluster.withinHost
      : this.network;
  }

  /** Returns false while a posted receive has no send yet. */
  private settle(index: number): boolean {
    const rank = this.ranks[index];
    const needed = new Map<number, number>();
    for (const { peer } of rank.posted) needed.set(peer, (needed.get(peer) ?? 0) + 1);
    if ([...needed].some(([peer, count]) => (rank.arrivals.get(peer)?.length ?? 0) < count)) return false;
    const landed = rank.posted.map((one) => ({ at: rank.arrivals.get(one.peer)!.shift()!, ...one }));
    for (const { at, peer, bytes } of landed.sort((a, b) => a.at - b.at)) {
      const { overhead, perByte } = this.costsOf(index, peer);
      rank.clock = Math.max(rank.clock, at);
      rank.spend(overhead + bytes * perByte);
    }
    rank.posted = [];
    return true;
  }

  private send(index: number, peer: number, bytes: number): void {
    const { cluster, nics } = this;
    const rank = this.ranks[index];
    const costs = this.costsOf(index, peer);
    const { arrivals } = this.ranks[peer];
    rank.spend(costs.overhead);
    let leavesAt = rank.clock;
    if (cluster !== undefined && costs === this.network) {
      const time = bytes * cluster.perNicByte;
      // The receiver copies the message while it arrives, and so finishes no sooner than the NIC does.
      leavesAt = Math.max(leavesAt, nics[cluster.hosts.hostOf(index)].out.pass(leavesAt, time) - bytes * costs.perByte);
      nics[cluster.hosts.hostOf(peer)].in.busy += time;
    }
    arrivals.set(index, [...(arrivals.get(index) ?? []), leavesAt + costs.latency]);
    rank.spend(bytes * costs.perByte);
  }

  /** Runs a rank up to its next wait. Returns whether it got anywhere. */
  private advance(index: number): boolean {
    const rank = this.ranks[index];
    if (rank.next > rank.steps.length) return false;
    for (;;) {
      const step = rank.steps.at(rank.next++);
      if (step === undefined || step.kind === 'wait') break;
      if (step.kind === 'fold' || step.kind === 'copy') {
        const count = step.kind === 'copy' ? step.from.count : step.sources.length * step.targets[0].count;
        rank.spend(count * ELEMENT_BYTES * this.network.perLocalByte);
      } else if (step.kind === 'recv') {
        rank.posted.push({ peer: step.peer, bytes: step.span.count * ELEMENT_BYTES });
      } else {
        this.send(index, step.peer, step.span.count * ELEMENT_BYTES);
      }
    }
    return true;
  }
}

/**
 * One segment is simulated. Each further one adds the work of the busiest rank or NIC, or more where a rank holds each
 * one so long that the few it may have in flight do not keep it busy.
 */
export function predict(
  algorithm: Algorithm,
  { collective, size, count }: Pick<Layout, 'collective' | 'size' | 'count'>,
  network: Network,
  cluster?: Cluster,
): number {
  const layouts = Array.from({ length: size }, (_, rank) => ({
    collective,
    rank,
    size,
    root: 0,
    count,
    inputCounts: undefined,
    outputCounts: undefined,
  }));
  const segmentLength = segmentLengthOf(algorithm, layouts[0], ELEMENT_BYTES);
  const ranks = layouts.map((layout) => new Rank(new Segments(algorithm, layout, segmentLength).schedule(0).steps));
  const simulation = new Simulation(ranks, network, cluster);
  simulation.run();
  const nics = simulation.nics.flatMap((nic) => [nic.out.busy, nic.in.busy]);
  const busiest = Math.max(...ranks.map(({ busy }) => busy), ...nics);
  const first = Math.max(busiest, ...ranks.map(({ clock }) => clock));
  const held = Math.max(...ranks.map(({ clock, startedAt = clock }) => clock - startedAt)) + network.latency;
  const depth = algorithm.pipeline?.depth ?? SEGMENTS_IN_FLIGHT;
  return first + Math.max(0, count / segmentLength - 1) * Math.max(busiest, held / depth);
}
