/**
 * Each rank collects one slice of the data from every peer, folds it in one pass, and hands out the result.
 * For allReduce that is reduce-scatter then allgather.
 * Cost: two rounds of p - 1 messages, 2n(p-1)/p bytes, as a ring has. In rank order.
 */
import {
  collect,
  peersOf,
  slice,
  type Algorithm,
  type Build,
  type Builder,
  type Operand,
  type Shape,
} from '../schedule.js';

function transpose(shape: Shape, steps: Builder): Operand[] {
  const { rank, size, input } = shape;
  const sources = collect(shape, steps, slice(input(rank), size, rank), size);
  for (const peer of peersOf(shape)) steps.send(peer, slice(input(rank), size, peer));
  steps.wait();
  return sources;
}

export const rsAg: Algorithm = {
  name: 'rs-ag',
  order: 'onePass',
  holds: () => 'slices',
  builds: {
    allReduce(shape, steps) {
      const { rank, size, output } = shape;
      const own = slice(output(rank), size, rank);
      steps.fold('final', transpose(shape, steps), own);
      for (const peer of peersOf(shape)) steps.recv(peer, slice(output(rank), size, peer));
      for (const peer of peersOf(shape)) steps.send(peer, own);
    },
  },
};

/** Rank r gets the prefix that ends `lag` ranks before it. Each prefix is written over the slice of the rank that gets it. */
function scan(lag: 0 | 1): Build {
  return (shape, steps) => {
    const { rank, size, output } = shape;
    const sources = transpose(shape, steps);
    const results = sources.map(([span], to) => (to === rank ? slice(output(rank), size, rank) : span));
    if (size > lag) steps.fold('prefixes', sources.slice(0, size - lag), ...results.slice(lag));
    if (rank >= lag) for (const peer of peersOf(shape)) steps.recv(peer, slice(output(rank), size, peer));
    for (const peer of peersOf(shape)) if (peer >= lag) steps.send(peer, results[peer]);
  };
}

export const sliced: Algorithm = {
  name: 'sliced',
  order: 'onePass',
  holds: () => 'slices',
  builds: {
    scan: scan(0),
    exclusiveScan: scan(1),

    reduce(shape, steps) {
      const { rank, size, root, output } = shape;
      const sources = transpose(shape, steps);
      const own = rank === root ? slice(output(rank), size, rank) : sources[root][0];
      steps.fold('final', sources, own);
      if (rank !== root) steps.send(root, own);
      else for (const peer of peersOf(shape)) steps.recv(peer, slice(output(rank), size, peer));
    },
  },
};
