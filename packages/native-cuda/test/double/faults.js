// Ranks that meet the faults that the double injects. `data` names the fault.
import { sleep } from '@tutti/conformance/internal';

/** The lengths at which the double's allreduce fails on rank 1. */
const LENGTHS = { async: 6661, hang: 6662, call: 6663, kill: 6662, exit: 6662 };

async function sumOn(comm) {
  const sum = await comm.allReduce(await comm.device.upload(Int32Array.of(comm.rank + 1)));
  return (await comm.device.read(sum))[0];
}

export default async function main(comm, fault) {
  const { device, rank } = comm;
  const other = await comm.dup();
  await Promise.all([sumOn(comm), sumOn(other)]);
  await other.barrier();
  const [buffer, spare] = [device.alloc('f32', LENGTHS[fault]), comm.alloc('u8', 2 ** 16)];
  const op = comm.preMulSum(2, 'f32');
  const timeoutMs = fault === 'hang' ? 600 : 30_000;
  // The second is launched behind the first, and the third only waits.
  const handles = [comm.allReduce(buffer, { op, timeoutMs }), comm.allReduce(device.alloc('f32', 1)), comm.barrier()];
  const settled = Promise.allSettled(handles);
  if (LENGTHS[fault] === LENGTHS.hang) await sleep(150);
  // It must not be unpinned while a kernel waits.
  comm.free(spare);
  if (fault === 'kill' && rank === 1) process.kill(process.pid, 'SIGKILL');
  if (fault === 'exit' && rank === 1) process.exit(1);
  const [{ reason }, ...later] = await settled;
  buffer.dispose();
  await op.dispose();
  const beside = fault === 'kill' || fault === 'exit' ? undefined : await sumOn(other);
  const next = await comm.shrink();
  const after = await sumOn(next);
  await Promise.all([next.close(), other.close()]);
  const { code, ranks, message } = reason;
  return { code, ranks, message, same: later.every((one) => one.reason === reason), beside, after };
}
