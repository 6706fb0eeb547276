/** `@tutti/core/device-contract`: checks that a `Device` does what collectives rely on. It needs no test framework. */
import { bytesOf } from '../data/arrays.js';
import { DEVICE_OPS, type Device, type DeviceBuffer, type DeviceOp } from '../data/device.js';
import { DTYPES, isInteger, TYPES, type DType, type NarrowDType, type TypedArray } from '../data/dtypes.js';
import { decode, encode } from '../data/narrow-floats.js';
import { checkOp } from '../data/ops/reduction.js';
import { messageOf } from '../wording.js';

/** The length of the test buffers: a few SIMD vectors, and a tail. */
const LENGTH = 37;

const PLAIN: Record<DeviceOp, (a: number, b: number) => number> = {
  sum: (a, b) => a + b,
  prod: (a, b) => a * b,
  min: Math.min,
  max: Math.max,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

/** Whole numbers whose sums and products every dtype holds exactly. */
const numbers = (salt: number): number[] => Array.from({ length: LENGTH }, (_, i) => 1 + (((i + salt) ** 2 % 11) % 4));

/** The buffers of one check, which are all disposed after it. */
class Fixture {
  readonly buffers: DeviceBuffer[] = [];

  constructor(
    readonly device: Device,
    readonly dtype: DType,
  ) {}

  array(values: readonly number[], dtype = this.dtype): TypedArray {
    const type = TYPES[dtype];
    if (type.kind === 'narrow') return encode(dtype as NarrowDType, values);
    const array = new type.Array(values.length);
    for (const [i, value] of values.entries()) array[i] = isInteger(type) && type.bytes === 8 ? BigInt(value) : value;
    return array;
  }

  alloc(length: number, dtype = this.dtype): DeviceBuffer {
    return this.track(this.device.alloc(dtype, length));
  }

  async upload(array: TypedArray): Promise<DeviceBuffer> {
    return this.track(await this.device.upload(array));
  }

  private track(buffer: DeviceBuffer): DeviceBuffer {
    this.buffers.push(buffer);
    return buffer;
  }

  /**
   * Checks that a buffer holds `values`, as its dtype rounds them. That matters for the product 9, which f8e5m2 lacks.
   */
  async expectValues(buffer: DeviceBuffer, values: readonly number[], offset?: number, length?: number): Promise<void> {
    const actual = await this.device.read(buffer, offset, length);
    const wanted = this.array(values);
    const text = (array: TypedArray): string =>
      (TYPES[this.dtype].kind === 'narrow' ? decode(this.dtype as NarrowDType, array as Uint8Array) : array).join(' ');
    expect(actual instanceof TYPES[this.dtype].Array, `read did not give a ${TYPES[this.dtype].Array.name}`);
    expect(text(actual) === text(wanted), `it holds [${text(actual)}], not [${text(wanted)}]`);
  }
}

function expect(condition: boolean, otherwise: string): void {
  if (!condition) throw new Error(otherwise);
}

/** Checks that a call is refused, whether by throwing or by rejecting. */
async function refuses(what: string, call: () => unknown): Promise<void> {
  try {
    await call();
  } catch {
    return;
  }
  throw new Error(`it took ${what}`);
}

type Check = (fixture: Fixture) => Promise<void>;

const CHECKS: Record<string, Check> = {
  async 'alloc gives zeros, and a buffer knows its dtype, length and device'(fixture) {
    const { device, dtype } = fixture;
    (await fixture.upload(fixture.array(numbers(0)))).dispose();
    for (const length of [LENGTH, 0]) {
      const buffer = fixture.alloc(length);
      const right = buffer.dtype === dtype && buffer.length === length && buffer.device === device;
      expect(right && buffer.byteLength === length * TYPES[dtype].bytes, 'a property is wrong');
      await fixture.expectValues(buffer, new Array<number>(length).fill(0));
    }
  },

  async 'upload and read make copies'(fixture) {
    const array = fixture.array(numbers(1));
    const buffer = await fixture.upload(array);
    bytesOf(array).fill(0);
    bytesOf(await fixture.device.read(buffer)).fill(0);
    await fixture.expectValues(buffer, numbers(1));
  },

  async 'write and read take offsets in elements'(fixture) {
    const buffer = await fixture.upload(fixture.array(numbers(2)));
    const array = fixture.array([8, 6, 5]);
    await fixture.device.write(buffer, array, 7);
    bytesOf(array).fill(0);
    await fixture.device.synchronize();
    await fixture.expectValues(buffer, numbers(2).toSpliced(7, 3, 8, 6, 5));
    await fixture.expectValues(buffer, [6, 5], 8, 2);
    if (fixture.device.readInto === undefined) return;
    const around = fixture.array([1, 1, 1, 1]);
    const middle = around.subarray(1, 3);
    expect((await fixture.device.readInto(buffer, middle, 8)) === middle, 'readInto does not resolve to its array');
    await fixture.expectValues(await fixture.upload(around), [1, 6, 5, 1]);
    await refuses('a read past the end', () => fixture.device.readInto!(buffer, around, LENGTH - 3));
  },

  async 'a subarray is a view of the same memory'(fixture) {
    const buffer = await fixture.upload(fixture.array(numbers(3)));
    const view = buffer.subarray(2, -3).subarray(1);
    if (buffer.storage !== undefined) {
      const shift = view.byteOffset! - (buffer.byteOffset ?? 0);
      expect(
        view.storage === buffer.storage && shift === 3 * TYPES[fixture.dtype].bytes,
        'its `storage` or `byteOffset` is wrong',
      );
    }
    await fixture.device.write(view, fixture.array([8]), 1);
    await fixture.expectValues(view, numbers(3).with(4, 8).slice(3, -3));
    view.dispose();
    await fixture.expectValues(buffer, numbers(3).with(4, 8));
  },

  async 'what is out of bounds or of another dtype is refused, and changes nothing'(fixture) {
    const { device, dtype } = fixture;
    const buffer = await fixture.upload(fixture.array(numbers(4)));
    const other = DTYPES.find((name) => TYPES[name].kind !== 'unsigned' && name !== dtype && device.supports(name));
    await refuses('a write past the end', () => device.write(buffer, fixture.array([8, 8]), LENGTH - 1));
    await refuses('a read past the end', () => device.read(buffer, 1, LENGTH));
    await refuses('a negative offset', () => device.read(buffer, -1, 1));
    await refuses('a reduction past the end', () => device.reduce('sum', buffer, buffer, { offset: 1 }));
    if (other !== undefined) {
      await refuses(`a write of ${other}`, () => device.write(buffer, fixture.array([8], other)));
      await refuses(`a reduction of ${other}`, () => device.reduce('sum', fixture.alloc(1, other), buffer));
    }
    await fixture.expectValues(buffer, numbers(4));
  },

  async 'dispose is idempotent, and ends the views too'(fixture) {
    const buffer = fixture.alloc(LENGTH);
    const view = buffer.subarray(1);
    buffer.dispose();
    buffer.dispose();
    await refuses('a disposed buffer', () => fixture.device.read(buffer));
    await refuses('a view of a disposed buffer', () => fixture.device.read(view));
  },
};

function reduces(op: DeviceOp): Check {
  return async (fixture) => {
    const left = numbers(5);
    const right = numbers(7);
    const destination = await fixture.upload(fixture.array(left));
    const source = await fixture.upload(fixture.array(right));
    await fixture.device.reduce(op, source, destination, { offset: 3, length: LENGTH - 5 });
    const inside = (i: number): boolean => i >= 3 && i < LENGTH - 2;
    await fixture.expectValues(
      destination,
      left.map((value, i) => (inside(i) ? PLAIN[op](value, right[i - 3]) : value)),
    );
    await fixture.expectValues(source, right);
    const whole = await fixture.upload(fixture.array(left));
    await fixture.device.reduce(op, source, whole);
    await fixture.expectValues(
      whole,
      left.map((value, i) => PLAIN[op](value, right[i])),
    );
  };
}

/**
 * Runs every check for each dtype and op that the device says it supports. It rejects with an `AggregateError` that
 * lists all that failed, and otherwise resolves to the names of the checks.
 */
export async function checkDevice(device: Device): Promise<string[]> {
  const passed: string[] = [];
  const errors: Error[] = [];
  for (const dtype of DTYPES.filter((name) => device.supports(name))) {
    const ops = DEVICE_OPS.filter((op) => !checkOp('', op).misfit(TYPES[dtype]) && device.supports(dtype, op));
    const checks = [
      ...Object.entries(CHECKS),
      ...ops.map((op): [string, Check] => [`reduce has '${op}'`, reduces(op)]),
    ];
    for (const [name, check] of checks) {
      const fixture = new Fixture(device, dtype);
      try {
        await check(fixture).finally(() => fixture.buffers.forEach((buffer) => buffer.dispose()));
        passed.push(`${dtype}: ${name}`);
      } catch (cause) {
        errors.push(new Error(`${dtype}: ${name}: ${messageOf(cause)}`, { cause }));
      }
    }
  }
  if (passed.length + errors.length === 0) errors.push(new Error('it supports no dtype'));
  if (errors.length === 0) return passed;
  const lines = errors.map(({ message }) => `\n  ${message}`).join('');
  throw new AggregateError(errors, `The device '${device.name}' breaks its contract.${lines}`);
}
