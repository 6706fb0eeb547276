// Three ranks. One is paused while it writes another's memory, and resumes after that one has failed.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';
import { checkTransport } from './transport.js';

const [WRITER, BYSTANDER, TARGET] = [0, 1, 2];
const LENGTH = 3 * 2 ** 21;
const THIRD = LENGTH / 3;
const RESTORED = -7;
const LIMIT = { timeoutMs: 150 };

function spinUntil(condition) {
  for (const end = Date.now() + 30_000; !condition();) if (Date.now() > end) throw new Error(`Never: ${condition}`);
}

/** With these, ranks wait for each other without advancing their pending calls. */
async function flagsOf(world) {
  const win = await world.window('i32', 3);
  const { local } = win;
  const nap = new Int32Array(new SharedArrayBuffer(4));
  let step = 0;
  return {
    next: () => step++,
    raise: () => win.all.post('swap', world.rank, step),
    see: (rank) => spinUntil(() => Atomics.load(local, rank) === step || !Atomics.wait(nap, 0, 0, 1)),
  };
}

const BY_SIGNAL = {
  pause(pid) {
    process.kill(pid, 'SIGSTOP');
    spinUntil(() => /\) T /.test(readFileSync(`/proc/${pid}/stat`, 'latin1')));
  },
  resume: (pid) => process.kill(pid, 'SIGCONT'),
};

/** A thread cannot be paused. It is still at work when its peer aborts, and so are the progress threads. */
const BY_ABORT = { pause: (_, comm) => comm.abort(), resume() {} };

const outcomeOf = (handle) =>
  handle.then(
    () => 'resolved',
    () => 'rejected',
  );
const countOthers = (array, value) => array.reduce((count, one) => count + (one !== value), 0);
const isBeingWritten = (array) => {
  for (let i = 1; i < array.length; i += 4099) if (Atomics.load(array, i) !== 0) return true;
  return false;
};

const UNEVEN = [THIRD - 5, THIRD, THIRD + 5];
const COLLECTIVES = {
  allReduce: (comm, data, out, limit) => comm.allReduce(data, { out, ...limit }),
  reduce: (comm, data, out, limit) =>
    comm.reduce(data, { root: TARGET, ...(comm.rank === TARGET && { out }), ...limit }),
  broadcast: (comm, data, out, limit) =>
    comm.broadcast(comm.rank === BYSTANDER ? data : out, { root: BYSTANDER, ...limit }),
  allGather: (comm, data, out, limit) => comm.allGather(data.subarray(0, THIRD), { out, ...limit }),
  'allGather with counts': (comm, data, out, limit) =>
    comm.allGather(data.subarray(0, UNEVEN[comm.rank]), { out, counts: UNEVEN, ...limit }),
  gather: (comm, data, out, limit) =>
    comm.gather(data.subarray(0, THIRD), { root: TARGET, ...(comm.rank === TARGET && { out }), ...limit }),
  scatter: (comm, data, out, limit) =>
    comm.scatter(comm.rank === BYSTANDER ? data : undefined, {
      root: BYSTANDER,
      out: out.subarray(1, THIRD + 1),
      ...limit,
    }),
  reduceScatter: (comm, data, out, limit) => comm.reduceScatter(data, { out: out.subarray(1, THIRD + 1), ...limit }),
  allToAll: (comm, data, out, limit) => comm.allToAll(data, { out, ...limit }),
  scan: (comm, data, out, limit) => comm.scan(data, { out, ...limit }),
};

/** The others only announce the call, so the writer does their shares too. */
async function collective({ world, flags, writer, pauser, data, out }, call) {
  const comm = await world.dup();
  if (world.rank === WRITER) [BYSTANDER, TARGET].forEach(flags.see);
  const outcome = outcomeOf(call(comm, data, out, world.rank === TARGET ? LIMIT : {}));
  if (world.rank !== WRITER) flags.raise();
  if (world.rank === BYSTANDER) flags.see(WRITER);
  if (world.rank === TARGET) {
    spinUntil(() => isBeingWritten(out));
    pauser.pause(writer, comm);
    await outcome;
    for (const array of [data, out]) array.fill(RESTORED);
    pauser.resume(writer);
  }
  const result = await outcome;
  if (world.rank === WRITER) flags.raise();
  await world.barrier();
  await comm.close();
  return { result, changed: world.rank === TARGET ? countOthers(out, RESTORED) : 0 };
}

const INDICES = Int32Array.from({ length: THIRD }, (_, i) => 2 * THIRD + ((i * 4099) % THIRD));
const inWindow = (access) => ({ open: (comm) => comm.window('i32', THIRD), access });
const inArray = (access) => ({ open: (comm) => comm.array('i32', LENGTH), access });
const ACCESSES = {
  put: inWindow((win, data) => win.at(TARGET).put(data, 0)),
  accumulate: inWindow((win, data) => win.at(TARGET).accumulate('add', data, 0)),
  atomic: inWindow((win) => win.at(TARGET).atomic('add', 1, 1)),
  post: inWindow((win) => {
    for (let i = 0; i < 100_000; i++) win.at(TARGET).post('add', 1, 1);
    return win.flush();
  }),
  'array.update': inArray((array) => array.update('add', INDICES, 1)),
  'array.write': inArray((array, data) => array.write(2 * THIRD, data)),
};

