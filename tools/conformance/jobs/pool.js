// The module of a pool, in Node and in a browser.
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
function die() {
  if (!globalThis.process) globalThis.close();
  else if (process.getBuiltinModule('node:worker_threads').isMainThread) process.kill(process.pid, 'SIGKILL');
  else process.exit(9);
}

let kept;
let setUps = 0;

export default async function (comm, data) {
  if (comm.rank === data?.throwsOn) throw new RangeError('no shard');
  if (comm.rank === data?.diesOn) die();
  // A replacement takes long over its shard, while the others wait for it in `window`.
  if (data?.slowAfter && process.getBuiltinModule('node:fs').existsSync(data.slowAfter) && setUps === 0)
    for (const end = Date.now() + data.ms; Date.now() < end;);
  setUps++;
  kept = { comm, data, counter: await comm.window('i32', 1) };
}

export const notAMethod = 3;
export const whoAmI = ({ rank, size }) => ({ rank, size, setUps, data: kept.data });
export const echo = (_, value) => value;
export const sum = (comm, number) => comm.allReduce(number + comm.rank);
export const nap = (comm, ms) => sleep(ms).then(() => comm.rank);
export const tally = () => kept.counter.at(0).fetch('add', 0, 1);
export const transport = (comm) => comm.selection.details.transport;
export const unclonable = () => () => 1;
export const collectiveCount = (comm) => comm.barrier().then(() => comm.stats().calls);
export const callsInit = async () => (await import('@tutti/core')).init();

export const shuffleOn = (comm, name) => comm.shuffle({ name: [name] }, [0]);

export async function probeSelf(comm) {
  await comm.send(new Int8Array(3), { to: comm.rank });
  const { count } = await comm.probe({ from: comm.rank });
  return (await comm.recv(new Int8Array(count), { from: comm.rank })).count;
}

export async function twoSteps(comm, number) {
  const first = await comm.allReduce(number);
  await sleep(Math.random() * 2);
  return first + (await comm.allReduce(new Float64Array(1 + (number % 5)).fill(number)))[0];
}

export function scribble(comm, array) {
  array[0] += comm.rank;
  return {
    first: array[0],
    last: array.at(-1),
    isOwn: array.buffer instanceof ArrayBuffer && array.buffer.byteLength === array.byteLength,
  };
}

/** The others wait for it in a collective. */
export async function throwOn(comm, ranks) {
  if (ranks.includes(comm.rank)) throw Object.assign(new RangeError(`boom ${comm.rank}`), { code: 'E_MINE' });
  await comm.barrier();
}

export async function stall(comm) {
  if (comm.rank === 0) await new Promise(() => {});
  await comm.barrier();
}

export async function spoil(comm, how) {
  if (how === 'close') await comm.close();
  else if (how === 'abort') comm.abort();
  else if (comm.rank === 0) void comm.allReduce(1);
}

export async function dieOn(comm, rank, how) {
  if (comm.rank === rank && how === 'uncaught')
    setTimeout(() => {
      throw new Error('stray');
    });
  else if (comm.rank === rank) die();
  await new Promise(() => {});
}

/** One of many requests. It notes each run where that outlives this rank. */
export async function request(comm, { id, log, fate, isAll, ballast }) {
  process.getBuiltinModule('node:fs').appendFileSync(log, `${id} ${isAll ? comm.rank : ''}\n`);
  if (fate === 'kill' && (!isAll || comm.rank === 1)) die();
  if (fate === 'throw' && (!isAll || comm.rank === id % comm.size)) throw new Error(`request ${id}`);
  if (fate === 'cancel' || id % 7 === 0) await sleep(fate === 'cancel' ? 20 : 1);
  return isAll ? comm.allReduce(id) : id + ballast.length;
}

export function spinOn(comm, rank) {
  while (comm.rank === rank);
}

export const decode = (_, text) => atob(text);
export const allocated = (comm) => comm.alloc('i32', 2).fill(comm.rank);
export const count = (_, { counter }) => void Atomics.add(counter, 0, 1);
export const shared = (_, length) => (kept.shared = new Int32Array(new SharedArrayBuffer(4 * length)));
export const readShared = () => kept.shared[0];

/** Rank 0 receives one of the others' messages, and leaves the rest. */
export async function firstAnswer(comm, request) {
  if (comm.rank === 0) return (await comm.recvObject({ from: 'any' })).value;
  await sleep(5 * comm.rank);
  await comm.sendObject(request, { to: 0 });
}

/** Every message is received, in each of the ways that there are. It returns how many calls its communicator has had. */
export async function passRound(comm) {
  const [to, from] = [(comm.rank + 1) % comm.size, (comm.rank + comm.size - 1) % comm.size];
  for (const length of [1, 100_000]) {
    const [data, out] = [new Int32Array(length), new Int32Array(length)];
    await comm.sendRecv(data, out, { to, from });
    await Promise.all([comm.send(data, { to }), comm.probe({ from }), comm.recv(out, { from })]);
    await Promise.all([comm.recvObject({ from }), comm.sendObject(data, { to })]);
  }
  return comm.stats().calls;
}

/** Leaves something behind that would meet the messages of `slowAnswer`. */
export async function leave(comm, what) {
  const stray = {
    send: () => comm.sendObject('stray', { to: 0 }),
    receive: () => comm.recvObject({ from: 'any' }),
    exchange: () => comm.sendRecv(new Int8Array(1), new Int8Array(1), { to: 0, from: null }),
    composed: () =>
      comm.compose({ name: 'stray' }, function* (inner) {
        yield inner.sendObject('stray', { to: 0 });
      }),
    collective: () => comm.allReduce(100),
  }[what.replace('late ', '')];
  if (what.startsWith('late '))
    kept.late = sleep(20)
      .then(stray)
      .catch(({ code }) => code);
  else if (what === 'receive') stray().catch(() => {});
  else await stray();
}

export async function slowAnswer(comm, request) {
  await sleep(40);
  if (comm.rank === 1) await comm.sendObject(request, { to: 0 });
  const got = comm.rank === 0 ? (await comm.recvObject({ from: 'any', timeoutMs: 5000 })).value : undefined;
  return { got, sum: await comm.allReduce(1), late: await kept.late };
}
