// Two ranks that have filled their heaps, so that copies of plain arrays lie outside them.
import { init } from '@tutti/core';
import { checkTransport } from './transport.js';

const comm = checkTransport(await init({ heapBytes: '32M' }));
const peer = 1 - comm.rank;
try {
  for (;;) comm.alloc('u8', 2 ** 18);
} catch (error) {
  if (error.code !== 'ERR_OUT_OF_MEMORY') throw error;
}
let wrong = 0;
for (let turn = 0; turn < 8; turn++) {
  const [data, sum, got] = [0, 1, 2].map(() => new Int32Array(1e6));
  for (let i = 0; i < data.length; i++) data[i] = i + turn + comm.rank;
  await Promise.all([
    comm.allReduce(data, { out: sum }),
    comm.send(data, { to: peer }),
    comm.recv(got, { from: peer }),
  ]);
  wrong += sum.some((value, i) => value !== 2 * (i + turn) + 1) + got.some((value, i) => value !== i + turn + peer);
}
console.log(JSON.stringify({ wrong }));
await comm.close();
