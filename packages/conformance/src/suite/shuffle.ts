/** `shuffle`: columns of every kind, rows in any pattern, and what it refuses. */
import { BF16Bits, type Communicator } from '@tutti/core';
import { hash } from '../reference/data.js';
import { plainDevice } from '../reference/devices.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, ranksOf, ring, type Scenarios } from './scenario.js';

type Route = (from: number, row: number) => number;

/** For each row that comes to this rank, in the promised order: its sender, and its number there. */
function arrivals(comm: Communicator, rowsOf: (rank: number) => number, route: Route): [number[], number[]] {
  const [senders, rows]: number[][] = [[], []];
  for (let from = 0; from < comm.size; from++) {
    for (let row = 0, count = rowsOf(from); row < count; row++) {
      if (route(from, row) !== comm.rank) continue;
      senders.push(from);
      rows.push(row);
    }
  }
  return [senders, rows];
}

/** Neighbours here make a pair of surrogates when they are joined, and a piece may begin with a byte order mark. */
const TEXTS = ['\ufeffmark', '', null, 'plain', '\ud83d', '\ude00', 'é\0ü', '😀', '\udc00\ud800', '漢字', 'null'];

export const shuffle: Scenarios = {
  async 'shuffle moves columns of every width, bit for bit, by sender and then by row'(comm) {
    const rowsOf = (rank: number): number => (rank === 1 ? 0 : 41 + 7 * rank);
    const route: Route = (from, row) => hash(from, row) % comm.size;
    const columnsOf = (senders: number[], rows: number[]): Record<string, Uint8Array> => {
      const bits = (row: number, i: number): number => hash(senders[i], row, 1);
      return illTyped({
        i8: Int8Array.from(rows, bits),
        clamped: Uint8ClampedArray.from(rows, (row, i) => bits(row, i) % 256),
        bf16: new BF16Bits(rows.map(bits)),
        u32: Uint32Array.from([0, ...rows.map(bits)]).subarray(1),
        i64: BigInt64Array.from(rows, (row, i) => -BigInt(bits(row, i)) * 1001n),
        // Signalling NaNs.
        f32: new Float32Array(Uint32Array.from(rows, (row, i) => 0x7f800001 + (bits(row, i) % 999)).buffer),
        f64: new Float64Array(BigUint64Array.from(rows, (row, i) => (0x7ffn << 52n) + BigInt(bits(row, i))).buffer),
      });
    };
    const rows = range(rowsOf(comm.rank));
    const entries = Object.entries(
      columnsOf(
        rows.map(() => comm.rank),
        rows,
      ),
    );
    // The order of the names does not matter, and each rank keeps its own.
    if (comm.rank % 2 === 1) entries.reverse();
    const expected = columnsOf(...arrivals(comm, rowsOf, route));
    const to = rows.map((row) => route(comm.rank, row));
    const bytesOf = (array: Uint8Array): Uint8Array => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    for (const destinations of [
      to,
      Int32Array.from(to),
      Uint32Array.from(to),
      Uint16Array.from(to),
      Float64Array.from(to),
    ]) {
      const got = await comm.shuffle(Object.fromEntries(entries), destinations);
      equal(
        Object.keys(got),
        entries.map(([name]) => name),
      );
      for (const [name, column] of Object.entries(got)) {
        ok(column.constructor === expected[name].constructor, `${name} keeps its class`);
        equal(bytesOf(column), bytesOf(expected[name]));
      }
    }
    equal(await comm.shuffle({ a: new Int8Array(0), ['__proto__']: [] }, []), { a: [], ['__proto__']: [] });
  },

  async 'shuffle leaves strings and nulls unchanged'(comm) {
    for (const texts of [
      TEXTS,
      TEXTS.filter((text) => text?.isWellFormed() ?? true),
      ['\ud83d', '\ude00'],
      [''],
      [null],
    ]) {
      const route: Route = (from, row) => (from + Math.floor(row / 12)) % comm.size;
      const textOf = (from: number, row: number): string | null =>
        texts[(row % 12 === 0 ? 0 : from + row) % texts.length];
      const rows = range(40);
      const [senders, came] = arrivals(comm, () => rows.length, route);
      const text = rows.map((row) => textOf(comm.rank, row));
      const columns = { text, row: Uint8Array.from(rows), tag: rows.map((row) => `${comm.rank}/${row}`) };
      equal(
        await comm.shuffle(
          columns,
          rows.map((row) => route(comm.rank, row)),
        ),
        {
          text: came.map((row, i) => textOf(senders[i], row)),
          row: came,
          tag: came.map((row, i) => `${senders[i]}/${row}`),
        },
      );
    }
  },

  async 'shuffle takes many rounds for long columns, however the rows are spread'(comm) {
    const { rank, size } = comm;
    const rowsOf = (from: number): number => (from === size - 1 ? 600_011 : from === 0 ? 300_007 : from % 2);
    const routes: Route[] = [
      (from, row) => ((Math.imul(row, 0x9e3779b1) >>> 9) + from) % size,
      (from, row) => Math.floor((size * row) / rowsOf(from)),
    ];
    for (const route of routes.slice(size > 8 ? 1 : 0)) {
      const key = comm.alloc('i32', rowsOf(rank));
      const to = new Int32Array(rowsOf(rank));
      const amount = new Float64Array(key.length);
      for (let row = 0; row < key.length; row++) {
        key[row] = row;
        amount[row] = rank + row / 2 ** 20;
        to[row] = route(rank, row);
      }
      const got = await comm.shuffle({ key, amount }, to);
      const [senders, rows] = arrivals(comm, rowsOf, route);
      equal([got.key.length, got.amount.length], [rows.length, rows.length]);
      ok(
        rows.every((row, i) => got.key[i] === row && got.amount[i] === senders[i] + row / 2 ** 20),
        'every row is in its place',
      );
      comm.free(key);
    }
    const textOf = (row: number): string => `${row}${row === 5 ? '\ud800' : 'é'}`.repeat(row === 3 ? 2_200_000 : 9000);
    const text = rank === 0 ? range(80).map(textOf) : [];
    const got = await comm.shuffle(
      { text },
      text.map((_, row) => row % size),
    );
    const rows = range(80).filter((row) => row % size === rank);
    ok(got.text.length === rows.length && rows.every((row, i) => got.text[i] === textOf(row)), 'long strings arrive');
  },

  async 'shuffle keeps its place in the order, holds its arrays, and works in a composed call and in waitSync'(comm) {
    const { to, from } = ring(comm);
    const id = Int32Array.of(comm.rank);
    if (comm.rank > 0) await comm.recvObject({ from: 0 });
    const handles = [comm.allReduce(1), comm.shuffle({ id }, [to], { label: 'first' }), comm.allReduce(2)];
    if (comm.rank === 0 && comm.size > 1) throws(() => comm.allReduce(id), 'ERR_BUFFER_BUSY', 'shuffle(');
    if (comm.rank === 0) for (let other = 1; other < comm.size; other++) await comm.sendObject(0, { to: other });
    equal(await Promise.all(handles), [comm.size, { id: [from] }, 2 * comm.size]);
    const lap = comm.compose({ name: 'lap' }, function* (inner) {
      let columns = { id, name: [`r${comm.rank}`] };
      for (let hop = 0; hop < comm.size; hop++) columns = (yield inner.shuffle(columns, [to])) as typeof columns;
      return columns;
    });
    equal(await lap, { id: [comm.rank], name: [`r${comm.rank}`] });
    const last = comm.shuffle({ id }, [to]);
    equal(comm.capabilities.blocking ? last.waitSync() : await last, { id: [from] });
  },

  async 'bad rows on one rank fail that shuffle on every rank, and the communicator goes on'(comm) {
    const bad = comm.size - 1;
    const good = { key: Int32Array.of(1, 2), name: ['a', null] };
    for (const [columns, destinations, cause] of [
      [{ ...good, key: Int32Array.of(1, 2, 3) }, [0, 0], '`key` has 3 rows and `name` has 2'],
      [good, [0], '`destinations`, which is 1'],
      [
        good,
        Int32Array.of(0, comm.size),
        `\`destinations[1]\` must be an integer from 0 to ${bad}, but is ${comm.size}`,
      ],
      [good, Int8Array.of(-1, 0), 'is -1'],
      [good, Uint32Array.of(0, 2 ** 31), 'is 2147483648'],
      [good, Float64Array.of(0, 0.5), 'is 0.5'],
      [good, Float32Array.of(0, NaN), 'is NaN'],
      [good, [0, 2 ** 32], 'is 4294967296'],
      [good, [0, '0'], "is '0'"],
      [{ ...good, name: ['a', 7] }, [0, 0], '`name[1]` must be a string or null'],
      [{ ...good, name: new Array<string>(2) }, [0, 0], 'is undefined'],
    ] as const) {
      const code = 'ERR_INVALID_ARGUMENT';
      if (comm.rank === bad) throws(() => comm.shuffle(illTyped(columns), illTyped(destinations)), code, cause);
      else equal((await rejects(comm.shuffle(good, [0, bad]), code, cause, `rank ${bad} refused`)).ranks, [bad]);
    }
    throws(() => comm.shuffle(good, [0, -1]), 'ERR_INVALID_ARGUMENT', '`destinations[1]`');
    equal([await comm.shuffle(good, [comm.rank, comm.rank]), comm.error], [good, undefined]);
  },

  async 'shuffle refuses what is no column at once, as if it had not been called'(comm) {
    const key = Int32Array.of(1);
    for (const [columns, destinations, options, cause] of [
      [key, [0], undefined, '`columns`'],
      [new Map([['key', key]]), [0], undefined, 'a Map'],
      [{}, [0], undefined, 'empty'],
      [{ key: 'a' }, [0], undefined, '`key` must be a typed array or an Array of strings'],
      [{ key }, 0, undefined, '`destinations`'],
      [{ key }, BigInt64Array.of(0n), undefined, 'a BigInt64Array'],
      [{ key }, [0], { out: key }, '`out`'],
      [{ key }, [0], { timeoutMs: 0 }, '`timeoutMs`'],
      [{ key }, [0], { algorithm: 'ring' }, 'ring'],
    ] as const) {
      const call = (): unknown => comm.shuffle(illTyped(columns), illTyped(destinations), illTyped(options));
      if (comm.rank === 0) throws(call, 'ERR_INVALID_ARGUMENT', cause);
    }
    const onDevice = await plainDevice().upload(key);
    throws(() => comm.shuffle(illTyped({ onDevice }), [0]), 'ERR_UNSUPPORTED', '`onDevice`');
    equal(await comm.shuffle({ key }, [ring(comm).to], { algorithm: 'direct' }), { key });
  },

  async 'different columns, a timeout and a signal fail the communicator of a shuffle'(comm) {
    if (comm.size === 1) return;
    const isOdd = comm.rank === comm.size - 1;
    const many = Object.fromEntries(range(30).map((i) => [`column${i}`, new Int8Array(0)]));
    for (const [odd, ...causes] of [
      [{ ...many, x: new Float32Array(0) }, 'x: f32', 'x: i32', '30 that all have'],
      [{ ...many, y: new Int32Array(0) }, 'y: i32', 'x: i32'],
      [{ ...many, x: [] }, 'x: string'],
      [many, 'no other column'],
    ] as [typeof many, ...string[]][]) {
      const own = await comm.dup();
      const error = await rejects(
        own.shuffle(isOdd ? odd : { ...many, x: new Int32Array(0) }, []),
        'ERR_MISMATCH',
        ...causes,
      );
      equal([error.ranks, own.error?.code], [ranksOf(comm).slice(-1), 'ERR_MISMATCH']);
      await own.close();
    }
    for (const [options, code] of [
      [() => ({ timeoutMs: 30 }), 'ERR_TIMEOUT'],
      [() => ({ signal: AbortSignal.timeout(5) }), 'ERR_ABORTED'],
    ] as const) {
      const own = await comm.dup();
      await rejects(comm.rank === 0 ? own.shuffle(many, [], options()) : own.recvObject({ from: 0 }), code, 'shuffle');
      await own.close();
    }
  },
};
