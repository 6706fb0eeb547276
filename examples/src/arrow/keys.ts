/** Strings as keys: which rank owns one, and numbering the distinct ones of a column. */
import type { Data, Utf8 } from 'apache-arrow';

const FNV_BASIS = 0x811c9dc5 | 0;
const FNV_PRIME = 0x01000193;

/** For each key, the rank that owns it. Every rank works out the same one. */
export function ownersOf(keys: readonly (string | null)[], size: number): Int32Array {
  return new Int32Array(keys.length).map((_, row) => {
    const key = keys[row] ?? '';
    let hash = FNV_BASIS;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), FNV_PRIME);
    return (hash >>> 8) % size;
  });
}

/** Whether a row is not null. It reads the bitmap, as Arrow's own `getValid` is too slow for every row. */
export const isValid = ({ nullBitmap, offset }: Data, row: number): boolean =>
  !nullBitmap?.length || ((nullBitmap[(offset + row) >> 3] >> ((offset + row) & 7)) & 1) === 1;

/** A hash table on Arrow's own bytes, so that only distinct keys are ever decoded. Null is number 0. */
export class Dictionary {
  readonly keys: (string | null)[] = [null];
  /** Key n's bytes run from `ends[n - 1]` to `ends[n]`. */
  private bytes = new Uint8Array(1024);
  private readonly ends = [0];
  /** Pairs of a hash and a key's number, found by linear probing. At most half are in use. */
  private slots = new Int32Array(2 * 1024);
  private readonly decoder = new TextDecoder('utf-8', { ignoreBOM: true });

  /** The number of each row's key. */
  encode(chunk: Data<Utf8>): Int32Array {
    const { values, valueOffsets, length } = chunk;
    const numbers = new Int32Array(length);
    for (let row = 0; row < length; row++)
      if (isValid(chunk, row)) numbers[row] = this.numberOf(values, valueOffsets[row], valueOffsets[row + 1]);
    return numbers;
  }

  private numberOf(text: Uint8Array, start: number, end: number): number {
    const { bytes, ends, slots } = this;
    let hash = FNV_BASIS;
    for (let i = start; i < end; i++) hash = Math.imul(hash ^ text[i], FNV_PRIME);
    for (let slot = 2 * (hash >>> 4); ; slot += 2) {
      slot &= slots.length - 1;
      const number = slots[slot + 1];
      if (number === 0) return this.add(hash, text.subarray(start, end));
      if (slots[slot] !== hash || ends[number] - ends[number - 1] !== end - start) continue;
      let i = start;
      for (let at = ends[number - 1]; i < end && bytes[at++] === text[i];) i++;
      if (i === end) return number;
    }
  }

  private add(hash: number, key: Uint8Array): number {
    const { bytes, ends, slots } = this;
    const number = this.keys.push(this.decoder.decode(key)) - 1;
    ends.push(ends[number - 1] + key.length);
    if (ends[number] > bytes.length) {
      this.bytes = new Uint8Array(2 * ends[number]);
      this.bytes.set(bytes);
    }
    this.bytes.set(key, ends[number - 1]);
    if (4 * number > slots.length) {
      this.slots = new Int32Array(2 * slots.length);
      for (let slot = 0; slot < slots.length; slot += 2)
        if (slots[slot + 1] > 0) this.insert(slots[slot], slots[slot + 1]);
    }
    this.insert(hash, number);
    return number;
  }

  private insert(hash: number, number: number): void {
    const { slots } = this;
    const mask = slots.length - 1;
    let slot = (2 * (hash >>> 4)) & mask;
    while (slots[slot + 1] > 0) slot = (slot + 2) & mask;
    slots[slot] = hash;
    slots[slot + 1] = number;
  }
}
