/** The shortest job: it starts, counts its ranks and ends. */
import { init } from '@tutti/core';

const comm = await init({ backend: 'wasm-cpu' });
const count = await comm.allReduce(1);
if (comm.rank === 0) console.log(String(count));
await comm.close();
