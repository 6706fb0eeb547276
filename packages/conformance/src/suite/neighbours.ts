/** `comm.neighbours`. */
import type { ArrayOf, Communicator, NeighbourReceive, NeighbourSend } from '@tutti/core';
import { hash } from '../reference/data.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, ranksOf, ring, type Scenarios } from './scenario.js';

const CLASSES = { u8: Uint8Array, i16: Int16Array, f32: Float32Array, f64: Float64Array } as const;
type Kind = keyof typeof CLASSES;
type Numbers = ArrayOf[Kind];

const make = (comm: Communicator, dtype: Kind, length: number, isPlain: boolean): Numbers =>
  isPlain ? new CLASSES[dtype](length) : comm.alloc(dtype, length);

const valueOf = (rank: number, step: number, index: number): number => (31 * rank + 17 * step + 7 * index) % 127;

function fill(array: Numbers, rank: number, step: number): void {
  for (let i = 0; i < array.length; i++) array[i] = valueOf(rank, step, i);
}

function expectFrom(array: Numbers, rank: number, step: number): void {
  const at = array.findIndex((value, i) => value !== valueOf(rank, step, i));
  ok(at < 0, `cell ${at} of ${array.length} has what rank ${rank} sent in step ${step}`);
}

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** One send and its receive, which every rank can work out from a seed. */
interface Link {
  readonly from: number;
  readonly to: number;
  readonly dtype: Kind;
  readonly sent: number[];
  readonly received: number[];
}

const LENGTH = 211;

/** Some links between each pair of ranks, or none. Cells are lists or runs, and LENGTH is prime, so none comes twice. */
function linksOf(size: number, seed: number): Link[] {
  return range(size * size * 3).flatMap((n): Link[] => {
    const below = (salt: number, limit: number): number => hash(seed, n, salt) % limit;
    if (below(0, 2 + (size >> 2)) > 0) return [];
    const count = below(1, 4) === 0 ? below(2, 2) : below(2, 100);
    const cells = (salt: number): number[] => {
      const step = below(salt, 2) === 0 ? 1 : 1 + below(salt + 1, LENGTH - 1);
      return range(count).map((i) => (below(salt + 2, 100) + i * step) % LENGTH);
    };
    const dtype = (['u8', 'i16', 'f32', 'f64'] as const)[below(3, 4)];
    return [{ from: n % size, to: Math.floor(n / size) % size, dtype, sent: cells(4), received: cells(7) }];
  });
}

