/**
 * How long core's own schedules would take on a network, by the LogGP model (Alexandrov et al., 1995): a message costs
 * each end an overhead and a time for each byte, and arrives after a latency.
 */
import type { Algorithm, Schedule } from '../../../packages/core/dist/schedules/schedule.js';
import { Segments, windowOf, type Layout } from '../../../packages/core/dist/schedules/segments.js';

/** In microseconds. */
export interface Network {
  readonly latency: number;
  readonly overhead: number;
  readonly perByte: number;
  /** For each byte that a fold or a copy reads. */
  readonly perLocalByte: number;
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

/** Returns false while a posted receive has no send yet. */
function settle(rank: Rank, { overhead, perByte }: Network): boolean {
  const needed = new Map<number, number>();
  for (const { peer } of rank.posted) needed.set(peer, (needed.get(peer) ?? 0) + 1);
  if ([...needed].some(([peer, count]) => (rank.arrivals.get(peer)?.length ?? 0) < count)) return false;
  const landed = rank.posted.map(({ peer, bytes }) => ({ at: rank.arrivals.get(peer)!.shift()!, bytes }));
  for (const { at, bytes } of landed.sort((a, b) => a.at - b.at)) {
    rank.clock = Math.max(rank.clock, at);
    rank.spend(overhead + bytes * perByte);
  }
  rank.posted = [];
  return true;
}

/** Runs a rank until it must wait. Returns whether it got anywhere. */
function advance(ranks: readonly Rank[], index: number, network: Network): boolean {
  const rank = ranks[index];
  const before = rank.next;
  for (; rank.next <= rank.steps.length; rank.next++) {
    const step = rank.steps.at(rank.next);
    if (step === undefined || step.kind === 'wait') {
      if (!settle(rank, network)) break;
    } else if (step.kind === 'fold' || step.kind === 'copy') {
      const count = step.kind === 'copy' ? step.from.count : step.sources.length * step.targets[0].count;
      rank.spend(count * ELEMENT_BYTES * network.perLocalByte);
    } else if (step.kind === 'recv') {
      rank.posted.push({ peer: step.peer, bytes: step.span.count * ELEMENT_BYTES });
    } else {
      const { arrivals } = ranks[step.peer];
      rank.spend(network.overhead);
      arrivals.set(index, [...(arrivals.get(index) ?? []), rank.clock + network.latency]);
      rank.spend(step.span.count * ELEMENT_BYTES * network.perByte);
    }
  }
  return rank.next > before;
}

/** One segment is simulated. Each further one adds the busiest rank's work, or more where a rank holds each one so long that the few it may have in flight do not keep it busy. */
export function predict(
  algorithm: Algorithm,
  { collective, size, count }: Pick<Layout, 'collective' | 'size' | 'count'>,
  network: Network,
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
  const window = windowOf(algorithm, layouts[0], ELEMENT_BYTES);
  const ranks = layouts.map((layout) => new Rank(new Segments(algorithm, layout, window).schedule(0).steps));
  while (ranks.map((_, index) => advance(ranks, index, network)).includes(true));
  const [first, busiest] = (['clock', 'busy'] as const).map((field) => Math.max(...ranks.map((rank) => rank[field])));
  const held = Math.max(...ranks.map(({ clock, startedAt = clock }) => clock - startedAt)) + network.latency;
  return first + Math.max(0, count / window - 1) * Math.max(busiest, held / SEGMENTS_IN_FLIGHT);
}
