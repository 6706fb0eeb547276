/**
 * The arithmetic of a window's atomics. A cell is one element that they work on. Its value travels as the bits of an
 * integer, so that floats are compared and swapped exactly.
 */
import { rangeOf, type ElementType, type TypedArray } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';

/** A number for a cell of 32 bits and a bigint for one of 64, signed unless the dtype is unsigned. */
export type Bits = number | bigint;

/**
 * The atomic updates that a target applies. `sub` is the `add` of a negated operand. Their order is part of the
 * protocol.
 */
export const UPDATES = ['add', 'prod', 'min', 'max', 'and', 'or', 'xor', 'swap', 'load', 'compareExchange'] as const;
export type Update = (typeof UPDATES)[number];

/** Also stands for a BigInt64Array: `Atomics` has the same methods for both, so one type serves the compiler. */
type Integers = Int32Array;

const scratch = new ArrayBuffer(8);

export class CellType {
  readonly isFloat: boolean;
  readonly zero: Bits;
  private readonly Integers: new (buffer: ArrayBufferLike, byteOffset: number, length: number) => Integers;
  /** `value`, `bits` and `cell` are views of the same scratch cell, and so convert between a value and its bits. */
  private readonly value: Bits[];
  private readonly bits: Bits[];
  private readonly cell: Uint8Array;
  private readonly range: readonly [Bits, Bits];

  /** `type` must have 4 or 8 bytes. */
  constructor(readonly type: ElementType) {
    const wide = type.bytes === 8;
    this.isFloat = type.kind === 'float';
    this.zero = wide ? 0n : 0;
    this.Integers = (this.isFloat ? (wide ? BigInt64Array : Int32Array) : type.Array) as typeof Int32Array;
    this.value = new type.Array(scratch, 0, 1) as unknown as Bits[];
    this.bits = new this.Integers(scratch, 0, 1) as unknown as Bits[];
    this.cell = new Uint8Array(scratch, 0, type.bytes);
    const [least, most] = rangeOf(type);
    this.range = wide ? [least, most] : [Number(least), Number(most)];
  }

  view(array: TypedArray): Integers {
    return new this.Integers(array.buffer, array.byteOffset, array.byteLength / this.type.bytes);
  }

  /** The bits of a user's operand, or of its negation. */
  check(where: string, name: string, value: unknown, negated: boolean): Bits {
    const { type, range } = this;
    if (this.isFloat) {
      if (typeof value === 'number') return this.bitsOf(negated ? -value : value);
      throw invalid(`${where}: \`${name}\` must be a number, as the cells hold ${type.name}, but is ${show(value)}.`);
    }
    const exact = Number.isSafeInteger(value) || (typeof value === 'bigint' && type.bytes === 8);
    if (!exact || (value as Bits) < range[0] || (value as Bits) > range[1]) {
      const form = type.bytes === 8 ? 'a bigint or an exact number' : 'an integer';
      throw invalid(`${where}: \`${name}\` must be ${form} from ${range[0]} to ${range[1]}, but is ${show(value)}.`);
    }
    const bits = type.bytes === 8 ? BigInt(value as Bits) : (value as number);
    return negated ? this.bitsOf(-bits) : bits;
  }

  private bitsOf(value: Bits): Bits {
    this.value[0] = value;
    return this.bits[0];
  }

  valueOf(bits: Bits): Bits {
    if (!this.isFloat) return bits;
    this.bits[0] = bits;
    return this.value[0];
  }

  write(bits: Bits, into: Uint8Array, at: number): void {
    this.bits[0] = bits;
    into.set(this.cell, at);
  }

  read(from: Uint8Array, at: number): Bits {
    for (let i = 0; i < this.cell.length; i++) this.cell[i] = from[at + i];
    return this.bits[0];
  }

  /** Negates aligned cells in place, and returns them. */
  negate(bytes: Uint8Array): Uint8Array {
    const words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
    const step = this.type.bytes / 4;
    if (this.isFloat) for (let i = step - 1; i < words.length; i += step) words[i] ^= 1 << 31;
    else if (step === 1) for (let i = 0; i < words.length; i++) words[i] = ~words[i] + 1;
    else {
      for (let i = 0; i < words.length; i += 2) {
        words[i + 1] = ~words[i + 1] + (words[i] === 0 ? 1 : 0);
        words[i] = ~words[i] + 1;
      }
    }
    return bytes;
  }

  /** What a cell holds after an update that takes one operand. */
  combine(update: Update, current: Bits, operand: Bits): Bits {
    // The operators mean the same for bigints, and storing the result wraps or rounds it.
    const a = this.valueOf(current) as number;
    const b = this.valueOf(operand) as number;
    switch (update) {
      case 'add':
        return this.bitsOf(a + b);
      case 'prod':
        return this.bitsOf(this.isFloat || typeof a === 'bigint' ? a * b : Math.imul(a, b));
      case 'min':
        return this.isFloat ? this.bitsOf(Math.min(a, b)) : a < b ? a : b;
      case 'max':
        return this.isFloat ? this.bitsOf(Math.max(a, b)) : a > b ? a : b;
      case 'and':
        return this.bitsOf(a & b);
      case 'or':
        return this.bitsOf(a | b);
      case 'xor':
        return this.bitsOf(a ^ b);
      default:
        return operand;
    }
  }

  /** Updates a cell atomically, and returns what it held. */
  apply(cells: Integers, update: Update, index: number, operand: Bits, expected: Bits): Bits {
    const word = operand as number;
    if (update === 'add' && !this.isFloat) return Atomics.add(cells, index, word);
    if (update === 'load') return Atomics.load(cells, index);
    if (update === 'compareExchange') return Atomics.compareExchange(cells, index, expected as number, word);
    if (update === 'swap') return Atomics.exchange(cells, index, word);
    if (update === 'and' || update === 'or' || update === 'xor') return Atomics[update](cells, index, word);
    for (let seen = Atomics.load(cells, index); ;) {
      const found = Atomics.compareExchange(cells, index, seen, this.combine(update, seen, operand) as number);
      if (found === seen) return found;
      seen = found;
    }
  }
}
