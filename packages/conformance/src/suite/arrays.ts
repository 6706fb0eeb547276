/** Arrays across ranks. */
import { customOp, type Communicator, type DistributedArray, type DType } from '@tutti/core';
import { DTYPES, INTEGERS, opsOf, reduce, store, valueOf } from '../reference/arithmetic.js';
import { atomicOpsOf, CELL_TYPES, operandAt, updated, type CellType } from '../reference/atomics.js';
import { hash, valueAt } from '../reference/data.js';
import type { Value } from '../reference/values.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, ranksOf, repeated, sharesHeap, type Scenarios } from './scenario.js';
import { sleep } from './timing.js';

const LAYOUTS = ['block', 'cyclic'] as const;
type Layout = (typeof LAYOUTS)[number];

const ownerOf = (layout: Layout, length: number, size: number, index: number): number =>
  layout === 'cyclic' ? index % size : Math.floor(index / Math.ceil(length / size));

/** A plain array of the array's dtype. */
function like<D extends DType>(array: DistributedArray<D>, values: readonly Value[]): never {
  return (array.local.constructor as Int32ArrayConstructor).from(values as number[]) as never;
}

/** Gives each element its value through `local`. */
async function fill<D extends DType>(
  comm: Communicator,
  array: DistributedArray<D>,
  at: (index: number) => Value,
): Promise<void> {
  const { local } = array;
  for (let i = 0; i < local.length; i++) local[i] = at(array.indexOf(i));
  await comm.barrier();
}

/** Checks batches of each op, on cells that only this rank changes, against a loop over a copy of those cells. */
async function checkEveryOp(
  comm: Communicator,
  dtype: CellType,
  layout: Layout,
  cells: number,
  picks: number[],
): Promise<void> {
  const array = await comm.array(dtype, cells * comm.size, { layout });
  // This rank's cells are spread over all ranks, in either layout.
  const indexOf = (pick: number): number => pick * comm.size + ((comm.rank + pick) % comm.size);
  const indices = Int32Array.from(picks, indexOf);
  const touched = [...new Set(picks)];
  const distinct = Uint32Array.from(touched, indexOf);
  for (const [salt, op] of atomicOpsOf(dtype).entries()) {
    const held = new Map(touched.map((pick) => [pick, operandAt(dtype, op === 'and' ? 'xor' : op, 50, pick)]));
    const values = picks.map((_, i) => operandAt(dtype, op, salt, i));
    const apply = (operandOf: (i: number) => Value): Value[] =>
      picks.map((pick, i) => {
        const before = held.get(pick)!;
        held.set(pick, updated(dtype, op, before, operandOf(i)));
        return before;
      });
    const one = op === 'prod' && dtype[0] === 'f' ? -1 : values[1];
    const operands = like(array, values);
    await array.put(distinct, like(array, [...held.values()]));
    equal([dtype, op, await array.fetch(op, indices, operands)], [dtype, op, apply((i) => values[i])]);
    await array.update(op, indices, salt % 2 === 0 ? operands : one);
    apply((i) => (salt % 2 === 0 ? values[i] : one));
    equal([dtype, op, await array.get(distinct)], [dtype, op, [...held.values()]]);
  }
  await array.close();
}

/**
 * Makes a rank's indices, which are skewed at first and then uniform, and its values. For each index, it adds 3 minus
 * the value to `wanted`.
 */
function makeBatch(rank: number, indices: Uint32Array, values: Uint32Array, wanted: Uint32Array): void {
  for (let i = 0, bits = rank; i < indices.length; i++) {
    bits = (Math.imul(bits, 1_664_525) + 1_013_904_223) | 0;
    indices[i] = (bits >>> 4) % (i < 100_000 && i % 4 > 0 ? 50 : wanted.length);
    values[i] = bits;
    wanted[indices[i]] += 3 - bits;
  }
}

/** `equal` is too slow for millions of elements. */
function isSame(a: Uint32Array, b: Uint32Array): boolean {
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return a.length === b.length;
}

