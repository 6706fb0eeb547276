// Compiled, never run. Each @ts-expect-error line is a mistake that must fail to compile.
import { Worker } from 'node:worker_threads';
import {
  createThreadGroup,
  customOp,
  encode,
  init,
  launch,
  spawn,
  transfer,
  type Communicator,
  type BF16Bits,
  type DeviceBuffer,
  type Handle,
  type PoolStream,
} from '@tutti/core';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function is<Wanted>(): <Got>(value: Got, ...proof: Same<Got, Wanted> extends true ? [] : [never]) => void;

await using comm = await init({ backend: ['ucx', 'wasm-cpu'] });
const floats = comm.alloc('f32', 4);
const ints = comm.alloc('i32', 4);
const halves = comm.alloc('bf16', 4);
const bits = new Uint16Array(4);
const onDevice = comm.device.alloc('f32', 4);

is<Handle<Float32Array>>()(comm.allReduce(floats, { op: 'avg' }));
is<number>()(await comm.allReduce(1));
is<bigint>()(comm.exclusiveScan(1n, { op: 'xor' }).waitSync());
is<DeviceBuffer<'f32'>>()(await comm.allReduce(floats, { out: onDevice }));
is<Int32Array | undefined>()(await comm.reduce(ints, { root: 0, op: 'and' }));
is<Float32Array>()(await comm.allGather(onDevice));
is<BF16Bits>()(await comm.allGather(halves.subarray(1)));
is<BF16Bits>()(await comm.allGather(bits, { dtype: 'bf16' }));
is<Uint8Array>()(await comm.allToAll(Buffer.alloc(4)));
is<Float32Array>()(await comm.scatter(undefined, { root: 0, out: floats }));
is<string[]>()(await comm.allGatherObject(String(comm.rank)));
is<number[]>()(await launch<number>('job.js', { ranks: 2 }));
is<number>()((await comm.split({ color: 1 })).rank);
comm.allReduce(halves.slice(), { op: 'avg' });
comm.allReduce(bits, { dtype: 'f16', op: 'avg', out: bits });
comm.allReduce(halves, { op: comm.preMulSum(0.5, 'bf16') });
comm.allReduce(ints, { op: customOp<Int32Array>((left, right) => left.set(right), { name: 'last' }) });
comm.allReduceBucketed([floats, halves], { op: 'avg' });
comm.device.write(onDevice, floats);
is<Handle<number>>()(
  comm.compose({ name: 'twice' }, function* (inner) {
    const once: number = yield inner.allReduce(1);
    return 2 * once;
  }),
);
is<number>()(await comm.broadcast(3, { root: 0 }));
is<bigint>()(await comm.broadcast(3n, { root: 0 }));
is<Float64Array>()(await comm.allGather(3));
is<BigInt64Array>()(await comm.allGather(3n));
is<string>()(await comm.scatterObject(['a'], { root: 0 }));
is<Date[]>()(await comm.allToAllObject([new Date()]));
is<number>()(await comm.allReduceObject(0, (a, b) => a + b));
is<string>()(await comm.allReduceObject('', (a, b) => a + b));
is<number>()((await comm.probe({ from: 'any' })).from);
is<number | null>()((await comm.probe({ from: comm.rank || null })).from);
is<string>()((await comm.recvObject<string>({ from: 0 })).value);
is<string | undefined>()((await comm.recvObject<string>({ from: null })).value);
interface Rows {
  readonly key: BigInt64Array;
  name: readonly (string | null)[];
}
declare const rows: Rows;
is<{ key: BigInt64Array; name: (string | null)[] }>()(await comm.shuffle(rows, ints));
is<{ halves: BF16Bits; bytes: Uint8Array; word: string[] }>()(
  await comm.shuffle({ halves, bytes: Buffer.alloc(1), word: ['a'] }, [0]),
);
is<Record<string, Float32Array | string[]>[string]>()(
  (await comm.shuffle({} as Record<string, Float32Array | string[]>, ints)).any,
);
is<{ data: Float32Array; width: number }>()({
  ...(await comm.shuffle({ xy: { data: floats, width: 2 } }, [0], { out: { xy: floats } })).xy,
});
// @ts-expect-error room holds its column's dtype
comm.shuffle(rows, ints, { out: { key: floats } });
// @ts-expect-error nor is it of another dtype here
comm.allGatherV(floats, { out: ints });
is<number | undefined>()(await comm.reduce(1, { root: 0 }));
const field = await comm.grid('f32', [4, 4], { ghosts: 1, periodic: [true, false] });
is<Float32Array>()(field.local);
is<Float32Array | undefined>()(await field.gather({ root: 0 }));
// @ts-expect-error a grid is copied to one of its own dtype
field.copyTo(await comm.grid('f64', [4, 4]));
// @ts-expect-error a receive has `out`
comm.neighbours({ receives: [{ from: 0, data: floats }] });
// @ts-expect-error numbers go in a typed array
comm.shuffle({ amount: [1] }, [0]);
// @ts-expect-error a missing string is null
comm.shuffle({ name: ['a', undefined] }, [0, 0]);
// @ts-expect-error a column is in host memory
comm.shuffle({ onDevice }, [0]);
// @ts-expect-error columns have names
comm.shuffle(floats, [0]);
// @ts-expect-error nor are they a list
comm.shuffle([floats], [0]);
// @ts-expect-error a merge gives what it takes
comm.allReduceObject('a', (a: string, b: string) => a.length + b.length);
const [ticket] = createThreadGroup(2);
new Worker('job.js').postMessage(ticket, ticket.transfer);

