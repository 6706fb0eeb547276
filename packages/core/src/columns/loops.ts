/**
 * The loops that touch every row of a `shuffle`: a counting sort by destination, and gathering a column in its order.
 * Each takes four rows a turn, and loads all four before it stores any. That halves its time: V8 checks each array once a
 * turn, and no load waits for a store.
 */

/**
 * A batch is counted in quarters, and the last has the odd rows too. With counters of its own for each quarter, the four
 * rows of a turn never share one.
 */
export const QUARTERS = 4;

/** Counts the rows of each quarter for each rank, at `QUARTERS * rank + quarter`. Returns false at what is no rank. */
export function tally(destinations: Int32Array, counts: Int32Array): boolean {
  const size = counts.length >> 2;
  const quarter = destinations.length >> 2;
  for (let i = 0, j = quarter, k = 2 * quarter, l = 3 * quarter; i < quarter; i++, j++, k++, l++) {
    const a = destinations[i];
    const b = destinations[j];
    const c = destinations[k];
    const d = destinations[l];
    if ((a | b | c | d) < 0 || a >= size || b >= size || c >= size || d >= size) return false;
    const countA = counts[a << 2];
    const countB = counts[(b << 2) | 1];
    const countC = counts[(c << 2) | 2];
    const countD = counts[(d << 2) | 3];
    counts[a << 2] = countA + 1;
    counts[(b << 2) | 1] = countB + 1;
    counts[(c << 2) | 2] = countC + 1;
    counts[(d << 2) | 3] = countD + 1;
  }
  for (let i = 4 * quarter; i < destinations.length; i++) {
    if (destinations[i] < 0 || destinations[i] >= size) return false;
    counts[(destinations[i] << 2) | 3]++;
  }
  return true;
}

/** Writes each row's number to `order`, at the cursor of its rank and quarter, and advances that cursor. */
export function distribute(destinations: Int32Array, cursors: Int32Array, order: Int32Array): void {
  const quarter = destinations.length >> 2;
  for (let i = 0, j = quarter, k = 2 * quarter, l = 3 * quarter; i < quarter; i++, j++, k++, l++) {
    const a = destinations[i] << 2;
    const b = (destinations[j] << 2) | 1;
    const c = (destinations[k] << 2) | 2;
    const d = (destinations[l] << 2) | 3;
    const atA = cursors[a];
    const atB = cursors[b];
    const atC = cursors[c];
    const atD = cursors[d];
    cursors[a] = atA + 1;
    cursors[b] = atB + 1;
    cursors[c] = atC + 1;
    cursors[d] = atD + 1;
    order[atA] = i;
    order[atB] = j;
    order[atC] = k;
    order[atD] = l;
  }
  for (let i = 4 * quarter; i < destinations.length; i++) order[cursors[(destinations[i] << 2) | 3]++] = i;
}

// The same loop for each width, as one that saw four classes of array would be slow for all.
function gather8(target: Uint8Array, source: Uint8Array, picks: Int32Array): void {
  const { length } = picks;
  let i = 0;
  for (; i < length - 3; i += 4) {
    const a = source[picks[i]];
    const b = source[picks[i + 1]];
    const c = source[picks[i + 2]];
    const d = source[picks[i + 3]];
    target[i] = a;
    target[i + 1] = b;
    target[i + 2] = c;
    target[i + 3] = d;
  }
  for (; i < length; i++) target[i] = source[picks[i]];
}

function gather16(target: Uint16Array, source: Uint16Array, picks: Int32Array): void {
  const { length } = picks;
  let i = 0;
  for (; i < length - 3; i += 4) {
    const a = source[picks[i]];
    const b = source[picks[i + 1]];
    const c = source[picks[i + 2]];
    const d = source[picks[i + 3]];
    target[i] = a;
    target[i + 1] = b;
    target[i + 2] = c;
    target[i + 3] = d;
  }
  for (; i < length; i++) target[i] = source[picks[i]];
}

function gather32(target: Int32Array, source: Int32Array, picks: Int32Array): void {
  const { length } = picks;
  let i = 0;
  for (; i < length - 3; i += 4) {
    const a = source[picks[i]];
    const b = source[picks[i + 1]];
    const c = source[picks[i + 2]];
    const d = source[picks[i + 3]];
    target[i] = a;
    target[i + 1] = b;
    target[i + 2] = c;
    target[i + 3] = d;
  }
  for (; i < length; i++) target[i] = source[picks[i]];
}

function gather64(target: BigInt64Array, source: BigInt64Array, picks: Int32Array): void {
  const { length } = picks;
  let i = 0;
  for (; i < length - 3; i += 4) {
    const a = source[picks[i]];
    const b = source[picks[i + 1]];
    const c = source[picks[i + 2]];
    const d = source[picks[i + 3]];
    target[i] = a;
    target[i + 1] = b;
    target[i + 2] = c;
    target[i + 3] = d;
  }
  for (; i < length; i++) target[i] = source[picks[i]];
}

/** Copies the picked elements of `width` bytes. It moves integers, as a number would not keep a NaN's bits. */
export function gather(width: number, target: Uint8Array, source: Uint8Array, picks: Int32Array): void {
  const as = <T>(View: new (buffer: ArrayBufferLike, offset: number, length: number) => T, bytes: Uint8Array): T =>
    new View(bytes.buffer, bytes.byteOffset, bytes.length / width);
  if (width === 8) gather64(as(BigInt64Array, target), as(BigInt64Array, source), picks);
  else if (width === 4) gather32(as(Int32Array, target), as(Int32Array, source), picks);
  else if (width === 2) gather16(as(Uint16Array, target), as(Uint16Array, source), picks);
  else gather8(target, source, picks);
}
