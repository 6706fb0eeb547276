/** Which algorithm runs a call. The choice depends only on what the ranks agree on, so all make the same one. */
import type { Collective, CollectiveName, Engine } from '../backend/engine.js';
import { checkChoice } from '../checks.js';
import type { ElementType } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import type { Reduction } from '../data/ops/reduction.js';
import { ALGORITHM_NAMES, ALGORITHMS } from './algorithms/index.js';
import { TWO_LEVEL, TWO_LEVEL_COLLECTIVES } from './algorithms/two-level.js';
import type { Hosts } from './hosts.js';

export interface Query {
  readonly collective: Collective;
  readonly size: number;
  readonly type: ElementType;
  readonly op: Reduction | undefined;
  /** The bytes of one block, or of the longest. */
  readonly bytes: number;
  /** Whether the blocks differ in length. */
  readonly uneven: boolean;
  readonly reproducible: boolean;
  readonly engine: Pick<Engine, 'inlineBytes' | 'sharesHeap'>;
  readonly hosts?: Hosts;
}

export interface Choice {
  readonly algorithm: string;
  readonly reason: string;
}

const isOrderFree = ({ op, type, reproducible }: Pick<Query, 'op' | 'type' | 'reproducible'>): boolean =>
  op === undefined || !reproducible || op.isOrderFree(type);

/** Why an algorithm cannot run a call, if it cannot. */
function obstacle(
  name: string,
  { collective, size, type, op, bytes, uneven, reproducible, engine, hosts }: Query,
): string | undefined {
  if (name === TWO_LEVEL) {
    if (!TWO_LEVEL_COLLECTIVES.includes(collective.name)) return 'it is for other collectives';
    return hosts
      ? undefined
      : "it needs several hosts, one at least with several ranks, and each host's ranks adjacent";
  }
  const algorithm = ALGORITHMS.get(name);
  if (algorithm === undefined) {
    if (uneven && (name === 'inline' || !engine.sharesHeap)) return 'it takes no counts';
    if (op?.kind === 'custom') return 'it takes no custom op';
    if (name === 'shared-heap') return engine.sharesHeap ? undefined : 'these ranks share no heap';
    return bytes * (collective.splitsInput ? size : 1) <= engine.inlineBytes
      ? undefined
      : 'the input is too long for it';
  }
  if (!(collective.name in algorithm.builds)) return 'it is for other collectives';
  if (uneven && collective.name === 'allToAll' && !algorithm.pairwise) return 'it takes no counts';
  if (isOrderFree({ op, type, reproducible })) return undefined;
  if (algorithm.order === 'any') return 'it does not fold in rank order; pass `reproducible: false` to allow that';
  const rounds = algorithm.order === 'chained' && type.kind === 'narrow' && op?.kind !== 'custom';
  return rounds ? 'it would round at every rank; pass `reproducible: false` to allow that' : undefined;
}

interface Row extends Choice {
  readonly when?: (query: Query) => boolean;
}

const KIB = 1024;
const MIB = 1024 * KIB;
/** Up to this many ranks, each has a connection to every other. */
export const SMALL_WORLD = 16;
/** From this many ranks on, routing blocks through other ranks saves more in messages than its extra rounds cost. */
const ROUTED_WORLD = 12;

type Test = (query: Query) => boolean;
const large: Test = ({ size }) => size > SMALL_WORLD;
const routedUnder =
  (limit: number): Test =>
  ({ size, bytes }) =>
    size >= ROUTED_WORLD && bytes <= limit;
/** Routing holds every rank's block for each of its rounds, so their sum is bounded too. */
const blocksUnder =
  (limit: number): Test =>
  (query) =>
    routedUnder(Math.min(limit, MIB / query.size))(query);
/** A pipeline pays once there are enough segments to fill it. */
const fillsChain =
  (perRank: number): Test =>
  ({ size, bytes }) =>
    size > 3 && bytes >= perRank * size;
const row = (algorithm: string, reason: string, when?: Row['when']): Row => ({ algorithm, reason, when });

const ROUTED = 'short data among many ranks: log2(p) messages cost less than one to every rank';
const STRAIGHT = 'each block goes straight to its rank, in one round';
const SLICED = 'each rank folds one slice in rank order, so the bytes and the work are shared evenly';
const CHAINED = 'long data: a pipeline moves each byte once, over two connections a rank';
const SHORT = 'short data: one round costs less than sharing the work';

/**
 * The bytes of a block from which two levels beat a flat schedule. Their chain of hosts is long where a flat tree is
 * shallow, and what they save grows with the ranks on each host.
 */
