/** A call that a loop makes again and again: nothing of one round may show in the next. */
import type { ReduceOptions } from '@tutti/core';
import { prepare, COLLECTIVE_NAMES } from './exercise.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, repeated, sharesHeap, type Scenarios } from './scenario.js';
import { sleep } from './timing.js';

type Options = ReduceOptions<'i32'> & { out?: Int32Array };

/** Enough to come back to both of a rank's slots, and to every side of its stage. */
const ROUNDS = 7;
/** Short data rides with the agreement, and the longest needs several stages. */
const COUNTS = [3, 5003, 140_009];

export const repeats: Scenarios = {
  async 'every collective, repeated, gives each round its own result'(comm) {
    // Without a shared heap there are no slots to come back to, and a few rounds show a buffer that is wrongly reused.
    const rounds = sharesHeap(comm) ? ROUNDS : 3;
    for (const [c, collective] of COLLECTIVE_NAMES.entries()) {
      for (const [b, buffers] of (['alloc', 'plain', 'mixed'] as const).entries()) {
        for (const [n, count] of COUNTS.slice(0, comm.size > 3 ? 2 : 3).entries()) {
          const place = (c + b + n) % 2 === 0 ? 'in' : 'out';
          const { start, verify, refill, check } = prepare(comm, { collective, dtype: 'f32', buffers, count, place });
          for (let round = 1; round < rounds; round++) {
            verify(await start());
            refill(round);
            if (round === rounds - 2 && comm.rank === c % comm.size) await sleep(1);
          }
          await check(await start());
        }
      }
    }
  },

  async 'one rank may change its buffers while the others repeat their call'(comm) {
    const total = (comm.size * (comm.size - 1)) / 2;
    const arrays = [comm.alloc('i32', 5003), comm.alloc('i32', 5003), new Int32Array(5003)];
    for (let round = 0; round < 5 * ROUNDS; round++) {
      const data = arrays[comm.rank === comm.size - 1 ? Math.floor(round / ROUNDS) % 3 : 0];
      for (let i = 0; i < data.length; i++) data[i] = round * i + comm.rank;
      await comm.allReduce(data);
      ok(
        data.every((value, i) => value === round * i * comm.size + total),
        `round ${round} is right`,
      );
    }
  },

  async 'a repeated call sees every change of its options'(comm) {
    const { rank, size } = comm;
    const [data, out, other] = [0, 1, 2].map(() => new Int32Array(2));
    const sum = (size * (size + 1)) / 2;
    const settle = async (options: Options): Promise<void> => {
      for (let round = 0; round < ROUNDS; round++) await comm.allReduce(data.fill(rank + 1), options);
      data.fill(rank + 1);
    };
    const changes: [change: (options: Options) => unknown, written: Int32Array, value: number][] = [
      [
        (options) => {
          options.op = 'min';
        },
        out,
        1,
      ],
      [(options) => delete options.op, out, sum],
      [
        (options) => {
          options.out = other;
        },
        other,
        size,
      ],
      [(options) => delete options.out, data, size],
      [(options) => Object.defineProperty(options, 'op', { value: 'min', enumerable: false }), out, 1],
    ];
    for (const [change, written, value] of changes) {
      const options: Options = { op: 'max', out };
      await settle(options);
      change(options);
      ok((await comm.allReduce(data, options)) === written, `${String(change)} moves the result`);
      equal(written, [value, value]);
    }
    await settle({ op: 'max', out });
    throws(() => comm.allReduce(data, illTyped({ op: 'max', out, rot: 0 })), 'ERR_INVALID_ARGUMENT', 'rot');
    throws(() => comm.allReduce(data, illTyped({ op: 'max', out, root: 0 })), 'ERR_INVALID_ARGUMENT', 'root');
    throws(() => comm.allReduce(data, illTyped({ op: 'max', out, dtype: 'f16' })), 'ERR_INVALID_ARGUMENT', 'dtype');
    throws(() => comm.allReduce(data, illTyped(null)), 'ERR_INVALID_ARGUMENT', 'options');
    structuredClone(out.buffer, { transfer: [out.buffer] });
    throws(() => comm.allReduce(data, { op: 'max', out }), 'ERR_INVALID_ARGUMENT', 'gone');
    await settle({ op: 'max' });
    equal(await comm.allReduce(data), [sum, sum]);
    // A faster rank's abort may reach this one in its last round.
    const aborted = settle({ op: 'max' }).then(() => comm.allReduce(data, { op: 'max', signal: AbortSignal.abort() }));
    await rejects(aborted, 'ERR_ABORTED');
  },

  async 'a repeated call sees new data, a busy buffer, a lost buffer and a peer that differs'(comm) {
    const total = (comm.size * (comm.size - 1)) / 2;
    for (const length of [1, 9, 300]) {
      for (const data of [comm.alloc('i16', length), new Int16Array(length), new Float64Array(length)]) {
        for (let round = 0; round < 12; round++) {
          if (round === 7) await comm.barrier();
          await comm.allReduce(data.fill(round + comm.rank));
          equal([data[0], data.at(-1)], repeated(2, round * comm.size + total));
        }
      }
    }
    const data = new Float32Array(64);
    const spare = new Float32Array(64);
    for (let round = 0; round < 6; round++) await comm.allReduce(spare);
    const receiving = comm.recv(spare, { from: 0, signal: AbortSignal.timeout(1) });
    throws(() => comm.allReduce(spare), 'ERR_BUFFER_BUSY');
    await rejects(receiving, 'ERR_ABORTED');
    structuredClone(spare.buffer, { transfer: [spare.buffer] });
    throws(() => comm.allReduce(spare), 'ERR_INVALID_ARGUMENT', 'gone');
    if (comm.size === 1) return;
    const differ = async (): Promise<void> => {
      for (let round = 0; round < 6; round++) await comm.allReduce(data);
      await comm.allReduce(data, comm.rank === 1 ? { op: 'max' } : undefined);
    };
    await rejects(differ(), 'ERR_MISMATCH');
  },
};
