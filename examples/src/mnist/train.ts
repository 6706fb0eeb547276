/** tutti run -n 2 examples/dist/mnist/train.js */
import { init } from '@tutti/core';
import { accuracy, BATCH, EPOCHS, report, step } from './data-parallel.js';
import { loadDigits, shuffled } from './digits.js';
import { Network, WEIGHTS } from './network.js';

const comm = await init();
const log = comm.rank === 0 ? console.log : (): void => undefined;
const { training, heldOut } = loadDigits();
log(`Training on ${training.length} MNIST digits with ${comm.size} ranks on ${comm.backend}`);

const network = new Network(1 + comm.rank);
await comm.broadcast(network.weights, { root: 0 });
// Among threads, an allocated array is reduced where it lies, with no copy.
const gradient = comm.alloc('f32', WEIGHTS);

for (let epoch = 1; epoch <= EPOCHS; epoch++) {
  const digits = shuffled(training, epoch + 1);
  let loss = 0;
  for (let at = 0; at < digits.length; at += BATCH)
    loss += await step(comm, network, digits.slice(at, at + BATCH), gradient);
  const mean = (await comm.allReduce(loss)) / digits.length;
  log(`  epoch ${epoch}/${EPOCHS}  loss ${mean.toFixed(3)}  held-out ${await accuracy(comm, network, heldOut)}`);
}

await report(comm, network, heldOut);
await comm.close();