export const neighbours: Scenarios = {
  async 'neighbours exchange seeded lists of cells, between plain and allocated arrays'(comm) {
    const { rank, size } = comm;
    for (const seed of range(4)) {
      const links = linksOf(size, seed);
      const arrayFor = ({ dtype }: Link, i: number, salt: number): Numbers =>
        make(comm, dtype, LENGTH, (hash(seed, i, salt) & 3) < seed);
      const sends = links
        .filter(({ from }) => from === rank)
        .map((link, i) => ({ to: link.to, data: arrayFor(link, i, 20), indices: link.sent }));
      const incoming = links.filter(({ to }) => to === rank);
      const receives = incoming.map((link, i) => ({
        from: link.from,
        out: arrayFor(link, i, 21),
        indices: Int32Array.from(link.received),
      }));
      const halo = await comm.neighbours({ sends, receives });
      for (const step of range(5)) {
        for (const { data } of sends) fill(data, rank, step);
        for (const { out } of receives) out.fill(127);
        await halo.exchange();
        incoming.forEach(({ from, sent, received }, i) => {
          const expected = Array<number>(LENGTH).fill(127);
          received.forEach((cell, k) => {
            expected[cell] = valueOf(from, step, sent[k]);
          });
          equal(receives[i].out, expected);
        });
      }
      await halo.close();
    }
  },

  async 'neighbours exchange long arrays, also with a rank that is late or slow to await'(comm) {
    const { rank, size } = comm;
    const { to, from } = ring(comm);
    for (const [length, isPlain] of [
      [5000, false],
      [size > 5 ? 9000 : 700_001, false],
      [40_000, true],
    ] as const) {
      const [data, out] = [0, 1].map(() => make(comm, 'f64', length, isPlain));
      const halo = await comm.neighbours({ sends: [{ to, data }], receives: [{ from, out }] });
      for (const step of range(4)) {
        fill(data, rank, step);
        if (step === 1 && rank === 0) await sleep(5);
        const handle = halo.exchange();
        for (const end = performance.now() + 5; step === 2 && rank === size - 1 && performance.now() < end;);
        await handle;
        data.fill(-1);
        expectFrom(out, from, step);
      }
      await halo.close();
      if (!isPlain) for (const array of [data, out]) comm.free(array);
    }
  },

  async 'an exchange sends what a cell held at its start, even if it receives into that cell'(comm) {
    const { rank, size } = comm;
    const { to, from } = ring(comm);
    for (const isPlain of [false, true]) {
      const x = make(comm, 'f64', 6000, isPlain);
      const shift = await comm.neighbours({ sends: [{ to, data: x }], receives: [{ from, out: x }] });
      fill(x, rank, 0);
      for (const step of range(3)) {
        await shift.exchange();
        expectFrom(x, (rank + 2 * size - step - 1 + size) % size, 0);
      }
      const indices = range(x.length).reverse();
      const reverse = await comm.neighbours({
        sends: [{ to: rank, data: x }],
        receives: [{ from: rank, out: x, indices }],
      });
      const expected = [...x].reverse();
      await reverse.exchange();
      equal(x, expected);
      await Promise.all([shift.close(), reverse.close()]);
    }
  },

  async 'an exchange keeps the bits of every cell'(comm) {
    const { to, from } = ring(comm);
    const bitsOf = (rank: number): bigint[] => [0x7ff0000000000001n + BigInt(rank), 0xfff7ffffffffffffn, 1n << 63n];
    const data = new Float64Array(3);
    const out = new Float64Array(3);
    new BigUint64Array(data.buffer).set(bitsOf(comm.rank));
    const halo = await comm.neighbours({ sends: [{ to, data, indices: [2, 1, 0] }], receives: [{ from, out }] });
    await halo.exchange();
    equal(new BigUint64Array(out.buffer), bitsOf(from).reverse());
  },

  async 'an exchange waits only for neighbours, and halos may be exchanged in any order'(comm) {
    const { rank, size } = comm;
    const peer = rank < 2 && size > 1 ? 1 - rank : null;
    const outs = [0, 1].map(() => new Float64Array(1));
    const halos = [];
    for (const [i, out] of outs.entries())
      halos.push(
        await comm.neighbours({
          sends: [{ to: peer, data: Float64Array.of(10 * rank + i) }],
          receives: [{ from: peer, out }],
        }),
      );
    // The others are in the barrier meanwhile, and never exchange.
    if (peer !== null) await Promise.all((rank === 0 ? halos : halos.toReversed()).map((halo) => halo.exchange()));
    await comm.barrier();
    equal(outs, peer === null ? [[0], [0]] : [[10 * peer], [10 * peer + 1]]);
  },

  async 'a rank that only sends does not run far ahead of its receiver'(comm) {
    const { rank, size } = comm;
    const data = comm.alloc('f32', 9);
    const out = comm.alloc('f32', 9);
    const sends: NeighbourSend[] = rank === 0 ? ranksOf(comm).map((to) => ({ to, data })) : [];
    const receives: NeighbourReceive[] = [{ from: 0, out }];
    const halo = await comm.neighbours({ sends, receives });
    for (const step of range(40)) {
      fill(data, rank, step);
      if (rank === size - 1 && step % 10 === 0) await sleep(2);
      await halo.exchange();
      expectFrom(out, 0, step);
    }
  },

  async "a neighbour's last message outlasts its close"(comm) {
    const { to, from } = ring(comm);
    const own = await comm.dup();
    const data = comm.alloc('f64', 50);
    const out = comm.alloc('f64', 50);
    fill(data, comm.rank, 0);
    const halo = await own.neighbours({ sends: [{ to, data }], receives: [{ from, out }] });
    if (comm.rank === 0) await sleep(10);
    await halo.exchange();
    await own.close();
    expectFrom(out, from, 0);
  },

  async 'neighbours refuses bad arguments, and a halo refuses what is busy, freed or closed'(comm) {
    const { rank, size } = comm;
    const { to, from } = ring(comm);
    const x = comm.alloc('f32', 8);
    const y = new Float32Array(8);
    const refuses = (options: unknown, ...texts: string[]): unknown =>
      throws(() => comm.neighbours(illTyped(options)), 'ERR_INVALID_ARGUMENT', ...texts);
    refuses(undefined, 'options must be an object');
    refuses({ send: [] }, 'no option `send`');
    refuses({ sends: { to, data: x } }, '`sends` must be an Array');
    refuses({ sends: [{ to, out: x }] }, '`sends[0]`', 'no option `out`');
    refuses({ sends: [{ to: size, data: x }] }, '`sends[0].to`');
    refuses({ receives: [{ from: 'any', out: x }] }, '`receives[0].from`');
    refuses({ sends: [{ to, data: [1] }] }, '`sends[0].data`');
    for (const index of [8, -1, 0.5, NaN, '1'])
      refuses({ sends: [{ to, data: x, indices: [0, index] }] }, '`sends[0].indices[1]`', 'from 0 to 7');
    refuses({ receives: [{ from, out: x, indices: [3, 1, 3] }] }, 'cell 3 of `receives[0].out`', 'more than once');
    refuses(
      {
        receives: [
          { from, out: x.subarray(4) },
          { from, out: x, indices: [0, 5] },
        ],
      },
      'cell 5 of `receives[1].out`',
    );

    const halo = await comm.neighbours({
      sends: [{ to, data: x.subarray(2, 6) }],
      receives: [{ from, out: y, indices: [7, 5, 3, 1] }],
    });
    if (rank === 1) await comm.recvObject({ from: 0 });
    const handle = halo.exchange();
    if (rank === 0 && size > 1) {
      throws(() => halo.exchange(), 'ERR_BUFFER_BUSY', 'still pending');
      throws(() => halo.close(), 'ERR_BUFFER_BUSY', 'still pending');
      throws(() => comm.allReduce(y), 'ERR_BUFFER_BUSY', 'exchange(halo 1)');
      throws(() => comm.free(x), 'ERR_BUFFER_BUSY', 'exchange(halo 1)');
      await comm.sendObject(0, { to: 1 });
    }
    await handle;
    comm.free(x);
    // The same memory again, which the halo must not take for its own.
    comm.alloc('f32', 8);
    throws(() => halo.exchange(), 'ERR_INVALID_ARGUMENT', 'freed');
    await halo.close();
    throws(() => halo.exchange(), 'ERR_CLOSED', 'the halo is closed');

    const moved = await comm.neighbours({ sends: [{ to, data: y }], receives: [{ from, out: new Float32Array(8) }] });
    structuredClone(y, { transfer: [y.buffer] });
    throws(() => moved.exchange(), 'ERR_INVALID_ARGUMENT', 'transferred');
  },

  async 'a send with no receive that fits it is a mismatch on every rank'(comm) {
    const { rank, size } = comm;
    const last = size - 1;
    const cases = [
      [[new Float32Array(4)], 'f32 x 4'],
      [[new Float64Array(5)], 'f64 x 5'],
      [[], 'nothing'],
    ] as const;
    for (const [outs, text] of cases) {
      const own = await comm.dup();
      const sends = rank === 0 ? [{ to: last, data: new Float64Array(4) }] : [];
      const receives = rank === last ? outs.map((out) => ({ from: 0, out })) : [];
      const error = await rejects(
        own.neighbours({ sends, receives }),
        'ERR_MISMATCH',
        /sends: +f64 x 4/,
        `receives: ${text}`,
      );
      equal(error.ranks, [...new Set([0, last])]);
      await own.close();
    }
  },

  async 'an exchange whose neighbour never comes times out, is aborted, or sees it leave'(comm) {
    const { rank, size } = comm;
    if (size === 1) return;
    const peer = rank < 2 ? 1 - rank : null;
    for (const ending of ['ERR_TIMEOUT', 'ERR_ABORTED', 'ERR_PEER_LOST'] as const) {
      const own = await comm.dup();
      const data = comm.alloc('f64', 4000);
      const out = comm.alloc('f64', 4000);
      const halo = await own.neighbours({ sends: [{ to: peer, data }], receives: [{ from: peer, out }] });
      await comm.barrier();
      if (rank === 1 && ending === 'ERR_PEER_LOST') await own.close();
      if (rank === 0) {
        const limits = {
          ERR_TIMEOUT: { timeoutMs: 40 },
          ERR_ABORTED: { signal: AbortSignal.timeout(10) },
          ERR_PEER_LOST: {},
        };
        const error = await rejects(halo.exchange(limits[ending]), ending, 'exchange(halo 1)');
        equal(error.ranks, [ending === 'ERR_ABORTED' ? 0 : 1]);
        await rejects(halo.exchange(), ending);
        data.fill(1);
      }
      await comm.barrier();
      // A rank that comes after the failure gets the failure, and not the cells as they are now.
      if (rank === 1 && ending !== 'ERR_PEER_LOST')
        await halo.exchange().then(
          () => equal(out[0], 0),
          () => ok(own.error?.code === ending, 'it has failed too'),
        );
      await own.close();
    }
  },
};
