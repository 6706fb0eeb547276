// Ranks that meet the ways in which NCCL and the driver wait or fail. `data` names the case.
import { existsSync } from 'node:fs';
import { sleep } from '@tutti/conformance/internal';
import { prepareBusy } from '../gpu/busy.js';
import { startCounting, until } from './trace.js';

const MIB = 2 ** 20;

const sumOn = (comm) => comm.allReduce(comm.device.alloc('i32', 1));

function codeOf(call) {
  try {
    call();
    return 'done';
  } catch ({ code }) {
    return code;
  }
}

/** Runs `work` on rank 0 while its kernel waits for rank 1's, which is stalled until rank 0 is done or `stallMs` pass. */
async function whileNcclWaits(comm, stallMs, work) {
  await sumOn(comm);
  const [busy, counts] = [await prepareBusy(comm), startCounting()];
  if (comm.rank === 1) busy.start();
  const pending = sumOn(comm);
  await until(() => counts().nccl > 0);
  let result;
  if (comm.rank === 0) {
    result = await work();
    await comm.sendObject('done', { to: 1 });
  }
  const told = comm.rank === 1 && comm.recvObject({ from: 0 });
  await (stallMs === Infinity ? told : Promise.race([told, sleep(stallMs)]));
  await Promise.all([busy.finish(), pending, told]);
  return { result };
}

/** Rank 0 closes while rank 1 has yet to end their NCCL communicator, which it does once rank 0's process is gone. */
async function closeFirst(comm, end) {
  const group = await comm.dup();
  await sumOn(group);
  const [pid] = await comm.allGatherObject(process.pid);
  const hasEnded = () => !existsSync(`/proc/${pid}`);
  if (comm.rank === 1) {
    await comm.sendObject('blocked', { to: 0 });
    // It blocks, so that it does not hear of an abort either.
    for (let naps = 0; naps < 1500 && !hasEnded(); naps++)
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    const peerEnded = hasEnded();
    await group.close();
    return { peerEnded };
  }
  await comm.recvObject({ from: 1 });
  await end(group);
  // A failed communicator gives its peers less time, which keeps this test short.
  comm.abort('the test');
  await comm.close();
  return {};
}

const CASES = {
  lateDestroy: (comm) => closeFirst(comm, (group) => group.close()),
  lateAbort: (comm) => closeFirst(comm, (group) => (group.abort('the test'), group.close())),

  /** The memory is reused without a wait, as the kernel cannot end before this is done. */
  reuse: (comm) =>
    whileNcclWaits(comm, Infinity, () =>
      [0, 1, 2].map(() => codeOf(() => comm.device.alloc('u8', 258 * MIB).dispose())),
    ),

  otherSize: (comm) =>
    whileNcclWaits(comm, 300, () => [3, 2, 9].map((mib) => codeOf(() => comm.device.alloc('u8', mib * MIB).dispose()))),

  /** The kernel cannot end before `alloc` has given up on it. */
  stuckPeer: (comm) =>
    whileNcclWaits(comm, Infinity, () =>
      [3, 2].map((mib) => codeOf(() => comm.device.alloc('u8', mib * MIB).dispose())),
    ),

  pinned: (comm) =>
    whileNcclWaits(comm, 300, () => [0, 1, 2].map(() => codeOf(() => comm.free(comm.alloc('u8', 20 * MIB))))),

  /** The device has more calls than fit on its stream, and the last of them uses the disposed buffer. */
  async longQueue({ device }) {
    const [long, short] = [device.alloc('u8', 3 * MIB), device.alloc('u8', 1)];
    for (let i = 0; i < 300; i++) void device.reduce('sum', short, long);
    long.dispose();
    return { result: codeOf(() => device.alloc('u8', 2 * MIB)) };
  },

  async dup(comm) {
    await sumOn(comm);
    const other = await comm.dup();
    await sumOn(other);
    await other.close();
    return {};
  },

  firstCall: (comm) => sumOn(comm).then(Object, ({ code, message }) => ({ code, message })),

  /** Counts the votes on the order of launches. */
  async ordering(comm) {
    const { Ballot } = await import('../../dist/nccl/ballot.js');
    const { cast } = Ballot.prototype;
    let votes = 0;
    Ballot.prototype.cast = function (...args) {
      votes++;
      return cast.apply(this, args);
    };
    const inThreeCalls = async () => {
      votes = 0;
      for (let call = 0; call < 3; call++) await sumOn(comm);
      return votes;
    };
    const alone = await inThreeCalls();
    const part = await comm.split({ color: comm.rank === 0 ? 0 : null });
    const beside = await inThreeCalls();
    await part?.close();
    return { alone, beside, aloneAgain: await inThreeCalls() };
  },
};

export default (comm, name) => CASES[name](comm);
