/**
 * Every block goes straight to the ranks that need it, and each folds what it gets in one pass.
 * Cost: one round of p - 1 messages. For allReduce and the scans each carries all n bytes, so it suits short data.
 * In rank order.
 */
import { collect, peersOf, type Algorithm, type Build } from '../schedule.js';

const exchange: Build = (shape, steps) => {
  const { rank, input, output } = shape;
  for (const peer of peersOf(shape)) steps.recv(peer, output(peer));
  for (const peer of peersOf(shape)) steps.send(peer, input(peer));
  steps.copy(input(rank), output(rank));
};

const exchangeAndFold: Build = (shape, steps) => {
  const { rank, size, input, output } = shape;
  const sources = collect(shape, steps, input(rank), size);
  for (const peer of peersOf(shape)) steps.send(peer, input(peer));
  steps.wait();
  steps.fold('final', sources, output(rank));
};

function scan(included: 0 | 1): Build {
  return (shape, steps) => {
    const { rank, size, input, output } = shape;
    const sources = collect(shape, steps, input(rank), rank + included);
    for (let peer = rank + 1; peer < size; peer++) steps.send(peer, input(rank));
    steps.wait();
    if (sources.length > 0) steps.fold('final', sources, output(rank));
  };
}

export const direct: Algorithm = {
  name: 'direct',
  order: 'onePass',
  holds: () => 'blocks',
  pairwise: true,
  builds: {
    allReduce: exchangeAndFold,
    reduceScatter: exchangeAndFold,
    allGather: exchange,
    allToAll: exchange,
    scan: scan(1),
    exclusiveScan: scan(0),

    reduce(shape, steps) {
      const { rank, size, root, input, output } = shape;
      if (rank !== root) return steps.send(root, input(rank));
      const sources = collect(shape, steps, input(rank), size);
      steps.wait();
      steps.fold('final', sources, output(rank));
    },

    broadcast(shape, steps) {
      const { rank, root, input, output } = shape;
      if (rank !== root) steps.recv(root, output(root));
      else for (const peer of peersOf(shape)) steps.send(peer, input(peer));
    },

    gather(shape, steps) {
      const { rank, root, input, output } = shape;
      if (rank !== root) return steps.send(root, input(rank));
      for (const peer of peersOf(shape)) steps.recv(peer, output(peer));
      steps.copy(input(rank), output(rank));
    },

    scatter(shape, steps) {
      const { rank, root, input, output } = shape;
      if (rank !== root) return void steps.recv(root, output(root));
      for (const peer of peersOf(shape)) steps.send(peer, input(peer));
      steps.copy(input(rank), output(rank));
    },
  },
};
