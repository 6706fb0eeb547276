/** Bad arguments, disagreements, aborts and timeouts. */
import { customOp, encode, type Communicator, type CustomOp } from '@tutti/core';
import { equal, ok, rejects, throws, type Pattern } from './expect.js';
import { illTyped, repeated, type Scenarios } from './scenario.js';
import { sleep } from './timing.js';

const f32 = (length: number): Float32Array => new Float32Array(length);
const op = (name: string, width?: number): CustomOp => customOp(() => {}, { name, width });

function detached(): Float32Array {
  const array = f32(4);
  structuredClone(array, { transfer: [array.buffer] });
  return array;
}

/** A call, and what its error must name. */
type BadCall = [call: () => unknown, named: string];

function badCalls(comm: Communicator): BadCall[] {
  const { size } = comm;
  const ones = repeated(size, 1);
  const shared = f32(4);
  return [
    [() => comm.allReduce(illTyped([1, 2])), '`data`'],
    [() => comm.allReduce(illTyped(undefined)), '`data`'],
    [() => comm.allReduce(illTyped('1')), '`data`'],
    [() => comm.allReduce(illTyped(new DataView(new ArrayBuffer(4)))), '`data`'],
    [() => comm.allReduce(detached()), 'transferred'],
    [() => comm.allReduce(2n ** 63n), 'i64'],
    [() => comm.allReduce(f32(1), illTyped('max')), 'options'],
    [() => comm.allReduce(f32(1), illTyped({ opp: 'max' })), '`opp`'],
    [() => comm.allReduce(f32(1), { op: illTyped('mean') }), '`op`'],
    [() => comm.allReduce(f32(1), { op: illTyped(null) }), '`op`'],
    [() => comm.allReduce(f32(1), { op: illTyped('xor') }), '`op`'],
    [() => comm.allReduce(new Int32Array(1), { op: illTyped('avg') }), '`op`'],
    [() => comm.allReduce(f32(3), { op: op('pairs', 2) }), 'records of 2'],
    [() => comm.allReduce(f32(1), { op: illTyped(comm.preMulSum(1, 'f64')) }), 'made for f64'],
    [() => comm.allReduce(f32(2), { out: f32(3) }), '`out`'],
    [() => comm.allReduce(f32(2), { out: illTyped(new Int32Array(2)) }), '`out`'],
    [() => comm.allReduce(encode('f16', [1]), { out: new Uint16Array(1) }), '`out`'],
    [() => comm.allReduce(encode('f16', [1]), { dtype: illTyped('bf16') }), '`dtype`'],
    [() => comm.allReduce(f32(2), { dtype: illTyped('float32') }), '`dtype`'],
    [() => comm.allReduce(f32(2), { algorithm: illTyped('fastest') }), '`algorithm`'],
    [() => comm.allReduce(f32(2), { algorithm: 'chain' }), '`algorithm`'],
    [() => comm.allReduce(f32(2), { reproducible: illTyped('no') }), '`reproducible`'],
    [() => comm.allReduce(f32(2), { label: illTyped(1) }), '`label`'],
    [() => comm.allReduce(f32(2), { timeoutMs: -1 }), '`timeoutMs`'],
    [() => comm.allReduce(f32(2), { timeoutMs: NaN }), '`timeoutMs`'],
    [() => comm.allReduce(f32(2), { signal: illTyped(new AbortController()) }), '`signal`'],
    [() => comm.scan(f32(2), { op: illTyped('avg') }), 'no scan'],
    [() => comm.scan(encode('f16', [1]), { algorithm: 'chain' }), 'round'],
    [() => comm.exclusiveScan(f32(2), { op: op('plain') }), '`identity`'],
    [() => comm.broadcast(f32(2), illTyped(undefined)), '`root`'],
    ...[-1, size, 0.5, illTyped('0')].map((root): BadCall => [() => comm.reduce(f32(2), { root }), '`root`']),
    [() => comm.allGather(f32(2), { out: f32(2 * size + 1) }), '`out`'],
    [() => comm.allGather(f32(2), { counts: ones }), '`counts'],
    [() => comm.allGather(f32(1), { counts: [...ones, 1] }), '`counts`'],
    [() => comm.gather(f32(1), { root: 0, counts: ones.map(() => -1) }), '`counts[0]`'],
    [() => comm.scatter(f32(size), illTyped({ root: 0 })), '`out`'],
    [() => comm.scatter(undefined, { root: comm.rank, out: f32(1) }), '`data`'],
    [() => comm.reduceScatter(f32(size + 1), { counts: ones }), '`counts`'],
    [() => comm.allToAll(f32(size), { sendCounts: ones }), 'allToAllV'],
    [() => comm.allToAllV(f32(size + 1), ones), '`sendCounts`'],
    [() => comm.allGatherV(f32(1), { algorithm: 'chain' }), '`algorithm`'],
    ...(size === 1
      ? []
      : [
          () => comm.reduceScatter(f32(size + 1)),
          () => comm.allToAll(f32(size + 1)),
          () => comm.scatter(f32(size + 1), { root: comm.rank, out: f32(1) }),
        ].map((call): BadCall => [call, 'evenly'])),
    [() => comm.allReduceBucketed(illTyped(f32(2))), '`list`'],
    [() => comm.allReduceBucketed([f32(2), illTyped(5)]), '`list[1]`'],
    [() => comm.allReduceBucketed([shared, shared.subarray(3)]), 'overlap'],
    [() => comm.allReduceBucketed([f32(2), new Int8Array(1)], { op: 'avg' }), '`op`'],
    [() => comm.allReduceBucketed([f32(2)], { bucketBytes: 0 }), '`bucketBytes`'],
    [() => comm.send(f32(1), { to: size }), '`to`'],
    [() => comm.send(f32(1), { to: 0, tag: illTyped('any') }), '`tag`'],
    [() => comm.recv(f32(1), { from: 0, tag: 2 ** 31 }), '`tag`'],
    [() => comm.recvObject(illTyped({})), '`from`'],
    [() => comm.split(illTyped({})), '`color`'],
    [() => comm.split({ color: 0, key: NaN }), '`key`'],
    [() => comm.compose(illTyped({}), function* () {}), '`name`'],
    [
      () =>
        comm.compose(
          { name: 'x' },
          illTyped(async () => {}),
        ),
      '`body`',
    ],
    [() => comm.alloc(illTyped('f128'), 1), '`dtype`'],
    [() => comm.alloc('f32', -1), '`length`'],
    [() => comm.free(comm.alloc('f32', 2).subarray(0)), '`array`'],
    [() => comm.preMulSum(0.5, 'i32'), '`scalar`'],
    [() => comm.preMulSum(comm.device.alloc('f32', 2), 'f32'), '`scalar`'],
    [() => comm.explain(illTyped('allreduce'), { dtype: 'f32', count: 1 }), '`collective`'],
  ];
}

