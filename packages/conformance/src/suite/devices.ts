/** Buffers of devices that the backend knows nothing of. A scenario with a `device` parameter can be given any other. */
import {
  customOp,
  tensorDevice,
  type Communicator,
  type Device,
  type DeviceBuffer,
  type TensorDevice,
} from '@tutti/core';
import { plainDevice, toyLibrary } from '../reference/devices.js';
import { passiveDevice } from './passive-device.js';
import { equal, ok, rejects, throws } from './expect.js';
import { exerciseAllOn, exerciseOn } from './on-device.js';
import { foldingEverywhere, ranksOf, type Scenarios } from './scenario.js';

const ints = (length: number, at: (index: number) => number): Int32Array =>
  Int32Array.from({ length }, (_, i) => at(i));
const triangle = ({ size }: Communicator): number => (size * (size + 1)) / 2;

export const devices: Scenarios = {
  async 'every collective takes the buffers of a tensor library, and leaves no tensor behind'(comm) {
    const { adapter, live } = toyLibrary();
    const device = tensorDevice(adapter);
    await exerciseAllOn(comm, device, { count: 11, flavour: 'exact', place: 'in' });
    await exerciseAllOn(comm, device, { count: 5, dtype: 'i64', op: 'min', uneven: true, place: 'fresh' });
    equal(live.size, 0);
  },

  async 'a device reduces, unless the call is reproducible or it lacks the op'(comm) {
    const { adapter, counts } = toyLibrary();
    const device = tensorDevice(adapter);
    const spec = { collective: 'allReduce', count: 2 * comm.size } as const;
    await exerciseOn(comm, device, { ...spec, reproducible: true });
    await exerciseOn(comm, device, { ...spec, op: 'prod', dtype: 'i32' });
    await exerciseOn(comm, device, { ...spec, op: 'preMulSum', dtype: 'i32', sides: ['out'] });
    equal(counts.combined, 0);
    await exerciseOn(comm, device, { ...spec, op: 'avg', flavour: 'exact', ...foldingEverywhere(comm) });
    equal(counts.combined, comm.size - 1);
  },

  async 'a custom op, buckets, unknown lengths and a scalar work on a device'(comm, device: Device = plainDevice()) {
    const { rank, size } = comm;
    const upload = (length: number): Promise<DeviceBuffer<'i32'>> =>
      device.upload(ints(length, (i) => (rank + 1) * (i + 1)));
    const sums = (length: number): Int32Array => ints(length, (i) => triangle(comm) * (i + 1));
    const list = [await upload(3), ints(2, (i) => (rank + 1) * (i + 1)), await upload(0), await upload(5)] as const;
    ok((await comm.allReduceBucketed(list)) === list, 'the list is returned');
    equal([await device.read(list[0]), list[1], await device.read(list[3])], [sums(3), sums(2), sums(5)]);

    const { data, counts } = await comm.allGatherV(await upload(rank));
    equal(
      [data, counts],
      [ranksOf(comm).flatMap((from) => [...ints(from, (i) => (from + 1) * (i + 1))]), ranksOf(comm)],
    );

    const last = customOp<Int32Array>((left, right) => left.set(right), { name: 'last', width: 2 });
    equal(await device.read(await comm.allReduce(await upload(2), { op: last, ...foldingEverywhere(comm) })), [
      size,
      2 * size,
    ]);

    const scalar = await upload(1);
    const op = comm.preMulSum(rank === 0 ? scalar : 2 * (rank + 1), 'i32');
    await device.write(scalar, Int32Array.of(2));
    equal(await comm.allReduce(Int32Array.of(1), { op }), [2 * triangle(comm)]);
  },

  async 'messages go from and to a device, in order among others'(comm, device: Device = plainDevice()) {
    const { rank, size } = comm;
    const to = (rank + 1) % size;
    const from = (rank + size - 1) % size;
    const data = await device.upload(Int32Array.of(rank, 7));
    const out = device.alloc('i32', 3);
    const plain = new Int32Array(2);
    const [, , first, second] = await Promise.all([
      comm.send(data, { to }),
      comm.send(Int32Array.of(rank + 50), { to }),
      comm.recv(plain, { from }),
      comm.recv(out.subarray(1), { from }),
    ]);
    equal(
      [first.count, plain, second, await device.read(out)],
      [2, [from, 7], { from, tag: 0, count: 1 }, [0, from + 50, 0]],
    );
  },

  async 'the bytes of a device are busy while an operation has them'(
    comm,
    device: Device = tensorDevice(toyLibrary().adapter),
  ) {
    const buffer = await device.upload(ints(4, () => comm.rank + 1));
    const handle = comm.allReduce(buffer.subarray(0, 2));
    for (const call of [
      () => comm.broadcast(buffer.subarray(1), { root: 0 }),
      () => comm.send(buffer, { to: 0 }),
      () => comm.compose({ name: 'reader', reads: [buffer] }, function* () {}),
      () => device.read(buffer),
      ...('export' in device ? [() => (device as TensorDevice<unknown>).export(buffer)] : []),
      () => buffer.dispose(),
    ]) {
      throws(call, 'ERR_BUFFER_BUSY', 'allReduce');
    }
    const behind = comm.barrier();
    for (const pending of [handle, behind]) throws(() => pending.waitSync(), 'ERR_UNSUPPORTED', 'await');
    await device.write(buffer, Int32Array.of(9), 3);
    await Promise.all([handle, behind]);
    equal(await device.read(buffer), [triangle(comm), triangle(comm), comm.rank + 1, 9]);
  },

  async 'beside a device that has no reductions, other ranks may pass arrays'(comm, device: Device = passiveDevice()) {
    const { rank } = comm;
    const sides = ([['data', 'out'], [], ['out'], ['data']] as const)[rank % 4];
    // The values round, so the results are right only if they are folded in rank order, as arrays are by default.
    await exerciseAllOn(comm, device, { count: 11, sides });
    await exerciseAllOn(comm, device, { count: 5, uneven: true, sides });
    await exerciseOn(comm, device, { collective: 'allReduce', count: 40_001, op: 'avg', place: 'out', sides });
    await exerciseOn(comm, device, { collective: 'allReduce', count: 3, op: 'preMulSum', place: 'out', sides });

    const arrays = [3, 2, 0, 5].map((length) => ints(length, (i) => (rank + 1) * (i + 1)));
    const isMoved = (i: number): boolean => rank !== 1 && (rank + i) % 3 !== 0;
    const list = await Promise.all(arrays.map(async (array, i) => (isMoved(i) ? device.upload(array) : array)));
    await comm.allReduceBucketed(list);
    const last = customOp<Int32Array>((left, right) => left.set(right), { name: 'last' });
    await comm.allReduce(list[2], { op: last, ...foldingEverywhere(comm) });
    for (const [i, one] of list.entries()) {
      const sums = ints(arrays[i].length, (k) => triangle(comm) * (k + 1));
      equal(one instanceof Int32Array ? one : await device.read(one), sums);
    }
  },

  async 'ranks must agree on the kind of memory'(comm) {
    if (comm.size === 1) return;
    const data = comm.rank === 0 ? plainDevice().alloc('f32', 4) : new Float32Array(4);
    await rejects(
      comm.allReduce(data),
      'ERR_MISMATCH',
      'allReduce(f32 x 4, sum, on a device)',
      'allReduce(f32 x 4, sum)',
    );
  },

  async 'a device that throws fails the operation on every rank, and leaks nothing'(comm) {
    const cause = new Error('the device is lost');
    const device = plainDevice((method) => {
      if (comm.rank === 0 && method === (comm.size > 1 ? 'reduce' : 'read')) throw cause;
    });
    const error = await rejects(comm.allReduce(device.alloc('f32', 100)), 'ERR_ABORTED', 'the device is lost');
    equal([error.ranks, error.cause === cause, device.live], [[0], comm.rank === 0, 1]);
  },
};
