/**
 * Benchmarks that compare Tutti with itself, or with the machine's limits. Each job runs on every rank, and returns the
 * rows of a table.
 */
import { encode, type Communicator, type DType, type Op, type TypedArray } from '@tutti/core';
import { rounded } from '../running.js';
import { timeOf } from './timing.js';

const MIB = 2 ** 20;
const INTEGERS = ['i8', 'u8', 'i16', 'u16', 'i32', 'u32', 'i64', 'u64'] as const;
const NARROW = ['f16', 'bf16', 'f8e4m3', 'f8e5m2'] as const;

/** Values from 1 to 2, so that no op meets a subnormal. */
function filled(comm: Communicator, dtype: DType, bytes: number): TypedArray {
  const array = comm.alloc(dtype, bytes / comm.alloc(dtype, 0).BYTES_PER_ELEMENT);
  const values = Array.from({ length: 4096 }, (_, i) => 1 + ((i + comm.rank) % 8) / 8);
  const narrow = NARROW.find((name) => name === dtype);
  const pattern = narrow
    ? encode(narrow, values)
    : /^[iu]64/.test(dtype)
      ? values.map((value) => BigInt(8 * value))
      : values;
  for (let at = 0; at < array.length; at += values.length) (array as Float64Array).set(pattern as number[], at);
  return array;
}

/** Times every dtype and op on 16 MiB, out of place, as a multiple of the time of an f32 sum measured just before. */
async function kernels(comm: Communicator): Promise<object[]> {
  const rows: object[] = [];
  const plain = [filled(comm, 'f32', 16 * MIB), filled(comm, 'f32', 16 * MIB)];
  const time = ([data, out]: TypedArray[], op: string): Promise<number> =>
    timeOf(comm, 5, () => comm.allReduce(data as Float32Array, { op: op as Op<'f32'>, out: out as Float32Array }));
  for (const dtype of ['f32', 'f64', ...NARROW, ...INTEGERS] as const) {
    const own = [filled(comm, dtype, 16 * MIB), filled(comm, dtype, 16 * MIB)];
    const row: Record<string, unknown> = { dtype };
    for (const op of ['sum', 'prod', 'min', 'max', /^[iu]/.test(dtype) ? 'xor' : 'avg']) {
      const base = await time(plain, 'sum');
      row[op] = rounded((await time(own, op)) / base);
    }
    rows.push(row);
    for (const array of own) comm.free(array);
  }
  return rows;
}

async function bucketed(comm: Communicator): Promise<object[]> {
  const arrays = Array.from({ length: 1000 }, () => new Float32Array(256));
  const each = await timeOf(comm, 9, async () => {
    for (const array of arrays) await comm.allReduce(array);
  });
  const fused = await timeOf(comm, 41, () => comm.allReduceBucketed(arrays));
  return [
    { work: '1,000 arrays of 1 KiB', eachMs: rounded(each), bucketedMs: rounded(fused), ratio: rounded(each / fused) },
  ];
}

/** An allreduce in place reads and writes each rank's array once, and so does a copy of one on each rank. */
async function bandwidth(comm: Communicator): Promise<object[]> {
  const rows: object[] = [];
  for (const mib of [16, 64]) {
    const from = Buffer.alloc(mib * MIB, 1);
    const to = Buffer.alloc(mib * MIB, 2);
    const data = filled(comm, 'f32', mib * MIB);
    const copy = await timeOf(comm, 15, () => from.copy(to));
    const reduce = await timeOf(comm, 15, () => comm.allReduce(data));
    const rate = (ms: number): number => rounded((2 * comm.size * mib * MIB) / ms / 1e6);
    rows.push({ mib, memcpyGBs: rate(copy), allreduceGBs: rate(reduce) });
    comm.free(data);
  }
  return rows;
}

export const JOBS = { kernels, bucketed, bandwidth };

export default (comm: Communicator, name: keyof typeof JOBS): Promise<object[]> => JOBS[name](comm);