type Call = (comm: Communicator) => Promise<unknown>;

/** The last rank makes the second call, and the rest the first. Both texts must be in the error. */
const DISAGREEMENTS: [Call, Call, ...Pattern[]][] = [
  [
    (c) => c.allReduce(f32(512_000)),
    (c) => c.allReduce(f32(256_000)),
    'allReduce(f32 x 512000, sum)',
    'allReduce(f32 x 256000, sum)',
  ],
  [(c) => c.allReduce(f32(1)), (c) => c.allReduce(f32(1_000_000)), 'f32 x 1,', 'f32 x 1000000'],
  [(c) => c.allReduce(f32(0)), (c) => c.barrier(), 'f32 x 0', 'barrier()'],
  [(c) => c.allReduce(f32(2)), (c) => c.allReduce(new Int32Array(2)), 'f32', 'i32'],
  [(c) => c.allReduce(1), (c) => c.allReduce(1, { op: 'max' }), 'sum', 'max'],
  [(c) => c.allReduce(1, { op: op('this') }), (c) => c.allReduce(1, { op: op('that') }), "'this'", "'that'"],
  [(c) => c.allReduce(1, { label: 'loss' }), (c) => c.allReduce(1, { label: 'accuracy' }), 'loss', 'accuracy'],
  [
    (c) => c.barrier({ label: `${'x'.repeat(500)}a` }),
    (c) => c.barrier({ label: `${'x'.repeat(500)}b` }),
    /#\w+[^]*#\w+/,
  ],
  [(c) => c.allReduce(1), (c) => c.allReduce(1, { algorithm: 'rs-ag' }), 'rs-ag'],
  [(c) => c.allReduce(1), (c) => c.allReduce(1, { reproducible: false }), 'reproducible: false'],
  [(c) => c.broadcast(f32(1), { root: 0 }), (c) => c.broadcast(f32(1), { root: c.rank }), 'root 0', /root [1-9]/],
  [(c) => c.allGather(f32(1)), (c) => c.allGather(f32(2), { counts: repeated(c.size, 1).with(-1, 2) }), /counts \[1/],
  [
    (c) => c.allReduceBucketed([f32(1), f32(2)]),
    (c) => c.allReduceBucketed([f32(2), f32(1)]),
    'f32 x 1, f32 x 2',
    'f32 x 2, f32 x 1',
  ],
  [(c) => c.allGatherV(f32(1)), (c) => c.allGatherV(new Int32Array(1)), 'allGatherV(f32)', 'allGatherV(i32)'],
  [(c) => c.dup(), (c) => c.split({ color: 0 }), 'dup()', 'split()'],
];

export const errors: Scenarios = {
  async 'a bad argument throws at the call, naming it, and the communicator goes on'(comm) {
    // Half of the ranks make no such call, so one that took a place in the order would show as a mismatch.
    if (comm.rank % 2 === 0) for (const [call, named] of badCalls(comm)) throws(call, 'ERR_INVALID_ARGUMENT', named);
    throws(() => comm.alloc('f64', 2 ** 40), 'ERR_OUT_OF_MEMORY');
    const other = await comm.dup();
    throws(
      () => comm.allReduce(f32(1), { op: other.preMulSum(1, 'f32') }),
      'ERR_INVALID_ARGUMENT',
      'another communicator',
    );
    equal([await comm.allReduce(1), comm.error], [comm.size, undefined]);
    await other.close();
  },

  async 'ranks that disagree all get a mismatch that shows both calls'(comm) {
    if (comm.size === 1) return;
    for (const [usual, odd, ...shown] of DISAGREEMENTS) {
      const own = await comm.dup();
      const error = await rejects(
        (comm.rank === comm.size - 1 ? odd : usual)(own),
        'ERR_MISMATCH',
        'collective 1',
        ...shown,
      );
      equal(error.ranks, [comm.size - 1]);
      ok(
        (await own.barrier().catch((later: unknown) => later)) === error && own.error === error,
        'later calls get the first error',
      );
      await own.close();
    }
  },

  async 'allToAll counts that do not meet are a mismatch'(comm) {
    const ones = repeated(comm.size, 1);
    const recvCounts = comm.rank === 0 ? ones.with(-1, 2) : ones;
    await rejects(comm.allToAll(f32(comm.size), { sendCounts: ones, recvCounts }), 'ERR_MISMATCH', 'recvCounts');
  },

  async 'abort returns at once, and the waiting ranks get its reason'(comm) {
    const pending =
      comm.rank === 0 ? undefined : [comm.allReduce(f32(100_000)), comm.barrier(), comm.recv(f32(1), { from: 0 })];
    if (comm.rank === 0) equal(comm.abort(await sleep(20).then(() => new Error('out of cheese'))), undefined);
    for (const handle of pending ?? [comm.barrier()])
      equal((await rejects(handle, 'ERR_ABORTED', 'out of cheese')).ranks, [0]);
  },

  async 'a signal on a collective fails the communicator'(comm) {
    const signal = comm.size === 1 ? AbortSignal.abort() : AbortSignal.timeout(20);
    await rejects(
      comm.rank === 0 ? comm.barrier({ signal }) : comm.recvObject({ from: 0 }),
      'ERR_ABORTED',
      'rank 0',
      'signal',
    );
  },

  async 'a timeout names the missing rank and what it is doing'(comm) {
    const late = comm.size - 1;
    if (late === 0) return;
    await comm.allReduce(1, { label: 'before' });
    const handle = comm.rank === late ? comm.recv(f32(1), { from: 0, tag: 4 }) : comm.barrier({ timeoutMs: 1000 });
    equal((await rejects(handle, 'ERR_TIMEOUT', 'collective 2, barrier()', 'from 0, tag 4', "label 'before'")).ranks, [
      late,
    ]);
  },

  async "a timeout's clock starts at the head of the queue"(comm) {
    if (comm.rank === 0) await sleep(900);
    equal(await Promise.all([comm.allReduce(1), comm.allReduce(2, { timeoutMs: 800 })]), [comm.size, 2 * comm.size]);
  },

  async 'once a handle has failed, nothing writes its buffer'(comm) {
    for (const [delay, kind, length] of [
      [0, 'alloc', 2 ** 21],
      [2, 'alloc', 2 ** 21],
      [5, 'plain', 2 ** 21],
      [10, 'alloc', 2 ** 16],
      [10, 'plain', 2 ** 16],
    ] as const) {
      const own = await comm.dup();
      const data = kind === 'alloc' ? comm.alloc('i32', length) : new Int32Array(length);
      if (comm.rank === 0) setTimeout(() => own.abort(), delay);
      const loop = async (): Promise<never> => {
        for (;;) await own.allReduce(data, { op: 'max' });
      };
      await rejects(loop(), 'ERR_ABORTED');
      data.fill(-comm.rank - 1);
      await comm.barrier();
      await sleep(10);
      ok(
        data.every((value) => value === -comm.rank - 1),
        'the buffer is as its owner left it',
      );
      await own.close();
    }
  },
};
