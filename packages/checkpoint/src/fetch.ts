/**
 * Brings each rank the cells that it needs. A rank reads just the blocks that hold them. Where those hold much else too, as
 * when rows were saved and columns are loaded, the ranks would read the same blocks many times over. Then each block is read
 * by one rank, which sends the others their cells: the two-phase I/O of del Rosario, Bordawekar and Choudhary (1993).
 */
import { withScratch } from '@tutti/core/checkpointing';
import {
  boxesIn,
  boxOf,
  bytesIn,
  copyCells,
  countOf,
  intersect,
  offsetIn,
  packed,
  packedRange,
  unpack,
  type Box,
  type Stored,
} from './cells.js';
import { blocksIn, read, type Block, type Request } from './disk/read.js';
import { BLOCK_BYTES } from './format/checksum.js';
import type { Need } from './format/decode.js';
import type { Team } from './team.js';

/** Up to this many times the needed bytes, and a block for each rank, reading more is cheaper than sending. */
const MOST_EXCESS = 1.25;
/** How many blocks a rank reads in one round. It has four buffers of that size. */
const ROUND_BLOCKS = 16;
const ROUND_BYTES = ROUND_BLOCKS * BLOCK_BYTES;

/** The cells of a block that lie in `box`. */
const cellsIn = ({ part, from, to }: Block, box: Box): Box[] =>
  boxesIn(part, from, to).flatMap((piece) => intersect(piece, box) ?? []);

function blocksFor({ array, cells }: Need): Block[] {
  return array.parts.flatMap((part) => {
    const common = intersect(part, cells);
    if (common === undefined) return [];
    const blocks = blocksIn(array, part);
    return countOf(common) === countOf(part) ? blocks : blocks.filter((block) => cellsIn(block, cells).length > 0);
  });
}

const spreadOut = ({ part, from, to }: Block, width: number, bytes: Uint8Array): Stored[] =>
  packedRange(part, from, to, width, bytes);

function requestFor(block: Block, { cells, isNew }: Need): Request {
  // New arrays have one axis, so a block that lies wholly in one is read straight to its place.
  const common = isNew && block.part.step[0] === 1 ? cellsIn(block, cells)[0] : undefined;
  if (common === undefined || countOf(common) < block.to - block.from)
    return { extent: block, use: (bytes) => unpack(spreadOut(block, cells.width, bytes), cells) };
  const at = offsetIn(cells, common);
  return { extent: block, out: bytesIn(cells, at, at + countOf(common)) };
}

/** Lays boxes out one after another in a buffer. */
function message(boxes: readonly Box[], width: number, buffer: Uint8Array): { boxes: Stored[]; bytes: Uint8Array } {
  let length = 0;
  const laidOut = boxes.map((box) => {
    const stored = packed(box, width, buffer, length);
    length += countOf(box) * width;
    return stored;
  });
  return { boxes: laidOut, bytes: buffer.subarray(0, length) };
}

/** Loads one array in rounds. `wanted` has each rank's cells, and `outgoing` is room for one message. */
async function fetchInTwoPhases(
  team: Team,
  checkpoint: string,
  need: Need,
  wanted: readonly Box[],
  outgoing: Uint8Array,
): Promise<void> {
  const { rank, size } = team;
  const comm = team.comm!;
  const { array, cells } = need;
  const { width } = cells;
  const blocks = array.parts.flatMap((part) => blocksIn(array, part));
  const perRank = Math.ceil(blocks.length / size);
  const blocksOf = (reader: number, round: number): Block[] =>
    blocks.slice(
      reader * perRank + round * ROUND_BLOCKS,
      reader * perRank + Math.min((round + 1) * ROUND_BLOCKS, perRank),
    );
  const [even, odd, incoming] = Array.from({ length: 3 }, () => new Uint8Array(ROUND_BYTES));

  const readRound = (round: number): Promise<Stored[]> =>
    team.each(async (watch) => {
      const requests = blocksOf(rank, round).map((extent, i) => {
        const out = (round % 2 === 0 ? even : odd).subarray(i * BLOCK_BYTES, i * BLOCK_BYTES + extent.bytes);
        return { extent, out };
      });
      await read(checkpoint, requests, watch);
      return requests.flatMap(({ extent, out }) => spreadOut(extent, width, out));
    });

  // Messages go round in pairs of ranks, so a rank that needs every reader's cells still holds only one message at a time.
  const deliver = async (round: number, held: readonly Stored[]): Promise<void> => {
    unpack(held, cells);
    for (let distance = 1; distance < size; distance++) {
      const [to, from] = [(rank + distance) % size, (rank - distance + size) % size];
      const sources = held.filter((source) => intersect(source, wanted[to]) !== undefined);
      const sent = message(
        sources.map((source) => intersect(source, wanted[to])!),
        width,
        outgoing,
      );
      const received = message(
        blocksOf(from, round).flatMap((block) => cellsIn(block, cells)),
        width,
        incoming,
      );
      sent.boxes.forEach((box, i) => copyCells(box, sources[i], box));
      await Promise.all([
        comm.recv(received.bytes, { from: received.bytes.length > 0 ? from : null }),
        comm.send(sent.bytes, { to: sent.bytes.length > 0 ? to : null }),
      ]);
      unpack(received.boxes, cells);
    }
  };

  let held = await readRound(0);
  for (let round = 0; round * ROUND_BLOCKS < perRank; round++) {
    const [next, delivered] = [readRound(round + 1), deliver(round, held)];
    // Neither may still be running when the other's error is thrown.
    await Promise.allSettled([next, delivered]);
    await delivered;
    held = await next;
  }
}

export async function fetchCells(team: Team, checkpoint: string, needs: readonly Need[]): Promise<void> {
  const direct = new Map(needs.map((need) => [need, blocksFor(need)]));
  // An array may be needed twice, as by two keys of `into`. Only its last need can be met in two phases.
  const partial = new Map(
    needs.filter(({ array, cells }) => countOf(cells) < countOf(array)).map((need) => [need.array.name, need]),
  );
  const costs = [...partial].map(([name, need]) => {
    const bytes = direct.get(need)!.reduce((sum, block) => sum + block.bytes, 0);
    const excess = bytes - MOST_EXCESS * countOf(need.cells) * need.cells.width - BLOCK_BYTES;
    return [name, { box: boxOf(need.cells), excess }] as const;
  });
  const all = await team.allGather(new Map(costs));
  for (const name of all[0].keys()) {
    const ofRanks = all.flatMap((one) => one.get(name) ?? []);
    if (team.size === 1 || ofRanks.length < team.size || ofRanks.reduce((sum, { excess }) => sum + excess, 0) <= 0)
      continue;
    direct.delete(partial.get(name)!);
    const wanted = ofRanks.map(({ box }) => box);
    await withScratch(team.comm!, ROUND_BYTES, (outgoing) =>
      fetchInTwoPhases(team, checkpoint, partial.get(name)!, wanted, outgoing),
    );
  }
  const requests = [...direct].flatMap(([need, blocks]) => blocks.map((block) => requestFor(block, need)));
  await team.each((watch) => read(checkpoint, requests, watch));
}
