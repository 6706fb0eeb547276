// Moves an array whose bytes no one view of Node 20 can hold. It marks a few places, so the sender touches few pages.
import { init } from '@tutti/core';
import { checkTransport } from './transport.js';

const LENGTH = 2 ** 30 + 1024;
const PLACES = [0, 2 ** 28 + 1, 2 ** 29, 2 ** 30 - 1, 2 ** 30, LENGTH - 1];

const comm = checkTransport(await init());
const data = new Float32Array(LENGTH);
const mark = (salt) => PLACES.forEach((at, i) => (data[at] = salt + i));
const holds = (array, value) => PLACES.every((at, i) => array[at] === value(i));
const outcome = {};

if (comm.rank === 0) mark(10);
await comm.broadcast(data, { root: 0 });
outcome.broadcast = holds(data, (i) => 10 + i);

if (comm.rank === 0) mark(20);
await (comm.rank === 0 ? comm.send(data, { to: 1 }) : comm.recv(data, { from: 0 }));
outcome.message = holds(data, (i) => 20 + i);

await comm.reduce(data, { root: 1 });
outcome.reduce = holds(data, (i) => 2 * (20 + i));

try {
  const win = await comm.window('f32', comm.rank === 1 ? LENGTH : 0);
  if (comm.rank === 0) for (const at of PLACES) await win.at(1).put(data.subarray(at, at + 1), at);
  await win.flush();
  await comm.barrier();
  outcome.inWindow = comm.rank === 1 && holds(win.local, (i) => 20 + i);
} catch (error) {
  outcome.inWindow = error.code ?? error.stack;
}
if (comm.rank === 1) console.log(JSON.stringify(outcome));
await comm.close();
