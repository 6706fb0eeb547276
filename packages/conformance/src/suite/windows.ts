/** One-sided access. */
import { store } from '../reference/arithmetic.js';
import { atomicOpsOf, CELL_TYPES, operandAt, updated, type CellType } from '../reference/atomics.js';
import { hash } from '../reference/data.js';
import type { Value } from '../reference/values.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, repeated, ring, type Scenarios } from './scenario.js';
import { compute, sleep } from './timing.js';

const OPERANDS: [CellType, Value[]][] = [
  ['i32', [2 ** 31 - 1, -7, -(2 ** 31), 65_537]],
  ['u32', [2 ** 32 - 1, 7, 2 ** 31, 65_537]],
  ['i64', [2n ** 63n - 1n, -7n, -(2n ** 63n), 2n ** 53n + 1n]],
  ['u64', [2n ** 64n - 1n, 7n, 2n ** 63n, 2n ** 53n + 1n]],
  ['f32', [0.1, -0, 16_777_217, NaN]],
  ['f64', [0.1, -0, 2 ** 53, NaN]],
];

export const windows: Scenarios = {
  async 'a window takes puts and gets of any length, with parts of unequal and zero length'(comm) {
    const lengthOf = (rank: number): number => (rank === 1 ? 0 : 700_001 - rank);
    const win = await comm.window('i32', lengthOf(comm.rank));
    const target = win.at(ring(comm).to);
    ok(win.local.length === lengthOf(comm.rank) && !win.local.some(Boolean), 'it starts zeroed');
    equal(target.length, lengthOf(ring(comm).to));
    await comm.barrier();
    const data = new Int32Array(target.length).map((_, i) => 16 * i + comm.rank);
    const cuts = [0, 0, 1, 5000, target.length].map((cut) => Math.min(cut, target.length));
    await Promise.all(cuts.slice(1).map((end, i) => target.put(data.subarray(cuts[i], end), cuts[i])));
    await comm.barrier();
    ok(
      win.local.every((value, i) => value === 16 * i + ring(comm).from),
      'every put has landed',
    );
    const out = new Int32Array(Math.max(0, target.length - 3));
    ok((await target.get(out, target.length - out.length)) === out, 'get gives its buffer');
    ok(
      out.every((value, i) => value === data[i + 3]),
      'get reads what was put',
    );
    await win.close();
  },

  async 'window atomics of every op and dtype are exact'(comm) {
    for (const [dtype, operands] of OPERANDS) {
      const win = await comm.window(dtype, 9);
      const target = win.at(ring(comm).to);
      const chains = atomicOpsOf(dtype).map(async (op, index) => {
        let cell = store(dtype, operands[comm.rank % 3]);
        await target.atomic('swap', index, cell);
        for (const operand of operands) {
          equal([dtype, op, await target.fetch(op, index, operand)], [dtype, op, cell]);
          cell = updated(dtype, op, cell, operand);
        }
        equal([dtype, op, await target.load(index)], [dtype, op, cell]);
      });
      await Promise.all(chains);
      await win.close();
    }
  },

  async 'contended fetch-adds hand out each value once, to the owner too'(comm) {
    for (const dtype of ['u64', 'f64'] as const) {
      const win = await comm.window(dtype, comm.rank === 0 ? 1 : 0);
      const taken = await Promise.all(range(40).map(() => win.at(0).fetch('add', 0, 1)));
      for (let i = 0; i < 20; i++) {
        const handle = win.at(0).fetch('add', 0, 1);
        taken.push(comm.capabilities.blocking ? handle.waitSync() : await handle);
      }
      const all = await comm.allGather(Float64Array.from(taken, Number));
      equal(all.sort(), range(60 * comm.size));
      await win.close();
    }
  },

  async 'one rank wins a compare-exchange, which compares bits, and the losers see its value'(comm) {
    const win = await comm.window('f64', 2);
    equal(await win.at(0).compareExchange(1, -0, 5), { ok: false, previous: 0 });
    const { ok: won, previous: seen } = await win.at(0).compareExchange(0, 0, comm.rank + 0.5);
    const winners = (await comm.allGatherObject(won)).flatMap((one, rank) => (one ? [rank] : []));
    equal([winners.length, seen], [1, won ? 0 : winners[0] + 0.5]);
    await win.close();
  },

  async 'a lock made of compare-exchange protects a get and a put'(comm) {
    const lock = await comm.window('i32', 1);
    const shared = await comm.window('u16', 300);
    const holder = lock.at(0);
    const pair = new Uint16Array(300);
    for (let round = 0; round < 5; round++) {
      while (!(await holder.compareExchange(0, 0, comm.rank + 1)).ok) await sleep(0);
      await shared.at(comm.size - 1).get(pair, 0);
      await shared.at(comm.size - 1).put(
        pair.map((value, i) => value + (i % 3)),
        0,
      );
      equal(await holder.fetch('swap', 0, 0), comm.rank + 1);
    }
    await comm.barrier();
    equal(
      await shared.at(comm.size - 1).get(pair, 0),
      range(300).map((i) => 5 * comm.size * (i % 3)),
    );
    await Promise.all([lock.close(), shared.close()]);
  },

  async 'win.all reaches every rank, and waits for the slowest'(comm) {
    const win = await comm.window('i32', 2);
    if (comm.rank === 1) compute(60);
    if (comm.rank === 0) {
      await win.all.atomic('sub', 0, 5);
      equal(await Promise.all(range(comm.size).map((rank) => win.at(rank).load(0))), repeated(comm.size, -5));
    }
    win.all.post('max', 1, comm.rank + 1);
    await win.flush();
    await comm.barrier();
    equal(win.local, [-5, comm.size]);
    await win.close();
  },

  async 'win.all.put reaches every rank, from its own part too'(comm) {
    const win = await comm.window('i16', 300 + comm.rank);
    const data = Int16Array.from(range(290), (i) => hash(i));
    if (comm.rank === 0) {
      await win.all.put(data, 1);
      await win.all.put(win.local.subarray(1, 291), 4);
    }
    await comm.barrier();
    equal(win.local, [0, ...data.subarray(0, 3), ...data, ...repeated(6 + comm.rank, 0)]);
    await win.close();
  },

  async 'a window accumulates by every op and dtype'(comm) {
    for (const dtype of CELL_TYPES) {
      const ops = atomicOpsOf(dtype);
      const length = 11;
      const win = await comm.window(dtype, ops.length * length);
      const target = win.at(ring(comm).to);
      const chains = ops.map(async (op, row) => {
        const [first, second] = [comm.rank, 99].map((salt) => range(length).map((i) => operandAt(dtype, op, salt, i)));
        const data = win.local.slice(0, length);
        data.set(illTyped(first));
        await target.put(data, row * length);
        data.set(illTyped(second));
        await target.accumulate(op, data.subarray(1), row * length + 1);
        const wanted = first.map((cell, i) => (i === 0 ? cell : updated(dtype, op, cell, second[i])));
        equal([dtype, op, await target.get(data, row * length)], [dtype, op, wanted]);
      });
      await Promise.all(chains);
      await win.close();
    }
  },

  async 'accumulations and atomics of all ranks on one run of cells each count'(comm) {
    const length = 70_001;
    const win = await comm.window('i32', comm.rank === 0 ? length : 4);
    const sums = await comm.window('f64', 40);
    const dataOf = (rank: number): Int32Array => new Int32Array(length).map((_, i) => (i % 1009) * (rank + 1));
    const quarters = Float64Array.from(range(40), (i) => i / 4);
    await Promise.all([
      win.at(0).accumulate('sub', dataOf(comm.rank), 0),
      ...range(9).flatMap(() => [win.at(0).atomic('add', 5, 2), sums.at(0).accumulate('add', quarters, 0)]),
    ]);
    await comm.barrier();
    if (comm.rank === 0) {
      const factor = (comm.size * (comm.size + 1)) / 2;
      const isRight = (cell: number, i: number): boolean =>
        cell === (i === 5 ? 18 * comm.size : 0) - (i % 1009) * factor;
      ok(win.local.every(isRight), 'no update was lost');
      equal(
        sums.local,
        quarters.map((quarter) => 9 * comm.size * quarter),
      );
    }
    win.local.set([1, 2, 3, 4]);
    await win.at(comm.rank).accumulate('add', win.local.subarray(0, 3), 1);
    equal(win.local.subarray(0, 4), [1, 3, 5, 7]);
    await Promise.all([win.close(), sums.close()]);
  },

  async 'a flood of posts all land by the flush'(comm) {
    const counts = await comm.window('u32', 50);
    const sums = await comm.window('f32', 2);
    const cellOf = (rank: number, i: number): number => hash(i, rank) % (50 * comm.size);
    for (let i = 0; i < 20_000; i++) {
      const cell = cellOf(comm.rank, i);
      counts.at(Math.floor(cell / 50)).post('add', cell % 50, i % 4);
      if (i < 3000) sums.at(0).post('add', 0, 0.25);
      if (i < 30) sums.at(0).post('sub', 1, i);
    }
    await Promise.all([counts.flush(), sums.flush()]);
    await comm.barrier();
    const wanted = new Uint32Array(50 * comm.size);
    for (const rank of range(comm.size)) for (let i = 0; i < 20_000; i++) wanted[cellOf(rank, i)] += i % 4;
    equal(counts.local, wanted.subarray(50 * comm.rank, 50 * comm.rank + 50));
    equal(sums.local, comm.rank === 0 ? [750 * comm.size, -435 * comm.size] : [0, 0]);
    await Promise.all([counts.close(), sums.close()]);
  },

  async 'a target in a loop of its own accesses still serves the others'(comm) {
    const win = await comm.window('i32', 1);
    await win.at(0).atomic('add', 0, 1);
    while (comm.rank === 0 && (await win.at(0).load(0)) < comm.size);
    await win.close();
  },

  async 'passiveTarget says whether access finishes while its target computes'(comm) {
    const win = await comm.window('i32', 2);
    await comm.barrier();
    if (comm.rank === 0 && comm.capabilities.passiveTarget && comm.capabilities.blocking) {
      const limit = performance.now() + 30_000;
      const flags = new Int32Array(win.local.buffer, win.local.byteOffset, 2);
      while (Atomics.load(flags, 0) < comm.size - 1) ok(performance.now() < limit, 'the peers got through');
    } else if (comm.rank > 0) {
      await win.at(0).put(Int32Array.of(7), 1);
      equal(await win.at(0).get(new Int32Array(1), 1), [7]);

      await win.at(0).atomic('add', 0, 1);
    }
    await win.close();
  },

  async 'a bad access throws at its call, and changes nothing'(comm) {
    throws(() => comm.window(illTyped('f33'), 1), 'ERR_INVALID_ARGUMENT', 'dtype');
    throws(() => comm.window('f32', -1), 'ERR_INVALID_ARGUMENT', 'length');
    throws(() => comm.window('f64', 2 ** 50), 'ERR_OUT_OF_MEMORY');
    const ints = await comm.window('u32', 4 + comm.rank);
    const floats = await comm.window('f32', 1);
    const bytes = await comm.window('u8', 1);
    const first = ints.at(0);
    const refused: [call: () => unknown, words: string][] = [
      [() => ints.at(comm.size), 'rank'],
      [() => first.load(4), 'rank 0 has 4 elements'],
      [() => first.load(-1), 'offset'],
      [() => first.fetch('add', 0.5, 1), 'offset'],
      [() => first.put(new Uint32Array(2), 3), 'do not fit'],
      [() => first.get(new Uint32Array(1), illTyped(undefined)), 'offset'],
      [() => first.put(illTyped(new Int32Array(1)), 0), 'must hold u32'],
      [() => first.put(illTyped([1]), 0), 'typed array'],
      [() => first.atomic(illTyped('sum'), 0, 1), 'op'],
      [() => first.atomic('add', 0, -1), 'from 0 to 4294967295'],
      [() => first.post('add', 0, illTyped(1n)), 'value'],
      [() => first.compareExchange(0, 0, 1.5), 'next'],
      [() => first.load(0, illTyped({ timeout: 1 })), 'no option'],
      [() => ints.all.atomic('add', 4, 1), 'rank 0 has 4 elements'],
      [() => ints.all.put(Uint32Array.of(1, 2), 3), 'rank 0 has 4 elements'],
      [() => first.accumulate('add', Uint32Array.of(1, 2), 3), 'do not fit'],
      [() => first.accumulate('add', illTyped(Int32Array.of(1)), 0), 'must hold u32'],
      [() => floats.at(0).accumulate(illTyped('or'), Float32Array.of(1), 0), 'op'],
      [() => ints.all.post('add', 4, 1), 'rank 0 has 4 elements'],
      [() => floats.at(0).atomic(illTyped('xor'), 0, 1), 'op'],
      [() => floats.at(0).atomic('add', 0, illTyped('1')), 'must be a number'],
    ];
    for (const [call, words] of refused) throws(call, 'ERR_INVALID_ARGUMENT', words);
    throws(() => bytes.at(0).load(0), 'ERR_UNSUPPORTED', 'u8');
    throws(() => bytes.at(0).accumulate(illTyped('add'), Uint8Array.of(1), 0), 'ERR_UNSUPPORTED', 'u8');
    await comm.barrier();
    equal([ints.local.some(Boolean), floats.local, comm.error], [false, [0], undefined]);

    const closing = ints.close();
    ok(ints.close() === closing, 'close is idempotent');
    for (const call of [
      () => first.load(0),
      () => ints.at(0),
      () => ints.all.post('add', 0, 1),
      () => ints.flush(),
      () => ints.local,
    ]) {
      throws(call, 'ERR_CLOSED', 'window');
    }
    await closing;
    await comm.close();
    throws(() => floats.flush(), 'ERR_CLOSED', 'communicator');
  },

  async 'closing a window completes what was left running'(comm) {
    const win = await comm.window('i64', 1);
    const proof = new BigInt64Array(1);
    const fetched = win.at(ring(comm).to).fetch('add', 0, 2n ** 60n);
    const read = win.at(ring(comm).to).get(proof, 0);
    await win.close();
    equal([fetched.done, read.done, await fetched], [true, true, 0n]);
  },

  async 'windows of different dtypes are a mismatch'(comm) {
    if (comm.size === 1) return;
    await rejects(comm.window(comm.rank === 1 ? 'f32' : 'i32', 1), 'ERR_MISMATCH', 'window(f32)', 'window(i32)');
  },

  async 'access to a target that has left fails'(comm) {
    if (comm.size === 1) return;
    const win = await comm.window('i32', 1);
    if (comm.rank === 1) return comm.barrier().then(() => comm.close());
    const hammer = async (): Promise<never> => {
      // Another rank may find the loss while this one is still in the barrier.
      await comm.barrier();
      for (;;)
        await win
          .at(1)
          .fetch('add', 0, 1)
          .then(() => sleep(1));
    };
    equal((await rejects(hammer(), 'ERR_PEER_LOST')).ranks, [1]);
    win.at(0).post('add', 0, 1);
    await rejects(win.flush(), 'ERR_PEER_LOST');
    await rejects(win.close(), 'ERR_PEER_LOST');
  },
};
