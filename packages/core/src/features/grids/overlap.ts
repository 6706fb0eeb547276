/** Finds cells that an exchange receives twice, or both sends and receives. */
import { overlap } from '../../data/arrays.js';
import type { TypedArray } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import { cellCount } from './cells.js';
import type { Piece } from './pattern.js';

/** A bit for each unit of a stretch of memory. A unit is the narrowest cell of the arrays in it. */
class Marks {
  private readonly start: number;
  private readonly unit: number;
  private readonly bits: Uint8Array;

  constructor(arrays: readonly TypedArray[]) {
    this.start = arrays.reduce((least, { byteOffset }) => Math.min(least, byteOffset), Infinity);
    this.unit = arrays.reduce((least, array) => Math.min(least, array.BYTES_PER_ELEMENT), 8);
    const end = arrays.reduce((most, array) => Math.max(most, array.byteOffset + array.byteLength), 0);
    this.bits = new Uint8Array(Math.ceil((end - this.start) / this.unit / 8));
  }

  /** Returns the first of a piece's cells that is marked already, or -1. With `marks`, it marks them as it goes. */
  visit(piece: Piece, marks: boolean): number {
    const { bits } = this;
    const { array, indices, start } = piece;
    const first = (array.byteOffset - this.start) / this.unit;
    const units = array.BYTES_PER_ELEMENT / this.unit;
    for (let i = 0, count = cellCount(piece); i < count; i++) {
      const cell = indices === undefined ? start + i : indices[i];
      for (let at = first + cell * units, end = at + units; at < end; at++) {
        const [byte, bit] = [Math.floor(at / 8), 1 << (at % 8)];
        if ((bits[byte] & bit) !== 0) return cell;
        if (marks) bits[byte] |= bit;
      }
    }
    return -1;
  }
}

/** The arrays in groups, such that only arrays of one group share memory. */
function groupsOf(arrays: Iterable<TypedArray>): TypedArray[][] {
  let groups: TypedArray[][] = [];
  for (const array of arrays) {
    const touched = groups.filter((group) => group.some((other) => overlap(array, other)));
    groups = [...groups.filter((group) => !touched.includes(group)), [array, ...touched.flat()]];
  }
  return groups;
}

/** Throws if a cell is received twice, as its value would depend on timing. Returns whether a received cell is sent too. */
export function checkOverlap(where: string, sends: readonly Piece[], receives: readonly Piece[]): boolean {
  let overlaps = false;
  const filled = [...sends, ...receives].filter((piece) => cellCount(piece) > 0);
  for (const group of groupsOf(new Set(filled.map(({ array }) => array)))) {
    const [sent, received] = [sends, receives].map((pieces) => pieces.filter(({ array }) => group.includes(array)));
    const isLoneRun = sent.length === 0 && received.length === 1 && received[0].indices === undefined;
    if (received.length === 0 || isLoneRun) continue;
    const marks = new Marks(group);
    for (const piece of received) {
      const cell = marks.visit(piece, true);
      if (cell >= 0) throw invalid(`${where}: cell ${cell} of \`${piece.name}.out\` is received more than once.`);
    }
    overlaps ||= sent.some((piece) => marks.visit(piece, false) >= 0);
  }
  return overlaps;
}
