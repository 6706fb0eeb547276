// Data that differs by cell, and plain loops that put it into grids and distributed arrays and check it there.
const isBig = (array) => array instanceof BigInt64Array || array instanceof BigUint64Array;

/** It fits every dtype but the narrowest, where it wraps. */
const valueOf = (array, index, seed) => {
  const value = (Math.imul(index + 1, 0x9e3779b1) + Math.imul(seed, 0x85ebca6b)) >>> 9;
  return isBig(array) ? BigInt(value) * 0x1_0000_0001n : value;
};

/** Cells `start` on of the array for `seed`. */
export function sequence(Class, length, seed = 0, start = 0) {
  const array = new Class(length);
  for (let i = 0; i < length; i++) array[i] = valueOf(array, start + i, seed);
  return array;
}

/** Calls `visit` with the place in `local` of each cell that this rank owns, and its index in the whole. */
function eachCell(spread, visit) {
  if (spread.wholeShape === undefined) {
    const { length } = spread.local;
    const step = length > 1 ? spread.indexOf(1) - spread.indexOf(0) : 0;
    for (let i = 0, index = length && spread.indexOf(0); i < length; i++, index += step) visit(i, index);
    return;
  }
  const { shape, start, strides, wholeShape } = spread;
  const walk = (axis, at, index) => {
    if (axis === shape.length) return visit(at, index);
    for (let i = 0; i < shape[axis]; i++)
      walk(axis + 1, at + i * strides[axis], index * wholeShape[axis] + start[axis] + i);
  };
  walk(0, spread.offset, 0);
}

/** What `local` should hold, with 7 in every ghost cell. */
export function expectedIn(spread, seed = 0) {
  const expected = new spread.local.constructor(spread.local.length).fill(isBig(spread.local) ? 7n : 7);
  eachCell(spread, (at, index) => (expected[at] = valueOf(expected, index, seed)));
  return expected;
}

export function filled(spread, seed = 0) {
  spread.local.set(expectedIn(spread, seed));
  return spread;
}

export function blank(spread) {
  spread.local.fill(isBig(spread.local) ? 7n : 7);
  return spread;
}

export const bytesOf = ({ buffer, byteOffset, byteLength }) => Buffer.from(buffer, byteOffset, byteLength);
export const sameBytes = (a, b) => bytesOf(a).equals(bytesOf(b));