function twoLevelsFrom(query: Query, hosts: Hosts): number {
  const each = query.size / hosts.count;
  const fillsHostChain = (256 * KIB * hosts.count) / each ** 2;
  const anyOrder = isOrderFree(query);
  switch (query.collective.name) {
    case 'allReduce':
      return large(query) ? fillsHostChain : fillsHostChain / 2;
    case 'reduce':
      if (anyOrder && query.size >= ROUTED_WORLD) return Math.max(fillsHostChain, 256 * KIB);
      return large(query) && each >= 4 ? 4 * KIB : fillsHostChain / 2;
    case 'allGather':
      // A ring of adjacent ranks also crosses between hosts once with each byte, and in fewer messages.
      return hosts.count > SMALL_WORLD && query.bytes > 64 * KIB ? Infinity : fillsHostChain / 128;
    case 'reduceScatter':
      if (anyOrder && large(query) && !blocksUnder(8 * KIB)(query)) return Infinity;
      return each < 3 ? 512 * KIB : each < 4 ? 32 * KIB : 2 * KIB;
    default:
      return 64 * KIB;
  }
}

const FIRST = [
  row('inline', 'the data is short enough to ride with the agreement round'),
  row('shared-heap', "the ranks share a heap, so they work on each other's buffers directly"),
  row(
    TWO_LEVEL,
    "each host's ranks combine their data first, so the network carries each byte once a host",
    (query) => query.hosts !== undefined && query.bytes >= twoLevelsFrom(query, query.hosts),
  ),
];
/**
 * The limit falls in a large world, because the data is then cut into segments, each of which costs a message from
 * every rank.
 */
const FOLD_AT_ONCE = row(
  'direct',
  SHORT,
  ({ size, bytes }) => size <= 2 || bytes <= (size <= 4 ? 256 * KIB : Math.min(64 * KIB, (8 * MIB) / size)),
);
const SCAN = [
  FOLD_AT_ONCE,
  row('chain', CHAINED, (query) => fillsChain(query.size > 100 ? 128 * KIB : MIB)(query)),
  row('sliced', SLICED),
];
const TREE = [
  row('binomial', ROUTED, (query) => query.size >= 64 || (large(query) && query.bytes <= 4 * KIB)),
  row('direct', STRAIGHT),
];

/**
 * The first row that holds, and whose algorithm can run the call, wins. The last of each list always does.
 * The limits for up to four ranks are from `npm run bench -- crossovers`, and the rest from `npm run bench -- model`.
 */
const TABLE: Record<CollectiveName, readonly Row[]> = {
  allReduce: [
    row(
      'direct',
      'two ranks send the same bytes either way, and this takes one crossing',
      ({ size, bytes }) => size === 2 && bytes <= 4 * MIB,
    ),
    row('direct', SHORT, (query) => !large(query) && query.bytes * (query.size - 1) ** 2 <= 512 * KIB),
    row(
      'halving-doubling',
      'any order will do, and this moves the least bytes in 2 log2(p) messages',
      (query) => large(query) || routedUnder(MIB)(query),
    ),
    row('bruck', ROUTED, (query) => routedUnder(Math.min(16 * KIB * query.size, MIB))(query)),
    row('rs-ag', SLICED),
  ],
  reduce: [
    row('binomial', ROUTED, routedUnder(256 * KIB)),
    row('binomial', 'slices for so many ranks would be too short to pay for their messages', ({ size }) => size >= 512),
    FOLD_AT_ONCE,
    row('sliced', SLICED),
  ],
  broadcast: [
    row('direct', STRAIGHT, ({ size, bytes }) => size <= 2 || (size <= 8 && bytes <= 4 * KIB)),
    row('chain', CHAINED, fillsChain(256 * KIB)),
    row('binomial', 'a tree reaches every rank in log2(p) rounds'),
  ],
  allGather: [row('bruck', ROUTED, routedUnder(64 * KIB)), row('ring', CHAINED, large), row('direct', STRAIGHT)],
  gather: TREE,
  scatter: TREE,
  reduceScatter: [row('bruck', ROUTED, blocksUnder(8 * KIB)), row('ring', CHAINED, large), row('direct', STRAIGHT)],
  allToAll: [row('bruck', ROUTED, blocksUnder(8 * KIB)), row('direct', STRAIGHT)],
  scan: SCAN,
  exclusiveScan: SCAN,
  barrier: [row('dissemination', 'every rank hears of every other in log2(p) rounds')],
};

export function select(where: string, query: Query, forced: unknown): Choice {
  if (forced === undefined) {
    const fits = ({ algorithm, when }: Row): boolean =>
      (when?.(query) ?? true) && obstacle(algorithm, query) === undefined;
    return FIRST.find(fits) ?? TABLE[query.collective.name as CollectiveName].find(fits)!;
  }
  const algorithm = checkChoice(where, 'algorithm', forced, ALGORITHM_NAMES);
  const why = obstacle(algorithm, query);
  if (why === undefined) return { algorithm, reason: 'it was asked for' };
  const usable = ALGORITHM_NAMES.filter((name) => obstacle(name, query) === undefined);
  throw invalid(
    `${where}: \`algorithm\` '${algorithm}' cannot run this call: ${why}. These can: ${usable.join(', ')}.`,
  );
}
