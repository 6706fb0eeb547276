// Calls in which some ranks have the buffers of a device without reductions, and the others arrays.
import { equal, exerciseAllOn, exerciseOn, passiveDevice } from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

export default async function (comm) {
  checkTransport(comm);
  const device = passiveDevice();
  const sides = comm.rank === 1 ? [] : ['data', 'out'];
  for (const place of ['in', 'fresh']) await exerciseAllOn(comm, device, { count: 7, place, sides });
  await exerciseAllOn(comm, device, { count: 0, sides });
  await exerciseAllOn(comm, device, { count: 70_001, dtype: 'f64', place: 'in', sides });
  await exerciseAllOn(comm, device, { count: 70_001, dtype: 'f64', uneven: true, sides });
  for (const algorithm of ['direct', 'rs-ag', 'bruck'])
    for (const count of [0, 23]) await exerciseOn(comm, device, { collective: 'allReduce', algorithm, count, sides });

  // Many calls are pending at once, so a rank with arrays runs ahead of the others.
  const arrays = Array.from({ length: 40 }, (_, i) => new Int32Array(i % 3 === 0 ? 300_000 : 2).fill(i + comm.rank));
  const isMoved = (i) => comm.rank !== 1 && i % 4 !== comm.rank;
  const buffers = await Promise.all(arrays.map((array, i) => (isMoved(i) ? device.upload(array) : array)));
  await Promise.all(buffers.map((buffer) => comm.allReduce(buffer)));
  for (const [i, buffer] of buffers.entries()) {
    const sums = isMoved(i) ? await device.read(buffer) : buffer;
    equal([...new Set(sums)], [3 * i + 3]);
  }

  // A scalar on the device holds its call back, and the calls behind it must not overtake it.
  const scalar = Int32Array.of(comm.rank + 1);
  const op = comm.preMulSum(comm.rank === 1 ? scalar[0] : await device.upload(scalar), 'i32');
  const [onDevice, onHost] = [await device.upload(Int32Array.of(1)), Int32Array.of(2)];
  const all = [comm.allReduce(onHost, { op }), comm.allReduce(1), comm.allReduce(onDevice, { op }), comm.allReduce(2)];
  await Promise.all(all);
  equal([onHost, await all[1], await device.read(onDevice), await all[3]], [[12], 3, [6], 6]);
  return comm.rank;
}
