// A state with every kind of value. The kept checkpoint in fixtures/v1 is this on three ranks, so it must not change.
import { perRank, sharded } from '@tutti/checkpoint';
import { BF16Bits, F16Bits, F8E4M3Bits, F8E5M2Bits } from '@tutti/core';
import { filled, sequence } from './cells.js';

export const CLASSES = {
  ...{ I8: Int8Array, U8: Uint8Array, I16: Int16Array, U16: Uint16Array, I32: Int32Array, U32: Uint32Array },
  ...{ I64: BigInt64Array, U64: BigUint64Array, F32: Float32Array, F64: Float64Array },
  ...{ F16: F16Bits, BF16: BF16Bits, F8_E4M3: F8E4M3Bits, F8_E5M2: F8E5M2Bits },
};

export function commonFields() {
  const flat = sequence(Float32Array, 12, 1);
  const cycle = { name: 'cycle' };
  cycle.self = cycle;
  return {
    step: 41,
    plain: [null, undefined, true, 'é\ud800"\n', -0, NaN, Infinity, -Infinity, 0.1, 2n ** 70n, -5n],
    dtypes: Object.fromEntries(Object.entries(CLASSES).map(([name, Class], i) => [name, sequence(Class, 3 + i, i)])),
    nested: [[sequence(Int16Array, 3)], { deeper: [new Float64Array(0), Uint8ClampedArray.of(1, 255)] }],
    joined: { first: flat.subarray(0, 4), second: flat.subarray(4, 9), across: new Uint8Array(flat.buffer, 30, 15) },
    buffer: Uint8Array.of(1, 2, 3).buffer,
    view: new DataView(Uint8Array.of(4, 5, 6, 7).buffer, 1, 2),
    map: new Map([
      ['a', Int32Array.of(1)],
      [2n, new Set([1, 'x'])],
      [cycle, new Date(1e12)],
    ]),
    others: [/a.b/giu, Object(3n), Object('s'), Object.assign(new Array(4), { 1: 'one', extra: true })],
    numbers: Array.from({ length: 1030 }, (_, i) => i / 7),
    cycle,
  };
}

export const SHARDS = [5, 0, 6];
export const ownValue = (rank) => ({ seed: 10 + rank, residual: sequence(Float32Array, 2 + rank, rank) });

export async function sampleState(comm) {
  return {
    ...commonFields(),
    moments: sharded(sequence(Float32Array, SHARDS[comm.rank], 2, comm.rank > 0 ? 5 : 0)),
    own: perRank(ownValue(comm.rank)),
    field: filled(await comm.grid('f64', [4, 7], { ghosts: 1, ranks: [1, 0] }), 3),
    table: filled(await comm.array('i32', 10, { layout: 'cyclic' }), 4),
  };
}
