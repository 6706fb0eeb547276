// Ranks on one GPU that fail or die while rank 0's kernel, which is stalled, has yet to fold their buffers.
import { existsSync } from 'node:fs';
import { sleep } from '@tutti/conformance/internal';
import { CU_STREAM_WAIT_VALUE_EQ } from '@tutti/native-cuda/bindings';
import { prepareBusy, withDriver } from '../gpu/busy.js';
import { startCounting, until } from './trace.js';

const codeOf = (handle) =>
  handle.then(
    () => 'done',
    ({ code }) => code,
  );
const die = (mode) => (mode === 'threads' ? process.exit(1) : process.kill(process.pid, 'SIGKILL'));

/** Returns once rank 0 has launched the call. */
async function launch(comm, side, buffer) {
  const counts = startCounting();
  const outcome = { code: undefined };
  outcome.settled = codeOf(comm.allReduce(buffer)).then((code) => (outcome.code = code));
  if (comm.rank === 0) await until(() => counts().fold > 0);
  await side.barrier();
  return outcome;
}

const FAULTS = {
  /** A handle rejects after 5 seconds whatever the device does, and its memory must still not be used again. */
  async abort(comm, side, buffer) {
    const { device, rank } = comm;
    const busy = await prepareBusy(comm);
    if (rank === 0) busy.start();
    const outcome = await launch(comm, side, buffer);
    if (rank === 1) comm.abort('the test');
    await sleep(200);
    const early = outcome.code;
    await outcome.settled;
    const address = device.addressOf(buffer);
    buffer.dispose();
    const next = rank === 1 ? await device.upload(Int32Array.of(7)) : undefined;
    await side.barrier();
    await busy.finish();
    if (rank === 0) await sleep(100);
    await side.barrier();
    if (rank === 0) return { early, code: outcome.code };
    let reused = false;
    await until(() => (reused ||= device.addressOf(device.alloc('i32', 1)) === address));
    return { early, code: outcome.code, reused, next: [...(await device.read(next))] };
  },

  async followerDies(comm, side, buffer, mode) {
    const busy = await prepareBusy(comm);
    const [, pid] = await side.allGatherObject(process.pid);
    if (comm.rank === 0) busy.start();
    const outcome = await launch(comm, side, buffer);
    if (comm.rank === 1) die(mode);
    await until(() => comm.error !== undefined && (mode === 'threads' || !existsSync(`/proc/${pid}`)));
    await busy.finish();
    await outcome.settled;
    const next = await comm.shrink();
    const [after] = await comm.device.read(await next.allReduce(await comm.device.upload(Int32Array.of(5))));
    await next.close();
    return { code: outcome.code, after };
  },

  /** A thread's kernels outlive it. Its stream is stalled on a word of rank 1's, who can therefore let it go. */
  async leaderDies(comm, side, buffer, mode) {
    const { device, rank } = comm;
    const word = comm.alloc('u32', 2 ** 14);
    const own = withDriver(device, (cuda) => cuda.cuMemHostGetDevicePointer(word, 0));
    const address = mode === 'threads' ? await side.broadcastObject(own, { root: 1 }) : own;
    if (rank === 0)
      withDriver(device, (cuda, stream) => cuda.cuStreamWaitValue32(stream, address, 1, CU_STREAM_WAIT_VALUE_EQ));
    const outcome = await launch(comm, side, buffer);
    if (rank === 0) die(mode);
    await until(() => comm.error !== undefined);
    await sleep(200);
    const early = outcome.code;
    word[0] = 1;
    await outcome.settled;
    return { early, code: outcome.code };
  },

  /** Memory that rank 0 has mapped is freed only once it has unmapped it. */
  async full(comm) {
    const { device } = comm;
    for (const bytes of [3e6, 2e6, 3e6]) {
      let buffer;
      await until(() => {
        try {
          return (buffer ??= device.alloc('u8', bytes));
        } catch ({ code }) {
          return code !== 'ERR_OUT_OF_MEMORY';
        }
      });
      await comm.broadcast(buffer, { root: 0 });
      buffer.dispose();
    }
    return { code: 'done' };
  },
};

export default async function main(comm, data) {
  const [fault, mode] = data.split(' ');
  const side = await comm.dup();
  const result = await FAULTS[fault](comm, side, await comm.device.upload(Int32Array.of(comm.rank + 1)), mode);
  await side.close();
  return result;
}
