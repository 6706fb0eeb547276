// The module of a pool, in Node and in a browser.
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const die = () =>
  globalThis.process ? (process.send ? process.kill(process.pid, 'SIGKILL') : process.exit(9)) : globalThis.close();

let kept;
let setUps = 0;

export default async function (comm, data) {
  if (comm.rank === data?.throwsOn) throw new RangeError('no shard');
  if (comm.rank === data?.diesOn) die();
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
