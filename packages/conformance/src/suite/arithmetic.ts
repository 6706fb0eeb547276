/** Every dtype and op against the plain loop, and the small cases that other libraries have got wrong. */
import { BF16Bits, customOp, decode, encode, type AlgorithmName, type Communicator } from '@tutti/core';
import { DTYPES, NARROW, opsOf } from '../reference/arithmetic.js';
import { exercise, callByName, type ArrayCollective } from './exercise.js';
import { equal, ok, rejects, throws } from './expect.js';
import { foldingEverywhere, ranksOf, repeated, type Scenario, type Scenarios } from './scenario.js';

/** Runs on the first `size` ranks, or on all of a smaller world. */
async function among(comm: Communicator, size: number, run: Scenario): Promise<void> {
  const part = await comm.split({ color: comm.rank < size ? 0 : null });
  if (part === null) return;
  await run(part);
  await part.close();
}

/** Composes x -> ax + b, which neither commutes nor, in floats, associates. */
const affine = customOp(
  (left, right) => {
    for (let i = 0; i < left.length; i += 2)
      [left[i], left[i + 1]] = [left[i] * right[i], left[i + 1] * right[i] + right[i + 1]];
  },
  { name: 'affine', width: 2, identity: [1, 0] },
);
/** Ranks may run on different engines, whose `Math.sin` and the like differ in the last bit. Division does not. */
const affineInput = (rank: number, i: number): number => 1 + (((577 * rank + 389 * i) % 1009) - 504) / 1511;

function affineOf(end: number, index: number): number {
  const at = index - (index % 2);
  let [a, b] = end === 0 ? [1, 0] : [affineInput(0, at), affineInput(0, at + 1)];
  for (let rank = 1; rank < end; rank++)
    [a, b] = [a * affineInput(rank, at), b * affineInput(rank, at) + affineInput(rank, at + 1)];
  return index % 2 ? b : a;
}