// @ts-expect-error a plain Array is not a buffer
comm.allReduce([1, 2]);
// @ts-expect-error integers have no average
comm.allReduce(ints, { op: 'avg' });
// @ts-expect-error floats have no bitwise ops
comm.allReduce(floats, { op: 'xor' });
// @ts-expect-error nor have narrow ones, though their arrays are of integers
comm.allReduce(halves, { op: 'xor' });
// @ts-expect-error avg has no scan
comm.scan(floats, { op: 'avg' });
// @ts-expect-error the output has another dtype
comm.allReduce(floats, { out: ints });
// @ts-expect-error the output has another narrow dtype
comm.allReduce(halves, { out: encode('f16', [1]) });
// @ts-expect-error dtype does not convert
comm.allReduce(floats, { dtype: 'bf16' });
// @ts-expect-error the op is for another dtype
comm.allReduce(floats, { op: comm.preMulSum(2, 'f64') });
// @ts-expect-error a broadcast needs a root
comm.broadcast(floats, {});
// @ts-expect-error the root's data has another dtype
comm.scatter(ints, { root: 0, out: floats });
// @ts-expect-error only the root gets a result
(await comm.gather(floats, { root: 0 })).at(0);
// @ts-expect-error a null color gives no communicator
(await comm.split({ color: comm.rank > 0 ? 1 : null })).barrier();
// @ts-expect-error no such algorithm
comm.barrier({ algorithm: 'fastest' });
// @ts-expect-error a send names its tag
comm.send(floats, { to: 0, tag: 'any' });
// @ts-expect-error the array has another dtype than the buffer
comm.device.write(onDevice, ints);
// @ts-expect-error the body is a generator
comm.compose({ name: 'x' }, async () => 1);

const edge: number | null = comm.rank > 0 ? comm.rank - 1 : null;
is<number>()((await comm.sendRecv(floats, ints, { to: edge, from: 'any', recvTag: 'any' })).from);
is<number | null>()((await comm.sendRecv(floats, onDevice, { to: 0, from: edge })).from);
is<number | null>()((await comm.recv(floats, { from: null })).from);
is<number>()((await comm.recv(floats, { from: 'any' })).from);
is<number | null>()((await comm.recv(floats, { from: edge })).from);
is<void>()(await comm.send(floats, { to: edge }));
// @ts-expect-error sendRecv names both peers
comm.sendRecv(floats, floats, { to: 0 });
// @ts-expect-error only its receive takes any tag
comm.sendRecv(floats, floats, { to: 0, from: 0, tag: 'any' });