/** The target then writes its own part, or with `reallocates` closes, and allocates the same memory again. */
async function access({ world, writer, pauser, data }, { open, access }, reallocates) {
  const comm = await world.dup();
  const win = await open(comm);
  let mine = win.local;
  const repeat = async () => {
    for (;;) await access(win, data.subarray(0, THIRD));
  };
  if (world.rank === TARGET) {
    spinUntil(() => isBeingWritten(mine));
    pauser.pause(writer, comm);
  }
  const result = await outcomeOf(world.rank === WRITER ? repeat() : comm.barrier(world.rank === TARGET ? LIMIT : {}));
  if (world.rank === TARGET) {
    if (reallocates) {
      await comm.close();
      const { byteOffset } = mine;
      mine = world.alloc('i32', THIRD);
      if (Math.abs(mine.byteOffset - byteOffset) > 65_536) throw new Error('The part was not freed.');
    }
    mine.fill(RESTORED);
    pauser.resume(writer);
  }
  await world.barrier();
  const changed = world.rank === TARGET ? countOthers(mine, RESTORED) : 0;
  if (world.rank === TARGET && reallocates) world.free(mine);
  await comm.close();
  return { result, changed };
}

/** Here the paused rank reads. The target lends it a message, gives up, and changes the bytes. */
async function lent({ world, writer: reader, pauser, data }) {
  const comm = await world.dup();
  // The sender can see this receive begin, because it lands in a window.
  const win = await world.window('i32', world.rank === WRITER ? LENGTH : 0);
  let result = 'rejected';
  if (world.rank === WRITER) result = await outcomeOf(comm.recv(win.local, { from: TARGET }));
  if (world.rank === TARGET) {
    await sleep(10);
    const sent = outcomeOf(comm.send(data, { to: WRITER, ...LIMIT }));
    spinUntil(() => win.at(WRITER).load(0).waitSync() !== 0);
    pauser.pause(reader, comm);
    result = await sent;
    data.fill(RESTORED);
    pauser.resume(reader);
  }
  await world.barrier();
  const changed = world.rank === WRITER && result === 'resolved' ? countOthers(win.local, TARGET + 1) : 0;
  await Promise.all([win.close(), comm.close()]);
  return { result, changed };
}

const SCENARIOS = [
  ...Object.entries(COLLECTIVES).map(([name, call]) => [name, (bench) => collective(bench, call)]),
  ...Object.entries(ACCESSES).map(([name, how]) => [name, (bench) => access(bench, how, false)]),
  ['put, and the memory is allocated again', (bench) => access(bench, ACCESSES.put, true)],
  ['a lent message', lent],
];
export const NAMES = SCENARIOS.map(([name]) => name);

/** On any transport: a rank is paused somewhere in a run of long calls, and its peers give up and reuse their arrays. */
async function anywhere(world, writer, pauser) {
  const data = world.alloc('i32', THIRD);
  const comm = await world.dup();
  await comm.allReduce(data);
  const paused = world.rank === TARGET && sleep(30).then(() => pauser.pause(writer));
  const error = await (async () => {
    for (;;) await comm.allReduce(data.fill(1), { timeoutMs: 500 });
  })().catch(({ code }) => code);
  data.fill(RESTORED);
  if (paused) await paused.then(() => pauser.resume(writer));
  await world.barrier();
  await sleep(50);
  await comm.close();
  return { error, changed: countOthers(data, RESTORED) };
}

/** By scenario: each rank's outcome, the elements that changed late, and those that a later allReduce got wrong. */
export default async function paused(world, { isAnywhere, names = NAMES }) {
  const pauser = isMainThread ? BY_SIGNAL : BY_ABORT;
  const writer = (await checkTransport(world).allGather(process.pid))[WRITER];
  if (isAnywhere) return anywhere(world, writer, pauser);
  const [data, out] = [world.alloc('i32', LENGTH), world.alloc('i32', LENGTH)];
  const bench = { world, flags: await flagsOf(world), writer, pauser, data, out };
  const report = {};
  for (const [name, run] of SCENARIOS.filter(([name]) => names.includes(name))) {
    // On a busy machine the call may be over before the pause, and is then made again.
    for (let tries = 0; tries < 20 && report[name]?.results.includes('resolved') !== false; tries++) {
      bench.flags.next();
      data.fill(world.rank + 1);
      out.fill(0);
      const all = await world.allGatherObject(await run(bench));
      const changed = all.reduce((sum, one) => sum + one.changed, report[name]?.changed ?? 0);
      await world.allReduce(data.fill(world.rank + 1), { out });
      const wrongLater = await world.allReduce(countOthers(out, 6));
      report[name] = { results: all.map(({ result }) => result), changed, wrongLater };
    }
  }
  return report;
}