export const arithmetic: Scenarios = {
  async 'every dtype with every op, special values included'(comm) {
    for (const [salt, dtype] of DTYPES.entries()) {
      for (const op of [...opsOf(dtype), 'preMulSum'] as const) {
        const spec = { dtype, op, salt, flavour: 'wild' } as const;
        await exercise(comm, { ...spec, collective: 'allReduce', count: 37 });
        await exercise(comm, {
          ...spec,
          collective: 'allReduce',
          count: 20_011,
          buffers: salt % 2 ? 'alloc' : 'mixed',
          place: 'in',
        });
        await exercise(comm, { ...spec, collective: 'reduceScatter', count: 21, algorithm: 'direct' });
        if (op === 'avg') continue;
        await exercise(comm, { ...spec, collective: 'scan', count: 131, algorithm: 'sliced' });
        await exercise(comm, { ...spec, collective: 'exclusiveScan', count: 4099, buffers: 'alloc', place: 'in' });
      }
    }
  },

  async 'NaN wins a min from any rank, in a vector lane and in the tail'(comm) {
    for (const holder of ranksOf(comm)) {
      const data = new Float32Array(19).fill(comm.rank + 1);
      if (comm.rank === holder) {
        data[1] = NaN;
        data[18] = NaN;
      }
      equal(
        await comm.allReduce(data, { op: 'min' }),
        Array.from(data, (_, i) => (i === 1 || i === 18 ? NaN : 1)),
      );
    }
  },

  // Past 256, bf16 has only even numbers, so a sum that was rounded after each rank would stay at 256.
  'a bf16 sum rounds once': (comm) =>
    among(comm, 5, async (few) => {
      const sum = await few.allReduce(encode('bf16', [few.rank === 0 ? 256 : 1]));
      equal(decode('bf16', sum), [[256, 256, 258, 260, 260][few.size - 1]]);
    }),

  'bf16 preMulSum, with a host scalar and a device scalar': (comm) =>
    among(comm, 2, async (few) => {
      for (const scalar of [0.5, await few.device.upload(encode('bf16', [0.5]))]) {
        const op = few.preMulSum(scalar, 'bf16');
        equal(decode('bf16', await few.allReduce(encode('bf16', [few.rank + 1]), { op })), [few.size - 0.5]);
      }
    }),

  'a slice of an allocated bf16 array is still bf16': (comm) =>
    among(comm, 2, async (few) => {
      const copy = few
        .alloc('bf16', 3)
        .fill(encode('bf16', [1])[0])
        .slice();
      ok(copy instanceof BF16Bits && copy.subarray(1) instanceof BF16Bits, 'the class is kept');
      equal(decode('bf16', await few.allReduce(copy)), repeated(3, few.size));
    }),

  'avg divides by the ranks, not by the elements': (comm) =>
    among(comm, 2, async (few) =>
      equal(await few.allReduce(new Float32Array(5).fill(2 + 2 * few.rank), { op: 'avg' }), repeated(5, few.size + 1)),
    ),

  'a min scan': (comm) =>
    among(comm, 3, async (few) => {
      const own = [5, 3, 4][few.rank];
      equal(await few.scan(own, { op: 'min' }), [5, 3, 3][few.rank]);
      equal(await few.exclusiveScan(own, { op: 'min' }), [Infinity, 5, 3][few.rank]);
    }),

  async 'single numbers and bigints'(comm) {
    equal(await comm.allReduce(0.5), comm.size / 2);
    equal(await comm.allReduce(2n ** 55n + 1n), (2n ** 55n + 1n) * BigInt(comm.size));
    equal(await comm.exclusiveScan(3n), 3n * BigInt(comm.rank));
  },

  async 'other classes of array: Buffer, clamped, Float16Array, and bits with a dtype'(comm) {
    const bytes = globalThis.Buffer?.from([9, 1, 200]).subarray(1) ?? Uint8Array.of(1, 200);
    equal([...(await comm.allReduce(bytes))], [comm.size, (200 * comm.size) % 256]);
    equal(await comm.allReduce(Uint8ClampedArray.of(200)), [(200 * comm.size) % 256]);
    for (const dtype of NARROW) {
      const own = encode(dtype, [comm.rank === 0 ? 1.5 : -2]);
      const bits = own.BYTES_PER_ELEMENT === 1 ? Uint8Array.from(own) : Uint16Array.from(own);
      equal(decode(dtype, await comm.allReduce(bits, { dtype, op: 'max' })), [1.5]);
    }
    // The compiler's library lacks the class, so it stands in as another of floats.
    const { Float16Array } = globalThis as { Float16Array?: Float32ArrayConstructor };
    // Ranks may run on different engines, of which only some have it.
    if ((await comm.allReduce(Number(Float16Array === undefined))) > 0 || Float16Array === undefined) return;
    equal(await comm.allReduce(Float16Array.of(0.25)), [comm.size / 4]);
    equal(
      await comm.allGather(Float16Array.of(comm.rank + 0.5)),
      ranksOf(comm).map((rank) => rank + 0.5),
    );
  },

  async 'a custom op folds whole records in rank order'(comm) {
    const { rank, size } = comm;
    const cases: [ArrayCollective, end: number, (AlgorithmName | undefined)[]][] = [
      ['allReduce', size, [undefined, 'direct', 'rs-ag', 'bruck']],
      ['reduce', size, [undefined, 'sliced', 'chain']],
      ['scan', rank + 1, [undefined, 'sliced', 'chain']],
      ['exclusiveScan', rank, [undefined, 'sliced', 'chain']],
    ];
    for (const [collective, end, algorithms] of cases) {
      for (const algorithm of algorithms) {
        for (const length of algorithm === undefined ? [2, 140_002] : [14]) {
          const data = Float64Array.from({ length }, (_, i) => affineInput(rank, i));
          const out = await callByName(comm, collective, data, {
            op: affine,
            algorithm,
            ...(collective === 'reduce' && { root: 0 }),
          });
          ok(
            out?.every((value, i) => i % 97 > 13 || value === affineOf(end, i)) ?? rank !== 0,
            `${collective} by ${algorithm}`,
          );
        }
      }
    }
    const block = await comm.reduceScatter(
      Float64Array.from({ length: 4 * size }, (_, i) => affineInput(rank, i)),
      { op: affine },
    );
    equal(
      block,
      [0, 1, 2, 3].map((i) => affineOf(size, 4 * rank + i)),
    );
  },

  async 'a custom op that throws on one rank rejects on all'(comm) {
    const thrower = Math.min(1, comm.size - 1);
    const cause = new RangeError('no good');
    const op = customOp(
      () => {
        if (comm.rank === thrower) throw cause;
      },
      { name: 'fussy' },
    );
    if (comm.size === 1) return equal(await comm.allReduce(7, { op }), 7);
    const error = await rejects(
      comm.allReduce(new Float64Array(4), { op, ...foldingEverywhere(comm) }),
      'ERR_ABORTED',
      'fussy',
      'no good',
    );
    equal(error.ranks, [thrower]);
    ok((error.cause === cause) === (comm.rank === thrower), 'the rank that threw has the cause');
  },

  async 'a device scalar is kept alive, and read when the collective runs'(comm) {
    const scalar = await comm.device.upload(Float32Array.of(100));
    const op = comm.preMulSum(scalar, 'f32');
    await comm.device.write(scalar, Float32Array.of(comm.rank));
    scalar.dispose();
    await comm.device.upload(Float32Array.of(-1));
    const handle = comm.allReduce(Float32Array.of(2), { op });
    const disposal = op.dispose();
    throws(() => comm.allReduce(Float32Array.of(2), { op }), 'ERR_INVALID_ARGUMENT', 'disposed');
    await Promise.all([disposal, op.dispose()]);
    ok(handle.done, 'dispose waited for the pending use');
    equal(await handle, [comm.size * (comm.size - 1)]);
  },

  async 'device buffers go through collectives beside arrays'(comm) {
    const { device, rank, size } = comm;
    const own = Int32Array.from({ length: 3000 }, (_, i) => i * (rank + 1));
    const buffer = await device.upload(own);
    const summed = await comm.allReduce(rank % 2 ? own : buffer);
    ok(summed === (rank % 2 ? own : buffer), 'the buffer is returned');
    equal((rank % 2 ? own : await device.read(buffer)).at(-1), (2999 * size * (size + 1)) / 2);
    const all = device.alloc('i32', size + 1);
    await comm.allGather(Int32Array.of(rank + 5), { out: all.subarray(1) });
    equal(await device.read(all), [0, ...ranksOf(comm).map((other) => other + 5)]);
  },
};
