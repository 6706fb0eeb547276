/**
 * Training that loses a rank and finishes. Rank 0 stands in for a machine that fails.
 * tutti run -n 3 --mode processes --keep-going examples/dist/mnist/survive.js
 */
import { isMainThread } from 'node:worker_threads';
import { init, TuttiError } from '@tutti/core';
import { BATCH, EPOCHS, report, step } from './data-parallel.js';
import { loadDigits, shuffled } from './digits.js';
import { Network, WEIGHTS } from './network.js';

let comm = await init();
const failsAt = comm.rank === 0 ? 300 : undefined;
const { training, heldOut } = loadDigits();
const digits = Array.from({ length: EPOCHS }, (_, epoch) => shuffled(training, epoch + 2)).flat();
const network = new Network(1);
const gradient = comm.alloc('f32', WEIGHTS);

for (let done = 0; ;) {
  try {
    // Survivors may be one step apart, so all go on from where their first rank is.
    done = await comm.broadcast(done, { root: 0 });
    network.weights.set(await comm.broadcast(network.weights.slice(), { root: 0 }));
    if (comm.rank === 0) console.log(`${comm.size} ranks train from step ${done}`);
    for (; done * BATCH < digits.length; done++) {
      if (done === failsAt && isMainThread) process.kill(process.pid, 'SIGKILL');
      if (done === failsAt) process.exit(1);
      await step(comm, network, digits.slice(done * BATCH, (done + 1) * BATCH), gradient);
    }
    await report(comm, network, heldOut);
    break;
  } catch (error) {
    if (!(error instanceof TuttiError) || error.code !== 'ERR_PEER_LOST') throw error;
    const survivors = await comm.shrink();
    await comm.close();
    comm = survivors;
  }
}
await comm.close();
