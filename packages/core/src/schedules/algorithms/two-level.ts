/**
 * For several hosts with several ranks each. A host's ranks share the work among themselves, and the network carries
 * each byte once a host. A running total passes from each host to the next, in a pipeline, which keeps rank order.
 * Cost, for h hosts: a host sends n bytes to reduce and n to spread the result, where a flat schedule sends that for
 * each of its ranks. A reduction takes h - 1 hops before its first segment is done, so it suits long data.
 */
import type { CollectiveName } from '../../backend/engine.js';
import type { Hosts } from '../hosts.js';
import {
  PARTIAL,
  slice,
  type Algorithm,
  type Build,
  type Builder,
  type Operand,
  type Shape,
  type Span,
} from '../schedule.js';

export const TWO_LEVEL = 'two-level';
export const TWO_LEVEL_COLLECTIVES: readonly string[] = [
  'allReduce',
  'reduce',
  'broadcast',
  'allGather',
  'reduceScatter',
  'barrier',
] satisfies CollectiveName[];

/** A message's fixed cost, as the bytes that could be sent in that time. */
const MESSAGE_COST_BYTES = 128 * 1024;
const LONGEST_MESSAGE_BYTES = 512 * 1024;
/** The scratch that a rank may use for all its segments in flight. */
const SCRATCH_BYTES = 16 * 1024 * 1024;
/** With this many bytes for each host, a chain of hosts is kept full. With fewer, a binary tree is quicker. */
const FILLS_CHAIN_BYTES = 256 * 1024;
/** The kernels keep a running total in f32 for each word of this many bytes. */
const WORD_BYTES = 16;

/** What the schedules depend on, besides the hosts. */
export interface Load {
  readonly collective: CollectiveName;
  /** The size of one block. */
  readonly bytes: number;
  readonly recordBytes: number;
  /** Whether the running total is kept in f32, because the dtype is narrower. */
  readonly widens: boolean;
}

/** One rank's steps. Each of a host's first `hosts.fewest` ranks owns one slice of the data, on behalf of that host. */
class TwoLevelBuilder {
  private readonly rank: number;
  private readonly host: number;
  private readonly localRank: number;
  private readonly lastHost: number;
  /** The other ranks of this host. */
  private readonly localPeers: readonly number[];
  private readonly isOwner: boolean;

  constructor(
    private readonly hosts: Hosts,
    private readonly load: Load,
    private readonly shape: Shape,
    private readonly steps: Builder,
  ) {
    this.rank = shape.rank;
    this.host = hosts.hostOf(shape.rank);
    this.localRank = hosts.localRankOf(shape.rank);
    this.lastHost = hosts.count - 1;
    this.localPeers = hosts.ranksOn(this.host).filter((rank) => rank !== shape.rank);
    this.isOwner = this.localRank < hosts.fewest;
  }

  private sliceOf(span: Span, owner: number): Span {
    return slice(span, this.hosts.fewest, this.hosts.localRankOf(owner));
  }

  private ownersOn(host: number): number[] {
    return this.hosts.ranksOn(host).slice(0, this.hosts.fewest);
  }

  private otherOwners(): number[] {
    return this.ownersOn(this.host).filter((owner) => owner !== this.rank);
  }

  /** Receives what this host's other ranks have for the same span as `own`, and returns all in rank order. */
  private collect(own: Span): Operand[] {
    const { steps } = this;
    return this.hosts
      .ranksOn(this.host)
      .map((from) => [from === this.rank ? own : steps.recv(from, steps.reserve(own.count)), from]);
  }

  private reserveTotal(count: number): Span {
    const { recordBytes, widens } = this.load;
    const perWord = WORD_BYTES / recordBytes;
    return this.steps.reserve(widens ? Math.ceil(count / perWord) * perWord * (4 / recordBytes) : count);
  }

  /**
   * Starts to receive the total of the earlier hosts, from the previous host's rank `localRank`. The first host only
   * reserves room for it.
   */
  private receiveTotal(count: number, localRank: number): Span {
    const total = this.reserveTotal(count);
    return this.host === 0 ? total : this.steps.recv(this.hosts.rankAt(this.host - 1, localRank), total);
  }