interface Shard {
  default(comm: Communicator, data: string): void;
  search(comm: Communicator, query: Float32Array, k?: number): Promise<number[]>;
  count(): number;
  version: string;
  scan(comm: Communicator, query: string): AsyncGenerator<{ id: number }, 'end'>;
  names(): Generator<string, void>;
  lines(): AsyncIterable<string>;
  list(): string[];
  fails(): never;
  untyped(): ReturnType<typeof JSON.parse>;
}
const pool = await spawn<Shard>('shard.js', { ranks: 2, restarts: 1 });
is<number[][]>()(await pool.all.search(floats, 3));
is<number[]>()(await pool.with({ timeoutMs: 5 }).any.search(floats));
is<number>()(await pool.at(1).count());
// @ts-expect-error no such method
pool.all.find(floats);
// @ts-expect-error the set-up is no method
pool.all.default('data');
// @ts-expect-error nor is a constant
pool.any.version();
// @ts-expect-error the query has another class
pool.any.search(ints, 3);
// @ts-expect-error the caller passes no communicator
pool.all.search(comm, floats, 3);
is<PoolStream<{ id: number }, 'end'>>()(pool.any.scan('a'));
for await (const name of pool.at(0).names()) is<string>()(name);
for await (const line of pool.any.lines()) is<string>()(line);
is<Promise<string[]>>()(pool.any.list());
is<Promise<never>>()(pool.any.fails());
await pool.all.untyped().then(({ length }) => is<number>()(length));
is<number[]>()(await pool.any.search(transfer(floats, [floats.buffer])));
is<number>()(pool.stats().queued);
is<AbortSignal>()(comm.signal);
await pool.close({ timeoutMs: 0 });
await spawn('shard.js', {
  ranks: 1,
  concurrency: 1,
  maxQueue: 0,
  env: process.env,
  resourceLimits: { stackSizeMb: 8 },
});
// @ts-expect-error a stream comes from one rank
pool.all.scan('a');
// @ts-expect-error a stream is no promise
pool.any.scan('a').then(() => 1);
// @ts-expect-error a promise is no stream
pool.any.count().next();
// @ts-expect-error a transferred argument keeps its type
pool.any.search(transfer(ints, [ints.buffer]));
// @ts-expect-error a number has nothing to transfer
transfer(1, []);
// @ts-expect-error the list is of buffers, and not of arrays
transfer(floats, [floats]);
// @ts-expect-error a variable is a string
await spawn('shard.js', { ranks: 1, env: { PORT: 80 } });
// @ts-expect-error no such limit
await spawn('shard.js', { ranks: 1, resourceLimits: { maxOldSpace: 1 } });
// @ts-expect-error no such option
await pool.close({ force: true });
// @ts-expect-error the counts cannot be changed
pool.stats().queued = 0;

const service = await comm.service({ add: (key: string, n: number) => Promise.resolve(key.length + n), total: 0 });
is<Handle<number>>()(service.at(1).add('a', 1));
is<number[]>()(await service.with({ timeoutMs: 5 }).all.add('a', 1));
is<void>()(service.post(1).add('a', 1));
// @ts-expect-error no such handler
service.all.total();
// @ts-expect-error an argument is missing
service.post(0).add('a');

const [counts, weights] = [await comm.array('u64', 9, { layout: 'cyclic' }), await comm.array('f32', 9)];
is<BigUint64Array>()(await counts.fetch('xor', ints, 1));
is<bigint>()(await counts.reduce());
is<typeof floats>()(await weights.get(ints, { out: floats }));
is<Float32Array>()(await weights.get(ints));
// @ts-expect-error floats have no bitwise ops
weights.update('xor', ints, 1);
// @ts-expect-error an f32 cannot hold every index
weights.get(floats);
// @ts-expect-error the values have another dtype
weights.put(ints, ints);
