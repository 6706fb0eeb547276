/**
 * A state at the call of a save. A copy would double the memory, so its arrays are only checksummed. The checksums show
 * whether the ranks hold the same, and later whether what is written is still what was passed.
 */
import { nameRanks } from '@tutti/core/checkpointing';
import { boxOf, countOf, packed, rangeOf, sum, type Box } from './cells.js';
import type { Source } from './disk/write.js';
import { BLOCK_BYTES, blocksOf, checksumOf, checksumsOf } from './format/checksum.js';
import { encode, type Encoded, type HeldArray } from './format/encode.js';
import type { Node } from './format/graph.js';
import type { Tensor } from './format/safetensors.js';
import { Problem } from './problem.js';
import type { Team } from './team.js';

/** A tensor of this rank's file, and where it lies in its whole array. */
export interface Share extends Tensor, Source {
  readonly box: Box;
  readonly wholeShape: readonly number[];
}

/** All that must be the same on every rank. */
interface Outline {
  readonly objects: readonly Node[];
  readonly arrays: readonly (readonly [name: string, ...facts: unknown[]])[];
}

const differ = (a: unknown, b: unknown): boolean => JSON.stringify(a) !== JSON.stringify(b);

function firstDifference(ours: readonly unknown[], theirs: readonly unknown[]): number {
  const at = ours.findIndex((item, i) => differ(item, theirs[i]));
  return at < 0 && ours.length < theirs.length ? ours.length : at;
}

/** The name of the first field that is not as on rank 0. */
function nameDifference(ours: Outline, theirs: Outline, names: readonly string[]): string | undefined {
  const id = firstDifference(ours.objects, theirs.objects);
  if (id < 0) return ours.arrays[firstDifference(ours.arrays, theirs.arrays)]?.[0];
  const [node, other] = [ours.objects[id], theirs.objects[id]];
  if (node?.type !== 'Object' || other?.type !== 'Object') return names[id] ?? '';
  const at = firstDifference(node.entries, other.entries);
  const [key] = node.entries[at] ?? other.entries[at];
  return names[id] === '' ? key : `${names[id]}.${key}`;
}

export class Snapshot {
  readonly encoded: Encoded;
  private readonly checksums = new Map<HeldArray, readonly string[]>();

  constructor(where: string, state: unknown, rank: number) {
    this.encoded = encode(where, state, rank);
    // Other ranks may still be writing to a distributed array, until they too have made the call.
    for (const array of this.encoded.arrays) if (!array.part?.finishAccesses) this.checksumsOf(array);
  }

  private checksumsOf(array: HeldArray): readonly string[] {
    if (!this.checksums.has(array)) this.checksums.set(array, checksumsOf(array.cells));
    return this.checksums.get(array)!;
  }

  private ofKind(...kinds: HeldArray['kind'][]): HeldArray[] {
    return this.encoded.arrays.filter(({ kind }) => kinds.includes(kind));
  }

  private get outline(): Outline {
    const arrays = this.ofKind('common', 'sharded', 'distributed').map((array) => {
      const contents = array.kind === 'common' ? this.checksumsOf(array) : array.part?.wholeShape;
      return [array.name, array.kind, array.dtype, contents] as const;
    });
    return { objects: this.encoded.common.objects, arrays };
  }

  /** Throws unless the ranks have the same fields, and the same values in those that are common. */
  async compare(team: Team, advice: string): Promise<void> {
    if (team.size === 1) return;
    const { outline } = this;
    const all = await team.allGather(checksumOf(JSON.stringify(outline)));
    if (all.every((checksum) => checksum === all[0])) return;
    const names = await team.allGather(nameDifference(outline, await team.broadcast(outline), this.encoded.names));
    const name = names.find((one) => one !== undefined);
    const ranks = [...names.keys()].filter((rank) => names[rank] === name);
    const message = `${name ? `\`${name}\`` : 'the state'} differs between rank 0 and ${nameRanks(ranks)}, so nothing was saved. ${advice}`;
    throw team.error(new Problem(message, undefined, 'ERR_MISMATCH'), ranks);
  }

  /** Checks that the ranks' states fit together, and returns what this rank is to write. */
  async shareOut(team: Team): Promise<Share[]> {
    const spread = this.ofKind('sharded', 'distributed');
    await Promise.all(spread.flatMap(({ part }) => part?.finishAccesses?.() ?? []));
    await this.compare(
      team,
      'The ranks need the same fields in the same order, and one that differs by rank needs sharded() or perRank().',
    );
    const all = await team.allGather(spread.map(({ cells }) => countOf(cells)));
    return team.each(() => [
      ...this.commonShares(team),
      ...this.ofKind('own').map((array) => this.shareOf(array, array.cells, array.cells.shape)),
      ...spread.map((array, i) =>
        this.spreadShare(
          team,
          array,
          all.map((counts) => counts[i]),
        ),
      ),
    ]);
  }

  private shareOf(array: HeldArray, box: Box, wholeShape: readonly number[]): Share {
    const { name, dtype, cells } = array;
    return { name, dtype, shape: box.shape, box: boxOf(box), wholeShape, cells, checksums: this.checksumsOf(array) };
  }

  /** `counts` says how many cells each rank holds. */
  private spreadShare({ rank }: Team, array: HeldArray, counts: readonly number[]): Share {
    const { name, cells, part } = array;
    if (part === undefined)
      return this.shareOf(array, rangeOf(sum(counts.slice(0, rank)), counts[rank]), [sum(counts)]);
    if (sum(counts) === countOf({ shape: part.wholeShape })) return this.shareOf(array, cells, part.wholeShape);
    throw new Problem(`\`${name}\` must be spread over the same ranks as \`comm\`.`, undefined, 'ERR_INVALID_ARGUMENT');
  }

  /** The common arrays, end to end, are cut into equal stretches at the edges of blocks. This rank writes one of those. */
  private commonShares({ rank, size }: Team): Share[] {
    const arrays = this.ofKind('common');
    const total = sum(arrays.map(({ cells }) => countOf(cells) * cells.width));
    const stretch = Math.max(BLOCK_BYTES, Math.ceil(total / size));
    let end = 0;
    return arrays.flatMap((array) => {
      const { cells } = array;
      const start = end;
      end += countOf(cells) * cells.width;
      const whole = this.shareOf(array, cells, cells.shape);
      if (start === end) return rank === 0 ? [whole] : [];
      const isOwn = ([from]: [number, number]): boolean => Math.floor((start + from * cells.width) / stretch) === rank;
      const blocks = blocksOf(cells, cells.width);
      const [first, last] = [blocks.findIndex(isOwn), blocks.findLastIndex(isOwn)];
      if (first < 0) return [];
      const box = rangeOf(blocks[first][0], blocks[last][1] - blocks[first][0]);
      const own = packed(box, cells.width, cells, first * BLOCK_BYTES);
      return [{ ...whole, shape: box.shape, box, cells: own, checksums: whole.checksums.slice(first, last + 1) }];
    });
  }
}