  /** Adds this host's operands to the total, and passes it on. On the last host, the result goes to `result`. */
  private extend(total: Span, operands: readonly Operand[], localRank: number, result: () => Span): void {
    const { steps, host } = this;
    const sources: readonly Operand[] = host === 0 ? operands : [[total, PARTIAL], ...operands];
    if (host === this.lastHost) return steps.fold('final', sources, result());
    steps.fold('partial', sources, total);
    steps.send(this.hosts.rankAt(host + 1, localRank), total);
  }

  /** Leaves each slice's reduction with its owner on the last host. */
  private reduceSlices(result: (count: number) => Span): void {
    const { steps, rank, localRank } = this;
    const input = this.shape.input(rank);
    for (const owner of this.otherOwners()) steps.send(owner, this.sliceOf(input, owner));
    if (!this.isOwner) return steps.wait();
    const own = this.sliceOf(input, rank);
    const operands = this.collect(own);
    const total = this.receiveTotal(own.count, localRank);
    steps.wait();
    this.extend(total, operands, localRank, () => result(own.count));
  }

  /**
   * Gives all of `data` to every rank but `holder`, which has it already. At the start, each owner on `firstHost` has
   * its slice.
   */
  private spread(data: Span, firstHost: number, holder?: number): void {
    const { hosts, steps, rank } = this;
    if (this.isOwner) {
      const own = this.sliceOf(data, rank);
      const fanOut = this.load.bytes >= FILLS_CHAIN_BYTES * hosts.count ? 1 : 2;
      const node = (this.host - firstHost + hosts.count) % hosts.count;
      const ownerAt = (other: number): number => hosts.rankAt((firstHost + other) % hosts.count, this.localRank);
      if (node > 0) steps.recv(ownerAt(Math.floor((node - 1) / fanOut)), own);
      steps.wait();
      for (let child = fanOut * node + 1; child <= fanOut * (node + 1) && child < hosts.count; child++)
        steps.send(ownerAt(child), own);
      for (const peer of this.localPeers) if (peer !== holder) steps.send(peer, own);
    }
    if (rank !== holder) for (const owner of this.otherOwners()) steps.recv(owner, this.sliceOf(data, owner));
  }

  allReduce(): void {
    const output = this.shape.output(this.rank);
    this.reduceSlices(() => this.sliceOf(output, this.rank));
    this.spread(output, this.lastHost);
  }

  reduce(): void {
    const { steps, rank } = this;
    const { root, output } = this.shape;
    let result: Span | undefined;
    this.reduceSlices((count) => {
      result = rank === root ? this.sliceOf(output(root), root) : steps.reserve(count);
      return result;
    });
    if (rank !== root) return result && steps.send(root, result);
    for (const owner of this.ownersOn(this.lastHost))
      if (owner !== root) steps.recv(owner, this.sliceOf(output(root), owner));
  }

  broadcast(): void {
    const { steps, rank } = this;
    const { root, input, output } = this.shape;
    const data = rank === root ? input(root) : output(root);
    const rootHost = this.hosts.hostOf(root);
    if (rank === root) for (const owner of this.otherOwners()) steps.send(owner, this.sliceOf(data, owner));
    else if (this.host === rootHost && this.isOwner) steps.recv(root, this.sliceOf(data, rank));
    this.spread(data, rootHost, root);
  }

  /** The rank of this host that handles another rank's block. */
  private handlerOf(rank: number): number {
    return this.hosts.rankAt(this.host, this.hosts.localRankOf(rank));
  }

  /** The other hosts, starting with the next, so that they are not all sent to in the same order. */
  private otherHosts(): number[] {
    return Array.from({ length: this.lastHost }, (_, i) => (this.host + 1 + i) % this.hosts.count);
  }

