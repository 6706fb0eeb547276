/** Runs one call of `allReduceCompressed`, whose arguments are checked, once it has reached the head of the queue. */
import { BF16Bits, F16Bits, F8E4M3Bits, F8E5M2Bits } from '@tutti/core';
import type { Collectives, Data, DeviceBuffer, FloatDType, Handle, TypedArray } from '@tutti/core';
import { invalid, show } from '../checks.js';
import type { Compressor, Floats, Rounds } from '../compressor.js';
import { Scratch } from '../floats.js';
import { CallStep, type Reduction } from './step.js';
import { Tensor } from './tensor.js';

export const HOST_ARRAYS = {
  f32: Float32Array,
  f64: Float64Array,
  f16: F16Bits,
  bf16: BF16Bits,
  f8e4m3: F8E4M3Bits,
  f8e5m2: F8E5M2Bits,
};

export interface Call {
  readonly compressor: Compressor;
  readonly dtype: FloatDType;
  readonly length: number;
  readonly residual: Floats | undefined;
  readonly reduction: Reduction;
}

export function isDeviceBuffer(value: unknown): value is DeviceBuffer {
  return typeof value === 'object' && value !== null && 'device' in value && 'dtype' in value;
}

/** Throws if a buffer was transferred or resized. Typed arrays would silently ignore access to memory that is gone. */
function checkIntact({ length, residual }: Call, data: TypedArray): void {
  // Node 20's optimised code can give a detached array's old length, but never its elements.
  const isIntact = (array: TypedArray): boolean => array.length === length && (length === 0 || array[0] !== undefined);
  if (!isIntact(data) || !isIntact(residual ?? data))
    throw invalid('one of its buffers was transferred or resized while it was pending.');
}

/** Runs the compressor. Neither the residual nor its state has changed until `finish` and `changeState` are called. */
function* exchange(
  inner: Collectives,
  call: Call,
  data: TypedArray,
): Rounds<Record<'finish' | 'changeState', () => void>> {
  const { compressor, dtype, residual, reduction } = call;
  checkIntact(call, data);
  const scratch = new Scratch();
  const bitsOf = dtype === 'f32' || dtype === 'f64' ? undefined : dtype;
  const step = new CallStep(inner, new Tensor({ data, bitsOf, residual }, scratch), reduction, scratch);
  const rounds = compressor.exchange(step);
  if (typeof rounds?.[Symbol.iterator] !== 'function')
    throw invalid(`\`exchange\` must be a generator function (function*), but returned ${show(rounds)}.`);
  const change = yield* rounds;
  checkIntact(call, data);
  return {
    changeState: () => change?.(),
    finish() {
      step.finish();
      scratch.release();
    },
  };
}

export function* onHost(inner: Collectives, call: Call, data: TypedArray): Rounds {
  const { changeState, finish } = yield* exchange(inner, call, data);
  changeState();
  finish();
}

/**
 * Copies to or from a device. The body of a composed call cannot await a device's promise, but it can yield an allToAll
 * in which each rank sends only to itself.
 */
function copyLocally(inner: Collectives, from: Data, to: Data): Handle<unknown> {
  const counts = Array.from({ length: inner.size }, (_, rank) => (rank === inner.rank ? from.length : 0));
  return inner.allToAll(from, { out: to, sendCounts: counts, recvCounts: counts });
}

/** Compresses a copy in host memory. Writing it back can still fail, so the residual is a copy too until then. */
export function* onDevice(inner: Collectives, call: Call, data: DeviceBuffer): Rounds {
  const staged = new HOST_ARRAYS[call.dtype](call.length);
  yield copyLocally(inner, data, staged);
  checkIntact(call, staged);
  const residual = call.residual?.slice();
  const { changeState, finish } = yield* exchange(inner, { ...call, residual }, staged);
  finish();
  yield copyLocally(inner, staged, data);
  checkIntact(call, staged);
  changeState();
  call.residual?.set(residual!);
}
