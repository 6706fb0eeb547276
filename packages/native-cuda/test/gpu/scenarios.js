// What is particular to the GPU. These run on real hardware and on the test double alike.
import {
  equal,
  exerciseAllOn,
  exerciseOn,
  INTEGERS,
  NARROW,
  ok,
  rejects,
  sleep,
  throws,
  toyLibrary,
} from '@tutti/conformance/internal';
import { customOp, decode, encode, tensorDevice } from '@tutti/core';
import { checkDevice } from '@tutti/core/device-contract';

const FLOATS = ['f32', 'f64', ...NARROW];
const opsOf = (dtype) => [
  ...['sum', 'prod', 'min', 'max', 'preMulSum'],
  ...(INTEGERS.includes(dtype) ? ['and', 'or', 'xor'] : ['avg']),
];
const ranksOf = ({ size }) => [...Array(size).keys()];
const triangle = ({ size }) => (size * (size + 1)) / 2;
const ints = (length, at) => Int32Array.from({ length }, (_, i) => at(i));
const usesNccl = (comm) => comm.selection.details.transport === 'NCCL';
const one = (comm, spec) => exerciseOn(comm, comm.device, spec);
const all = (comm, spec) => exerciseAllOn(comm, comm.device, spec);

export default {
  async 'GPU: the device keeps its contract'(comm) {
    if (comm.rank === 0) ok((await checkDevice(comm.device)).length > 150, 'every dtype and op is checked');
  },

  async 'GPU: every collective, in place, out of place and into a new array'(comm) {
    for (const place of ['in', 'out', 'fresh']) await all(comm, { count: 35, flavour: 'exact', place });
    await all(comm, { count: 0 });
    await all(comm, { count: 9, dtype: 'i16', op: 'xor', root: 0 });
  },

  async 'GPU: variable counts'(comm) {
    for (const place of ['in', 'out']) await all(comm, { count: 21, dtype: 'i64', uneven: true, place });
  },

  async 'GPU: one buffer on the GPU and the other on the host'(comm) {
    await all(comm, { count: 6, dtype: 'u32', sides: ['out'] });
    for (const collective of ['allReduce', 'allGather', 'gather', 'allToAll', 'exclusiveScan'])
      await one(comm, { collective, count: 6, dtype: 'u32', sides: ['data'] });
  },

  async 'GPU: every dtype and op has the bits of the CPU when reproducible'(comm) {
    // Offset 0 in place has every operand aligned, and buffers at different offsets do not.
    const layouts = [{ offset: 0, place: 'in' }, { collective: 'scan' }];
    for (const dtype of [...INTEGERS, ...FLOATS]) {
      for (const op of opsOf(dtype)) {
        const spec = { collective: 'allReduce', dtype, op, count: 112, flavour: 'wild', reproducible: true };
        const forced = usesNccl(comm) && { algorithm: 'direct' };
        for (const layout of layouts)
          await one(comm, { ...spec, ...layout, ...forced, ...(op === 'avg' && { collective: 'reduce' }) });
      }
    }
  },

  async "GPU: NCCL's own reductions, of every dtype and op that it has"(comm) {
    const isExact = (dtype, op) =>
      INTEGERS.includes(dtype) ||
      ['min', 'max'].includes(op) ||
      (op === 'avg' && comm.size <= 2) ||
      (op === 'sum' && (comm.size <= 2 || !dtype.startsWith('f8')));
    for (const dtype of [...INTEGERS, ...FLOATS]) {
      for (const op of opsOf(dtype).filter((op) => isExact(dtype, op)))
        await one(comm, { collective: 'allReduce', dtype, op, count: 19, flavour: 'exact', reproducible: false });
    }
  },

  async 'GPU: every algorithm'(comm) {
    const forced = {
      allReduce: ['rs-ag', 'bruck', 'ring', 'halving-doubling', 'binomial'],
      reduce: ['sliced', 'chain'],
      exclusiveScan: ['sliced', 'chain'],
      broadcast: ['chain', 'binomial'],
      allToAll: ['bruck'],
      allGather: ['ring'],
      scatter: ['binomial'],
    };
    for (const [collective, algorithms] of Object.entries(forced)) {
      for (const algorithm of algorithms)
        await one(comm, { collective, algorithm, dtype: 'i32', op: 'preMulSum', count: 41, place: 'in' });
    }
    await one(comm, { collective: 'allReduce', algorithm: 'ring', op: 'avg', count: 41, flavour: 'exact' });
  },

  async 'GPU: long data goes in segments and chunks'(comm) {
    const spec = { dtype: 'f64', count: 1_100_003, reproducible: true, offset: 0, place: 'in' };
    await one(comm, { ...spec, collective: 'reduce', algorithm: 'direct' });
  },

  async 'GPU: explain says what runs a call'(comm) {
    const { device } = comm;
    const byNccl = (collective, call) => comm.explain(collective, { count: 0, device, ...call }).algorithm === 'nccl';
    const version = Number(comm.selection.details.nccl.split('.')[1]);
    equal(
      [
        byNccl('allReduce', { dtype: 'f32' }),
        byNccl('allReduce', { dtype: 'i32', reproducible: true }),
        byNccl('broadcast', { dtype: 'i16' }),
        byNccl('allReduce', { dtype: 'bf16', reproducible: false }),
        byNccl('allToAll', { dtype: 'f32' }),
      ],
      [true, true, true, true, version >= 28].map((has) => has && usesNccl(comm)),
    );
    const lacking = [{ dtype: 'i16' }, { dtype: 'u8', op: 'or' }, { dtype: 'f32', op: 'min' }, { dtype: 'f8e4m3' }];
    lacking.push({ dtype: 'f8e4m3', reproducible: false }, { dtype: 'f16' }, { dtype: 'bf16', op: 'avg' });
    ok(
      !lacking.some((call) => byNccl('allReduce', call)) && !byNccl('scan', { dtype: 'f32' }),
      'the rest are schedules',
    );
    const isDirect = (call) =>
      comm.explain('scan', { dtype: 'f32', count: 1, device, ...call }).algorithm === 'same-gpu';
    const sharesGpu = comm.selection.details.transport.startsWith('within one GPU');
    equal([isDirect({ reproducible: true }), isDirect({ algorithm: 'chain' })], [sharesGpu, false]);
  },

  async 'GPU: preMulSum takes host and device scalars of every width'(comm) {
    const { device, rank, size } = comm;
    const narrow = (dtype) => [(values) => encode(dtype, values), (bits) => decode(dtype, bits)];
    const plain = (Class) => [(values) => Class.from(values), (array) => array];
    const dtypes = { bf16: narrow('bf16'), f16: narrow('f16'), f32: plain(Float32Array), f64: plain(Float64Array) };
    for (const [dtype, [make, values]] of Object.entries(dtypes)) {
      for (const reproducible of [false, true]) {
        const scalar = await device.upload(make([9]));
        const op = comm.preMulSum(rank % 2 === 0 ? scalar : 0.5, dtype);
        const data = await device.upload(make([rank + 1, 2]));
        // Not awaited, and disposed at once: the collective must still see it.
        void device.write(scalar, make([0.5]));
        scalar.dispose();
        await Promise.all([comm.allReduce(data, { op, reproducible }), op.dispose()]);
        equal(values(await device.read(data)), [triangle(comm) / 2, size]);
      }
    }
  },

  async 'GPU: buckets, unknown lengths, messages and a custom op'(comm) {
    const { device, rank, size } = comm;
    const own = (length, of = rank) => ints(length, (i) => (of + 1) * (i + 1));
    const list = await Promise.all([3, 0, 70, 5].map((length) => device.upload(own(length))));
    await comm.allReduceBucketed(list, { bucketBytes: 128 });
    for (const buffer of list) equal(await device.read(buffer), own(buffer.length, triangle(comm) - 1));

    const { data } = await comm.allGatherV(await device.upload(own(rank)));
    equal(
      data,
      ranksOf(comm).flatMap((from) => [...own(from, from)]),
    );

    const [from, out] = [(rank + size - 1) % size, device.alloc('i32', 2)];
    await Promise.all([comm.send(await device.upload(own(2)), { to: (rank + 1) % size }), comm.recv(out, { from })]);
    equal(await device.read(out), own(2, from));

    const op = customOp((left, right) => left.set(right), { name: 'last' });
    equal(await device.read(await comm.allReduce(await device.upload(own(2)), { op })), own(2, size - 1));
  },

  async 'GPU: work runs in call order without being awaited'(comm) {
    const { device, rank } = comm;
    // Longer than the pinned chunks together, so that what follows has to wait in line.
    const length = 2_500_000;
    const [long, sum] = [device.alloc('i32', length), device.alloc('i32', 4)];
    void device.write(long, new Int32Array(length).fill(rank + 1));
    void device.reduce('sum', long.subarray(-4), sum);
    void device.reduce('sum', sum, sum, { offset: 1, length: 3 });
    long.dispose();
    const reused = device.alloc('i32', length);
    await comm.allReduce(sum);
    equal(
      await device.read(sum),
      [1, 2, 2, 2].map((times) => times * triangle(comm)),
    );
    equal(await device.read(reused, length - 2), [0, 0]);
    // NCCL is connected by now, so this call would overtake the long fold ahead of it if it did not wait.
    const part = reused.subarray(0, 400_000);
    void device.reduce('sum', part, part);
    void device.write(sum, Int32Array.of(rank + 1));
    equal(await device.read(await comm.allReduce(sum), 0, 1), [triangle(comm)]);
    reused.dispose();
  },

  async 'GPU: a buffer is busy until its handle settles, and its bytes are counted'(comm) {
    if (comm.size === 1) return;
    const buffer = await comm.device.upload(Int32Array.of(comm.rank + 1));
    if (comm.rank === 1) await comm.recvObject({ from: 0 });
    const handle = comm.allReduce(buffer);
    if (comm.rank === 0) {
      throws(() => buffer.dispose(), 'ERR_BUFFER_BUSY');
      await comm.sendObject('go', { to: 1 });
    }
    await handle;
    equal(await comm.device.read(buffer), [triangle(comm)]);
    ok(comm.stats().bytesSent >= 4, 'the data is counted');
  },

  async 'GPU: waitSync waits for the GPU, and for a failure'(comm) {
    if (!comm.capabilities.blocking) return;
    const buffer = await comm.device.upload(Int32Array.of(comm.rank + 1));
    comm.allReduce(buffer).waitSync();
    equal(comm.allGather(buffer).waitSync(), Array(comm.size).fill(triangle(comm)));
    const pair = await comm.dup();
    const handle = pair.scan(buffer);
    pair.abort('enough');
    throws(() => handle.waitSync(), 'ERR_ABORTED', 'enough');
    await pair.close();
  },

  async 'GPU: a split has its own order, beside its parent'(comm) {
    const { device, rank } = comm;
    const half = await comm.split({ color: rank % 2, key: -rank });
    const [a, b] = await Promise.all([0, 1].map(() => device.upload(Int32Array.of(rank + 1))));
    const [gathered] = await Promise.all([half.allGather(a), comm.allReduce(b)]);
    equal([gathered, await device.read(b)], [half.parentRanks.map((other) => other + 1), [triangle(comm)]]);
    await half.close();
  },

  async 'GPU: ranks may call on several communicators in any order'(comm) {
    const { device, rank, size } = comm;
    const own = () => device.upload(Int32Array.of(rank + 1));
    // Each pair of neighbours has a communicator, so the pairs of a ring could all wait for each other.
    const groups = [comm, await comm.dup()];
    for (let first = 0; first < Math.min(size, 3) && size > 2; first++) {
      const pair = await comm.split({ color: rank === first || rank === (first + 1) % size ? 0 : null });
      if (pair !== null) groups.push(pair);
    }
    const sumOf = (group) => (group === comm ? ranksOf(comm) : group.parentRanks).reduce((sum, r) => sum + r + 1, 0);
    for (let round = 0; round < 4; round++) {
      const order = groups.map((_, i) => groups[(i + rank + round) % groups.length]);
      const calls = [...order, ...order];
      const buffers = await Promise.all(calls.map(own));
      const options = round % 2 === 0 ? {} : { algorithm: 'ring' };
      await Promise.all(calls.map((group, i) => group.allReduce(buffers[i], options)));
      for (const [i, group] of calls.entries()) equal(await device.read(buffers[i]), [sumOf(group)]);
    }
    await Promise.all(groups.slice(1).map((group) => group.close()));
  },

  async 'GPU: an abort ends pending calls, and shrink gives a communicator that works'(comm) {
    const { device, rank, size } = comm;
    const buffer = await device.upload(Int32Array.of(rank + 1));
    const handles = Array.from({ length: 200 }, () => comm.allGather(buffer));
    if (rank === size - 1) await handles[1].then(() => comm.abort('the test'));
    await rejects(Promise.all(handles), 'ERR_ABORTED', 'the test');
    await Promise.allSettled(handles);
    const next = await comm.shrink();
    equal(await device.read(await next.allReduce(buffer)), [triangle(comm)]);
    await next.close();
  },

  async 'GPU: a rank may close long before its peers'(comm) {
    const group = await comm.dup();
    const sum = await group.allReduce(await comm.device.upload(Int32Array.of(comm.rank + 1)));
    if (comm.rank === 0) await group.close();
    await comm.barrier();
    await sleep(10);
    equal(await comm.device.read(sum), [triangle(comm)]);
    await group.close();
  },

  async 'GPU: ranks must agree on where their buffers are'(comm) {
    if (comm.size === 1) return;
    const data = (comm.rank === 0 ? comm.device : tensorDevice(toyLibrary().adapter)).alloc('f32', 4);
    await rejects(comm.allReduce(data), 'ERR_MISMATCH', 'sum, on the GPU', 'sum, on a device');
  },

  async "GPU: another library's pointer is wrapped without a copy"(comm) {
    const { device, rank } = comm;
    const owner = await device.upload(Int32Array.of(0, rank + 1, 7));
    const address = device.addressOf(owner);
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const wrapped = device.wrap(address + 4n, 'i32', 1, { release });
    const handle = comm.allReduce(wrapped);
    throws(() => device.read(owner), 'ERR_BUFFER_BUSY');
    await handle;
    wrapped.dispose();
    await released;
    equal([await device.read(owner), typeof device.stream], [[0, triangle(comm), 7], 'bigint']);
    throws(() => device.wrap(address + 1n, 'i32', 1), 'ERR_INVALID_ARGUMENT', 'aligned');
    throws(() => device.wrap(address, 'i32', 2 ** 40), 'ERR_INVALID_ARGUMENT', 'the allocation has only');
    throws(() => device.wrap(4096, 'i32', 1), 'ERR_INVALID_ARGUMENT', 'the driver knows');
    throws(() => comm.allReduce(wrapped), 'ERR_INVALID_ARGUMENT', 'disposed');
    throws(() => device.alloc('f32', 2 ** 45), 'ERR_OUT_OF_MEMORY', 'GPU');
  },

  async 'GPU: an array from alloc is uploaded, and freed while that is pending'(comm) {
    const array = comm.alloc('i32', 50_001).fill(comm.rank + 3);
    const uploading = comm.device.upload(array.subarray(1));
    comm.free(array);
    equal(await comm.device.read(await uploading, 49_998), [comm.rank + 3, comm.rank + 3]);
  },
};
