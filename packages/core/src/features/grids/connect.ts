/** The set-up of an exchange: neighbours check that their pieces match, and settle how each message will travel. */
import { allToAllObject } from '../../api/objects.js';
import { barrier } from '../../api/whole.js';
import type { DType } from '../../data/dtypes.js';
import { TuttiError } from '../../errors.js';
import type { Scope } from '../../runtime/operation.js';
import { bitsIn, cellCount, loopsOf, type Box, type Copy } from './cells.js';
import { Copier, messageBytes } from './copier.js';
import { HeapPath, type HeapNeighbour, type Outbox } from './heap-path.js';
import { EagerShare, LinkPath } from './link-path.js';
import type { ExchangePath, Neighbour, Pattern, Piece } from './pattern.js';
import { Scratch } from './scratch.js';

/**
 * A message is lent if it has this many bytes, in runs of this many on average. Lending saves a copy but adds a signal,
 * and short runs would drag whole cache lines from one core to another.
 */
const [LENT_BYTES, LENT_RUN_BYTES] = [16 * 1024, 128];

/** A piece as its peer is told of it. */
interface Outline extends Box {
  readonly dtype: DType;
  readonly width: number;
  /** The address of the piece's array, if the piece is a box in the shared heap. */
  readonly address: number | undefined;
}

/** What a rank tells a neighbour about the pieces between them. */
interface Terms {
  readonly sends: readonly Outline[];
  readonly receives: readonly Outline[];
  readonly mayLend: boolean;
  readonly isEager: boolean;
}

const NO_TERMS: Terms = { sends: [], receives: [], mayLend: false, isEager: false };

const haveSameCounts = (a: Box, b: Box): boolean => String(a.counts) === String(b.counts);

function neighboursOf({ sends, receives }: Pattern): Neighbour[] {
  const byRank = new Map<number, { rank: number; sends: Piece[]; receives: Piece[] }>();
  for (const { peer } of [...sends, ...receives]) byRank.set(peer, { rank: peer, sends: [], receives: [] });
  for (const piece of sends) byRank.get(piece.peer)!.sends.push(piece);
  for (const piece of receives) byRank.get(piece.peer)!.receives.push(piece);
  return [...byRank.values()];
}

/** Returns an error if what one rank sends to another is not what the other receives. */
function mismatchOf(
  where: string,
  sender: number,
  sends: readonly Outline[],
  receiver: number,
  receives: readonly Outline[],
): TuttiError | undefined {
  const textOf = (piece: Outline | undefined): string =>
    piece === undefined ? 'nothing' : `${piece.dtype} x ${cellCount(piece)}`;
  const pairs = Array.from({ length: Math.max(sends.length, receives.length) }, (_, i) => [
    textOf(sends[i]),
    textOf(receives[i]),
  ]);
  const at = pairs.findIndex(([sent, received]) => sent !== received);
  if (at < 0) return undefined;
  const message =
    `${where}: send ${at + 1} from rank ${sender} to rank ${receiver} has no receive that fits it.\n` +
    `  rank ${sender} sends:    ${pairs[at][0]}\n  rank ${receiver} receives: ${pairs[at][1]}\n` +
    'Sends and receives between two ranks match in their order, and need the same dtype and length.';
  return new TuttiError('ERR_MISMATCH', message, { ranks: [...new Set([sender, receiver])].sort((a, b) => a - b) });
}

/**
 * Whether a message is lent, given its sender's terms and its receiver's. Both ranks work this out, and get the same
 * answer.
 */
function isLent({ sends, mayLend }: Terms, { receives }: Terms): boolean {
  const areBoxes = (from: Outline, i: number): boolean =>
    from.address !== undefined && receives[i].address !== undefined && haveSameCounts(from, receives[i]);
  if (!mayLend || !sends.every(areBoxes)) return false;
  const bytes = sends.reduce((sum, from) => sum + cellCount(from) * from.width, 0);
  const runs = sends.reduce(
    (sum, from, i) => sum + (cellCount(from) && cellCount(from) / loopsOf(receives[i], from).run),
    0,
  );
  return bytes >= LENT_BYTES && bytes >= LENT_RUN_BYTES * runs;
}

/** The copies that take what a neighbour lends. */
function takerOf({ receives }: Neighbour, { sends }: Terms, scratch: Scratch): Copier {
  const copies = sends.map((box, i): Copy => {
    // A table needs only the address of the neighbour's array.
    const array = bitsIn(scratch.buffer!, box.address!, 0, box.width);
    return { to: receives[i], from: { ...box, array } };
  });
  return new Copier(copies, scratch);
}

