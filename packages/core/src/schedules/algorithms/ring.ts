/**
 * Blocks travel round a ring, and each rank folds its own into them on the way (Patarasuk and Yuan, 2009).
 * Cost: p - 1 messages and n(p-1)/p bytes for each of reduce-scatter and allgather, all to one neighbour.
 * Not in rank order.
 */
import { PARTIAL, slice, within, type Algorithm, type Builder, type Shape, type Span } from '../schedule.js';

function reduceRound({ rank, size }: Shape, steps: Builder, block: (index: number) => Span, result: Span): void {
  if (size === 1) return steps.fold('final', [[block(0), 0]], result);
  const next = (rank + 1) % size;
  const previous = (rank - 1 + size) % size;
  let longest = 0;
  for (let index = 0; index < size; index++) longest = Math.max(longest, block(index).count);
  const buffers = [steps.reserve(longest), steps.reserve(longest)];
  // Block b starts on rank b + 1, and so ends on rank b after size - 1 hops.
  let outgoing = block(previous);
  for (let hop = 1; hop < size; hop++) {
    const own = block((previous - hop + size) % size);
    const incoming = steps.recv(previous, within(buffers[hop % 2], 0, own.count));
    steps.send(next, outgoing);
    steps.wait();
    const last = hop === size - 1;
    const sources = [[incoming, hop === 1 ? previous : PARTIAL] as const, [own, rank] as const];
    steps.fold(last ? 'final' : 'partial', sources, last ? result : incoming);
    outgoing = incoming;
  }
}

function gatherRound({ rank, size }: Shape, steps: Builder, block: (index: number) => Span): void {
  for (let hop = 0; hop < size - 1; hop++) {
    steps.recv((rank - 1 + size) % size, block((rank - hop - 1 + size) % size));
    steps.send((rank + 1) % size, block((rank - hop + size) % size));
    steps.wait();
  }
}

export const ring: Algorithm = {
  name: 'ring',
  order: 'any',
  holds: (collective) => (collective === 'allReduce' ? 'slices' : 'one'),
  builds: {
    reduceScatter: (shape, steps) => reduceRound(shape, steps, shape.input, shape.output(shape.rank)),

    allGather(shape, steps) {
      steps.copy(shape.input(shape.rank), shape.output(shape.rank));
      gatherRound(shape, steps, shape.output);
    },

    allReduce(shape, steps) {
      const { rank, size, input, output } = shape;
      reduceRound(shape, steps, (index) => slice(input(rank), size, index), slice(output(rank), size, rank));
      gatherRound(shape, steps, (index) => slice(output(rank), size, index));
    },
  },
};