  /** A block goes to one rank of each other host, which hands it round there. */
  allGather(): void {
    const { hosts, steps, rank, localPeers } = this;
    const { input, output } = this.shape;
    const foreign = this.otherHosts().flatMap((host) => hosts.ranksOn(host));
    const handled = foreign.filter((from) => this.handlerOf(from) === rank);
    for (const from of [...handled, ...localPeers]) steps.recv(from, output(from));
    for (const to of [...this.otherHosts().map((host) => hosts.rankAt(host, this.localRank)), ...localPeers])
      steps.send(to, input(rank));
    steps.copy(input(rank), output(rank));
    steps.wait();
    for (const from of foreign) if (this.handlerOf(from) !== rank) steps.recv(this.handlerOf(from), output(from));
    for (const from of handled) for (const peer of localPeers) steps.send(peer, output(from));
  }

  /**
   * Each block's total passes along the chain of hosts. The blocks for the first host's ranks go first, and then those
   * for the next host's.
   */
  reduceScatter(): void {
    const { hosts, steps, rank } = this;
    const { size, input, output } = this.shape;
    const operands = new Map<number, Operand[]>();
    for (let to = 0; to < size; to++) {
      if (this.handlerOf(to) === rank) operands.set(to, this.collect(input(to)));
      else steps.send(this.handlerOf(to), input(to));
    }
    const results = new Map<number, Span>();
    const resultFor = (to: number): Span => {
      if (to === rank) return output(rank);
      const result = steps.reserve(input(to).count);
      results.set(to, result);
      return result;
    };
    for (let host = 0; host < hosts.count; host++) {
      const handled = hosts.ranksOn(host).filter((to) => operands.has(to));
      const totals = handled.map((to) => this.receiveTotal(input(to).count, hosts.localRankOf(to)));
      steps.wait();
      handled.forEach((to, i) => this.extend(totals[i], operands.get(to)!, hosts.localRankOf(to), () => resultFor(to)));
    }
    // The results are sent last. A wait for one of their transfers would otherwise stall the chain that the result
    // depends on.
    for (const [to, result] of results) steps.send(to, result);
    if (this.host !== this.lastHost) steps.recv(hosts.rankAt(this.lastHost, this.localRank), output(rank));
  }

  /**
   * Each host's first rank waits for the other ranks of its host, runs the dissemination barrier with the other hosts'
   * first ranks, and then releases its own host's ranks.
   */
  barrier(): void {
    const { hosts, steps, host } = this;
    if (this.localRank > 0) return steps.signal(hosts.rankAt(host, 0), hosts.rankAt(host, 0));
    for (const peer of this.localPeers) steps.signal(undefined, peer);
    for (let distance = 1; distance < hosts.count; distance *= 2) {
      steps.wait();
      const to = hosts.rankAt((host + hosts.count - distance) % hosts.count, 0);
      const from = hosts.rankAt((host + distance) % hosts.count, 0);
      steps.signal(to, from);
    }
    steps.wait();
    for (const peer of this.localPeers) steps.signal(peer, undefined);
  }
}

/**
 * Short segments fill the chain of hosts sooner, and long ones cost fewer messages. A rank holds a segment until its result
 * has come round, so the segments in flight grow with the hosts.
 */
function pipelineOf(hosts: Hosts, { collective, bytes, recordBytes, widens }: Load): Algorithm['pipeline'] {
  if (collective === 'allGather' || collective === 'reduceScatter') return undefined;
  const depth = 2 * hosts.count + 4;
  const scratchPerByte = (hosts.most + (widens ? 4 / recordBytes : 1)) / hosts.fewest;
  const segmentBytes = Math.min(
    Math.max(MESSAGE_COST_BYTES / 2, Math.sqrt((bytes * MESSAGE_COST_BYTES) / hosts.count)),
    LONGEST_MESSAGE_BYTES * hosts.fewest,
    SCRATCH_BYTES / depth / scratchPerByte,
  );
  return { segmentLength: Math.max(1, Math.floor(segmentBytes / recordBytes)), depth };
}

export function twoLevel(hosts: Hosts, load: Load): Algorithm {
  const build: Build = (shape, steps) => new TwoLevelBuilder(hosts, load, shape, steps)[load.collective as 'barrier']();
  return {
    name: TWO_LEVEL,
    order: 'chained',
    holds: (collective) => (collective === 'reduceScatter' ? 'blocks' : 'one'),
    pipeline: pipelineOf(hosts, load),
    widens: load.widens,
    builds: { [load.collective]: build },
  };
}