/** Separates out the pieces that this rank sends to itself and that can be copied without a buffer. */
function withoutOwnCopies(
  neighbours: readonly Neighbour[],
  rank: number,
  { overlaps }: Pattern,
): { rest: Neighbour[]; copies: Copy[] } {
  const own = neighbours.find((one) => one.rank === rank);
  if (own === undefined || overlaps) return { rest: [...neighbours], copies: [] };
  const { sends, receives } = own;
  const isDirect = sends.map((from, i) => from.indices === undefined || receives[i].indices === undefined);
  const left = { rank, sends: sends.filter((_, i) => !isDirect[i]), receives: receives.filter((_, i) => !isDirect[i]) };
  return {
    rest: [...neighbours.filter((one) => one !== own), ...(left.sends.length > 0 ? [left] : [])],
    copies: sends.map((from, i) => ({ to: receives[i], from })).filter((_, i) => isDirect[i]),
  };
}

/** Sets up an exchange's path, as part of a composed call that every rank makes. `onNews` is passed to `LinkPath`. */
export function* connect(
  inner: Scope,
  where: string,
  pattern: Pattern,
  onNews: () => void,
): Generator<unknown, ExchangePath, unknown> {
  const { context } = inner;
  const { rank, size, heap } = context;
  const [scratch, eager] = [new Scratch(context), new EagerShare(context)];
  const byRank = <T>(valueFor: (other: number) => T): T[] =>
    Array.from({ length: size }, (_, other) => valueFor(other));
  const outlineOf = ({ array, dtype, start, counts, strides, indices }: Piece): Outline => {
    const isShared = heap !== undefined && indices === undefined && array.buffer === scratch.buffer;
    return {
      dtype,
      width: array.BYTES_PER_ELEMENT,
      start,
      counts,
      strides,
      address: isShared ? array.byteOffset : undefined,
    };
  };
  let path: ExchangePath | undefined;
  try {
    const all = neighboursOf(pattern);
    const ours = byRank(() => NO_TERMS);
    for (const { rank: other, sends, receives } of all) {
      const isOther = other !== rank;
      const isEager = isOther && heap === undefined && eager.take(messageBytes(sends));
      ours[other] = {
        sends: sends.map(outlineOf),
        receives: receives.map(outlineOf),
        mayLend: isOther && !pattern.overlaps,
        isEager,
      };
      context.peers.watch(other);
    }
    const id = context.rounds;
    const theirs = (yield allToAllObject(inner, ours, undefined)) as Terms[];
    for (let other = 0; other < size; other++) {
      const error =
        mismatchOf(where, other, theirs[other].sends, rank, ours[other].receives) ??
        mismatchOf(where, rank, ours[other].sends, other, theirs[other].receives);
      if (error === undefined) continue;
      context.fail(error);
      throw error;
    }

    const { rest, copies } = withoutOwnCopies(all, rank, pattern);
    if (heap !== undefined) {
      const neighbours = rest.map((one): HeapNeighbour => {
        const [our, their] = [ours[one.rank], theirs[one.rank]];
        return {
          ...one,
          lends: isLent(our, their),
          take: isLent(their, our) ? takerOf(one, their, scratch) : undefined,
        };
      });
      const reserved = HeapPath.reserve(heap, scratch, neighbours, pattern.isCollective);
      const hasRoom = reserved !== undefined && neighbours.every(({ take }) => !take?.others.length);
      const outboxOf = new Map(neighbours.map((one, i) => [one.rank, reserved?.outboxes[i]]));
      const ourOutboxes = byRank((other) => hasRoom && (outboxOf.get(other) ?? true));
      const outboxes = (yield allToAllObject(inner, ourOutboxes, undefined)) as (Outbox | boolean)[];
      if (!outboxes.includes(false)) {
        path = reserved!.open(
          neighbours.map((one) => outboxes[one.rank] as Outbox),
          new Copier(copies, scratch),
        );
        return path;
      }
      scratch.free();
    } else {
      // No rank gets its exchange until all have checked their pieces.
      yield barrier(inner, undefined);
    }
    const neighbours = rest.map((one) => ({
      ...one,
      sendsEagerly: ours[one.rank].isEager,
      receivesEagerly: theirs[one.rank].isEager,
    }));
    path = new LinkPath(context, { id, neighbours, own: new Copier(copies, scratch), scratch, eager }, onNews);
    return path;
  } finally {
    if (path === undefined) {
      eager.free();
      scratch.free();
    }
  }
}