export const arrays: Scenarios = {
  async 'an array is laid out in blocks or in a cycle, and starts zeroed'(comm) {
    for (const layout of LAYOUTS) {
      for (const length of [0, 1, comm.size + 1, 8 * comm.size, 101]) {
        const array = await comm.array('f64', length, layout === 'block' && length > 1 ? undefined : { layout });
        const owners = range(length).map((index) => ownerOf(layout, length, comm.size, index));
        const own = range(length).filter((index) => owners[index] === comm.rank);
        equal([array.length, array.local], [length, repeated(own.length, 0)]);
        equal(
          range(length).map((index) => array.ownerOf(index)),
          owners,
        );
        equal(
          range(own.length).map((i) => array.indexOf(i)),
          own,
        );
        await fill(comm, array, (index) => index + 0.5);
        const all = range(length).map((index) => index + 0.5);
        equal([await array.get(Uint8Array.from(range(length))), await array.read(0, length)], [all, all]);
        await array.close();
      }
    }
  },

  async 'an array of any dtype is read and written by indices of any class, and by ranges'(comm) {
    const classes = [Int8Array, Uint8Array, Int16Array, Uint16Array, Int32Array, Uint32Array, Float64Array];
    for (const [n, dtype] of DTYPES.entries()) {
      const array = await comm.array(dtype, 127, { layout: LAYOUTS[n % 2] });
      const at = (salt: number) => (index: number) => valueAt(dtype, 'mixed', salt, 0, index);
      const listed = (picks: number[], k: number): never =>
        illTyped(k < 7 ? classes[k].from(picks) : [BigInt64Array, BigUint64Array][k - 7].from(picks.map(BigInt)));
      const picks = range(300).map((i) => hash(i, comm.rank) % 127);
      await fill(comm, array, at(1));
      const got = await array.get(listed(picks, n % 9));
      ok(got.constructor === array.local.constructor, `get gives the class of ${dtype}`);
      equal([got, await array.read(3, 120)], [picks.map(at(1)), range(120).slice(3).map(at(1))]);
      await comm.barrier();
      // Each index comes three times, and the last value stays.
      const own = range(127).filter((index) => hash(index) % comm.size === comm.rank);
      const values = [...own.map(at(2)), ...own.map(at(3)), ...own.map(at(4))];
      await array.put(listed([...own, ...own, ...own], (n + 4) % 9), like(array, values));
      await comm.barrier();
      if (comm.rank === n % comm.size) await array.write(20, like(array, range(70).map(at(5))));
      await comm.barrier();
      const wanted = range(127).map((index) => (index >= 20 && index < 90 ? at(5)(index - 20) : at(4)(index)));
      equal(
        array.local,
        wanted.filter((_, index) => array.ownerOf(index) === comm.rank),
      );
      await array.close();
    }
  },

  async 'short batches of every op and dtype give what a loop does'(comm) {
    const picks = range(23).map((i) => hash(i, comm.rank) % 17);
    for (const [n, dtype] of CELL_TYPES.entries()) await checkEveryOp(comm, dtype, LAYOUTS[n % 2], 17, picks);
  },

  async 'batches that are longer than their array give what a loop does'(comm) {
    const picks = range(Math.max(260, 22 * comm.size)).map((i) => hash(i, comm.rank) % 9);
    for (const [n, dtype] of CELL_TYPES.entries()) await checkEveryOp(comm, dtype, LAYOUTS[(n + 1) % 2], 11, picks);
  },

  async 'skewed batches give what a loop does'(comm) {
    const picks = range(260).map((i) => 7 * (hash(i, comm.rank) % (i % 4 === 0 ? 400 : 5)));
    for (const [n, dtype] of CELL_TYPES.entries()) await checkEveryOp(comm, dtype, LAYOUTS[(n >> 1) % 2], 3000, picks);
  },

  async 'long batches from all ranks at once each count, from plain and allocated arrays'(comm) {
    const count = 280_007;
    for (const [n, length] of [40_009, 700_001, 2_100_003].entries()) {
      const array = await comm.array('u32', length, { layout: LAYOUTS[n % 2] });
      const make = (): Uint32Array => (n === 1 ? comm.alloc('u32', count) : new Uint32Array(count));
      const indices = make();
      const values = make();
      const out = make();
      const wanted = new Uint32Array(length);
      // This rank's own batch is made last, and so stays.
      for (const step of ranksOf(comm)) makeBatch((comm.rank + step + 1) % comm.size, indices, values, wanted);
      await Promise.all([array.update('add', indices, 3), array.update('sub', indices, values)]);
      await comm.barrier();
      ok((await array.get(indices, { out })) === out, 'get gives its `out`');
      for (let i = 0; i < count; i++) values[i] = wanted[indices[i]];
      ok(isSame(out, values), `get on ${length} elements sees every update`);
      ok(isSame(await array.get(indices, { out: indices }), values), 'get may overwrite its indices');
      ok(isSame(await array.read(5, length), wanted.subarray(5)), `read on ${length} elements sees every update`);
      await array.close();
      if (n === 1) for (const allocated of [indices, values, out]) comm.free(allocated);
    }
  },

  async 'contended fetches on an array hand out each value once'(comm) {
    const cases = [
      ['u32', 3, 40_000],
      ['i64', 50_000, 2000],
      ['f32', 3, 2000],
      ['f64', 50_000, 30],
    ] as const;
    for (const [dtype, length, count] of cases) {
      const array = await comm.array(dtype, length);
      const indices = new Int32Array(count).map((_, i) => (i % 2) * (length - 1));
      const handle = array.fetch('add', indices, 1);
      const taken = Float64Array.from<Value>(comm.capabilities.blocking ? handle.waitSync() : await handle, Number);
      ok(
        taken.every((value, i) => i < 2 || value > taken[i - 2]),
        'repeats take their turns in order',
      );
      const all = (await comm.allGather(taken)).sort();
      ok(
        all.every((value, i) => value === i >> 1),
        `no ${dtype} was given twice`,
      );
      await array.close();
    }
  },

  async 'an array reduces by every op and dtype'(comm) {
    for (const [n, dtype] of DTYPES.entries()) {
      const length = [2, 61, 37][n % 3];
      const array = await comm.array(dtype, length, { layout: LAYOUTS[n % 2] });
      // No order rounds the sum or the product of these floats.
      const at = (index: number): Value =>
        INTEGERS.includes(dtype)
          ? store(dtype, BigInt(valueAt(dtype, 'mixed', 1, 0, index)) | 1n)
          : store(dtype, [1, -1, 2, 0.5, 1][hash(index) % 5]);
      await fill(comm, array, at);
      const ops = opsOf(dtype);
      const wanted = ops.map((op) => valueOf(dtype, reduce(dtype, op, range(length).map(at))));
      equal([dtype, await Promise.all(ops.map((op) => array.reduce(op)))], [dtype, wanted]);
      await array.close();
    }
  },

  async 'reducing an array waits for what was started, and takes the ops that users make'(comm) {
    const length = 9001 * comm.size;
    const array = await comm.array('i32', length);
    const empty = await comm.array('f32', 0);
    const narrow = await comm.array('bf16', 1024);
    void array.update('add', Int32Array.from(range(length)), comm.rank + 1);
    const each = (comm.size * (comm.size + 1)) / 2;
    equal(await array.reduce(), length * each);
    equal(await array.reduce(comm.preMulSum(comm.rank + 1, 'i32')), 9001 * each * each);
    // An element is the map x -> ax + b on 16 bits. Composing them is associative, and does not commute.
    const after = (f: number, g: number): number =>
      (Math.imul(f >>> 16, g >>> 16) << 16) | ((Math.imul(f & 0xffff, g >>> 16) + g) & 0xffff);
    const compose = customOp<Int32Array>(
      (left, right) =>
        left.forEach((f, i) => {
          left[i] = after(f, right[i]);
        }),
      {
        name: 'compose',
      },
    );
    const at = (index: number): number => hash(index) | 0x10000;
    await fill(comm, array, at);
    equal(await array.reduce(compose), range(length).map(at).reduce(after));
    equal(await Promise.all([empty.reduce(), empty.reduce('min'), empty.reduce('avg')]), [0, Infinity, NaN]);
    throws(() => empty.reduce(compose), 'ERR_INVALID_ARGUMENT', 'identity');
    // A running total in bf16 would stop at 256.
    await fill(comm, narrow, () => store('bf16', 1));
    equal(await narrow.reduce(), 1024);
    await Promise.all([array.close(), empty.close(), narrow.close()]);
  },

  async 'on a shared heap, an array needs nothing of its owners'(comm) {
    const array = await comm.array('i32', comm.size);
    if (comm.rank === 0 && sharesHeap(comm) && comm.capabilities.blocking) {
      const limit = performance.now() + 30_000;
      while (Atomics.load(array.local, 0) < comm.size - 1) ok(performance.now() < limit, 'the peers got through');
    } else if (comm.rank > 0) {
      await array.update('add', Int32Array.of(0), 1);
    }
    // Elsewhere, an owner in a loop of its own accesses still serves the others.
    while (comm.rank === 0 && (await array.get(Int32Array.of(0)))[0] < comm.size - 1);
    await array.close();
  },

  async 'a bad call on an array throws, and changes nothing'(comm) {
    throws(() => comm.array(illTyped('u33'), 1), 'ERR_INVALID_ARGUMENT', 'dtype');
    throws(() => comm.array('u8', 1.5), 'ERR_INVALID_ARGUMENT', 'length');
    throws(() => comm.array('u8', 1, { layout: illTyped('Block') }), 'ERR_INVALID_ARGUMENT', 'block, cyclic');
    throws(() => comm.array('f64', 2 ** 50), 'ERR_OUT_OF_MEMORY');
    const ints = await comm.array('u32', 300);
    const floats = await comm.array('f32', 1);
    const bytes = await comm.array('u8', 0);
    const two = Uint32Array.of(1, 2);
    const long = new Int32Array(100_000);
    const out = new Uint32Array(100_000).fill(9);
    long[99_998] = 300;
    const refused: [call: () => unknown, words: string][] = [
      [() => ints.update('add', long, 1), '`indices[99998]` is 300, but an index must be an integer from 0 to 299'],
      [() => ints.get(long, { out }), '`indices[99998]`'],
      [() => ints.put(Int8Array.of(0, -1), two), '`indices[1]` is -1'],
      [() => ints.put(Int32Array.of(0, -1), two), '`indices[1]` is -1'],
      [() => ints.put(BigUint64Array.of(0n, 2n ** 32n), two), '`indices[1]` is 4294967296'],
      [() => ints.put(BigInt64Array.of(-1n, 0n), two), '`indices[0]` is -1'],
      ...[0.5, 1e-300, -1, -0.25, NaN, Infinity, 2 ** 32, -(2 ** 53)].map((bad): [() => unknown, string] => [
        () => ints.fetch('add', Float64Array.of(-0, bad), 1),
        `\`indices[1]\` is ${bad}`,
      ]),
      [() => bytes.get(two), 'the array is empty'],
      [() => ints.get(illTyped([1])), 'typed array'],
      [() => ints.get(illTyped(Float32Array.of(1))), 'integers or a Float64Array'],
      [() => ints.get(two, { out }), 'each of the 2 indices'],
      [() => ints.get(out.subarray(0, 2), { out: out.subarray(1, 3) }), 'overlap'],
      [() => ints.get(two, illTyped({ into: two })), 'no option'],
      [() => ints.put(two, illTyped(1)), 'typed array'],
      [() => ints.put(two, illTyped(Int32Array.of(1, 2))), 'must hold u32'],
      [() => ints.update('add', two, Uint32Array.of(1)), 'each of the 2 indices'],
      [() => ints.update('add', two, -1), 'from 0 to 4294967295'],
      [() => ints.update(illTyped('sum'), two, 1), 'op'],
      [() => ints.update('add', two, 1, { timeoutMs: -1 }), 'timeoutMs'],
      [() => floats.update(illTyped('xor'), Uint8Array.of(0), 1), 'op'],
      [() => ints.read(5, 301), '`end`'],
      [() => ints.read(5, 4), '`end`'],
      [() => ints.write(299, two), 'do not fit'],
      [() => ints.ownerOf(300), 'from 0 to 299'],
      [() => ints.indexOf(ints.local.length), 'localIndex'],
      [() => ints.reduce(illTyped('avg')), 'needs floats'],
      [() => ints.reduce(illTyped('add')), 'sum'],
    ];
    for (const [call, words] of refused) throws(call, 'ERR_INVALID_ARGUMENT', words);
    throws(() => bytes.update(illTyped('add'), two, illTyped(1)), 'ERR_UNSUPPORTED', 'u8');
    equal([await ints.reduce('max'), out.every((value) => value === 9), comm.error], [0, true, undefined]);
    equal([await bytes.get(new Int32Array(0)), await ints.read(300, 300)], [[], []]);

    const left = ints.fetch('add', Uint16Array.of(299 - comm.rank), 5);
    const closing = ints.close();
    ok(ints.close() === closing, 'close is idempotent');
    for (const call of [() => ints.get(two), () => ints.write(0, two), () => ints.reduce(), () => ints.local])
      throws(call, 'ERR_CLOSED', 'array');
    await closing;
    equal([left.done, await left], [true, [0]]);
    await comm.close();
    throws(() => floats.read(0, 1), 'ERR_CLOSED', 'communicator');
  },

  async 'arrays that differ in dtype, length or layout are a mismatch'(comm) {
    if (comm.size === 1) return;
    const others = [
      ['i32', 9, 'block'],
      ['u32', 10, 'block'],
      ['u32', 9, 'cyclic'],
    ] as const;
    for (const other of others) {
      const fresh = await comm.dup();
      const [dtype, length, layout] = comm.rank === 1 ? other : (['u32', 9, 'block'] as const);
      const words = ['array(u32 x 9, block)', `array(${other[0]} x ${other[1]}, ${other[2]})`];
      await rejects(fresh.array(dtype, length, { layout }), 'ERR_MISMATCH', ...words);
      await fresh.close();
    }
  },

  async 'a signal ends an access to an array'(comm) {
    const array = await comm.array('i32', comm.size);
    const use = async (): Promise<void> => {
      await comm.barrier();
      if (comm.rank === 0) await array.update('add', Int32Array.of(0), 1, { signal: AbortSignal.abort('enough') });
      await array.close();
    };
    equal((await rejects(use(), 'ERR_ABORTED', 'update(i32 x 1)', 'enough')).ranks, [0]);
    await rejects(comm.barrier(), 'ERR_ABORTED');
  },

  async 'access to an array that a rank has left fails'(comm) {
    if (comm.size === 1) return;
    const array = await comm.array('i32', comm.size);
    if (comm.rank === 1) return comm.barrier().then(() => comm.close());
    const hammer = async (): Promise<never> => {
      // Another rank may find the loss while this one is still in the barrier.
      await comm.barrier();
      for (;;) await array.fetch('add', Int32Array.from(ranksOf(comm)), 1).then(() => sleep(1));
    };
    equal((await rejects(hammer(), 'ERR_PEER_LOST')).ranks, [1]);
    await rejects(array.read(0, 1), 'ERR_PEER_LOST');
    await rejects(array.close(), 'ERR_PEER_LOST');
  },
};
