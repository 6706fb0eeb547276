// What waits for the GPU and what does not, and memory that others own.
import { equal, ok, rejects, sleep, throws } from '@tutti/conformance/internal';
import * as cu from '@tutti/native-cuda/bindings';
import { prepareBusy, withDriver } from './busy.js';

const triangle = ({ size }) => (size * (size + 1)) / 2;
const isStaged = (comm) => comm.selection.details.transport.startsWith('staged');
const ownRank = (comm) => comm.device.upload(Int32Array.of(comm.rank + 1));
const MIB = 2 ** 20;

export default {
  async 'GPU: closing or aborting a communicator does not hold the thread while the GPU works'(comm) {
    for (const abort of [false, true]) {
      const group = await comm.dup();
      await group.allReduce(await ownRank(comm));
      const busy = await prepareBusy(comm);
      await comm.barrier();
      busy.start();
      if (abort) group.abort('the test');
      await group.close();
      await comm.barrier();
      await sleep(50);
      const { isOver } = busy;
      await busy.finish();
      ok(!isOver, 'the event loop ran meanwhile');
    }
  },

  async "GPU: more calls than the driver's queue holds return at once, and run in order"(comm) {
    if (comm.rank !== 0) return;
    const { device } = comm;
    const [one, sum, busy] = [await ownRank(comm), device.alloc('i32', 1), await prepareBusy(comm)];
    busy.start();
    for (let i = 0; i < 1500; i++) void device.reduce('sum', one, sum);
    await sleep(1);
    const { isOver } = busy;
    await busy.finish();
    equal([isOver, await device.read(sum)], [false, [1500]]);
  },

  async 'GPU: a collective does not wait for work that the device is given after the call'(comm) {
    if (isStaged(comm)) return;
    for (const options of [{}, { op: 'or' }]) {
      const [buffer, busy] = [await ownRank(comm), await prepareBusy(comm)];
      await comm.allReduce(await ownRank(comm), options);
      // The others cannot agree on the call until after their devices are busy.
      if (comm.rank === 0) for (let i = 1; i < comm.size; i++) await comm.recvObject({ from: i });
      const handle = comm.allReduce(buffer, options);
      busy.start();
      if (comm.rank > 0) await comm.sendObject('busy', { to: 0 });
      await handle;
      const { isOver } = busy;
      await busy.finish();
      ok(!isOver, 'the collective ended first');
    }
  },

  async 'GPU: calls that are queued together settle in order, with calls of every other kind among them'(comm) {
    const { device, rank } = comm;
    const buffers = await Promise.all(
      Array.from({ length: 150 }, (_, i) => device.upload(Int32Array.of(i * (rank + 1)))),
    );
    const [order, onHost] = [[], Int32Array.of(rank + 1)];
    const call = (buffer, i) => {
      if (i === 70) return comm.allReduce(onHost);
      if (i === 80) return comm.allReduce(buffer.subarray(0, 0));
      if (i === 90) return comm.allGather(buffer);
      return comm.allReduce(buffer, i % 7 === 0 ? { algorithm: 'ring' } : {});
    };
    await Promise.all(buffers.map((buffer, i) => call(buffer, i).then(() => order.push(i))));
    equal([order, onHost], [[...buffers.keys()], [triangle(comm)]]);
    const sums = await Promise.all(buffers.map(async (buffer) => (await device.read(buffer))[0]));
    equal(
      sums,
      order.map((i) => i * ([70, 80, 90].includes(i) ? rank + 1 : triangle(comm))),
    );
  },

  async 'GPU: a mismatch behind launched calls is named by its own number'(comm) {
    if (comm.size === 1) return;
    const group = await comm.dup();
    const handles = [1, 1, 1, comm.rank === 0 ? 1 : 2].map((length) =>
      group.allReduce(comm.device.alloc('f32', length)),
    );
    const settled = Promise.allSettled(handles);
    await rejects(handles[3], 'ERR_MISMATCH', 'collective 4 differs');
    await settled;
    await group.close();
  },

  async 'GPU: a bucket takes buffers of any length at any offset, and leaves their neighbours'(comm) {
    const { device, rank } = comm;
    const whole = await device.upload(Uint8Array.from({ length: 45_000 }, (_, i) => (rank + 1) * i));
    const ends = [1, 2, 5, 40, 41, 41, 50, 99, 103, 700, 711, 40_000, 40_003, 44_999];
    const inside = (i) => ends.findLastIndex((end) => end <= i) % 2 === 0;
    const list = ends.flatMap((end, i) => (i % 2 === 0 ? [whole.subarray(end, ends[i + 1])] : []));
    await comm.allReduceBucketed(list);
    const wanted = Uint8Array.from({ length: 45_000 }, (_, i) => (inside(i) ? triangle(comm) : rank + 1) * i);
    equal(await device.read(whole), wanted);
  },

  async 'GPU: readInto fills a plain array or a pinned one, and checks its arguments'(comm) {
    const { device } = comm;
    const values = Int32Array.from({ length: 20_003 }, (_, i) => 3 * i + comm.rank);
    const [buffer, pinned] = [await device.upload(values), comm.alloc('i32', 20_002)];
    for (const array of [new Int32Array(20_002), pinned]) {
      const part = array.subarray(1, -1);
      ok((await device.readInto(buffer, part, 3)) === part, 'it resolves to the array');
      equal(array, Int32Array.of(0, ...values.subarray(3), 0));
    }
    throws(() => device.readInto(buffer, pinned, 2), 'ERR_INVALID_ARGUMENT', 'device.readInto');
    throws(() => device.readInto(buffer, new Float32Array(1)), 'ERR_INVALID_ARGUMENT', 'device.readInto');
    const receiving = comm.recv(pinned, { from: comm.rank });
    throws(() => device.readInto(buffer, pinned), 'ERR_BUFFER_BUSY');
    await Promise.all([receiving, comm.send(Int32Array.of(1), { to: comm.rank })]);
    comm.free(pinned);
  },

  async 'GPU: wrap takes reserved addresses only as far as they are mapped'(comm) {
    const { device } = comm;
    const location = { type: cu.CU_MEM_LOCATION_TYPE_DEVICE, id: device.ordinal };
    // No rank has a kernel of NCCL's under way, for which unmapping would wait.
    await comm.barrier();
    const base = withDriver(device, (cuda) => {
      const reserved = cuda.cuMemAddressReserve(64 * MIB, 0, 0, 0);
      for (const at of [reserved, reserved + BigInt(2 * MIB)]) {
        const memory = cuda.cuMemCreate(2 * MIB, { type: cu.CU_MEM_ALLOCATION_TYPE_PINNED, location }, 0);
        cuda.cuMemMap(at, 2 * MIB, 0, memory, 0);
        cuda.cuMemRelease(memory);
      }
      cuda.cuMemSetAccess(reserved, 4 * MIB, [{ location, flags: cu.CU_MEM_ACCESS_FLAGS_PROT_READWRITE }]);
      return reserved;
    });
    throws(
      () => device.wrap(base, 'u8', 64 * MIB),
      'ERR_INVALID_ARGUMENT',
      `only ${4 * MIB} from \`address\` are mapped`,
    );
    await new Promise((release) => device.wrap(base + 8n, 'u8', 4 * MIB - 8, { release }).dispose());
    withDriver(device, (cuda) => {
      for (const at of [base, base + BigInt(2 * MIB)]) cuda.cuMemUnmap(at, 2 * MIB);
      cuda.cuMemAddressFree(base, 64 * MIB);
    });
    await comm.barrier();
  },
};
