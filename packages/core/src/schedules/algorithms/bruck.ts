/**
 * All-to-all and allgather in ceil(log2 p) rounds (Bruck, Ho, Kipnis, Upfal and Weathersby, 1997).
 * Reductions route the untouched inputs and fold them at their destination, so they stay in rank order.
 * Cost: log2(p) messages; (n/2) log2(p) bytes for all-to-all, n(p-1)/p for allgather. For short data in large worlds.
 */
import { slice, within, type Algorithm, type Builder, type Operand, type Shape, type Span } from '../schedule.js';

/** Delivers `block(to)` to each rank, and returns where the block from each rank now lies. */
function route({ rank, size }: Shape, steps: Builder, block: (to: number) => Span): Operand[] {
  // Slot j holds a block that must travel j ranks in all. It takes the hop of length d if j has that bit.
  const slots = Array.from({ length: size }, (_, j) => block((rank + j) % size));
  for (let distance = 1; distance < size; distance *= 2) {
    const moving = [...slots.keys()].filter((j) => j & distance);
    // After this hop, only the bits of j above `distance` remain to be travelled.
    const arriving = moving.map((j) => block((rank + j - (j % (2 * distance))) % size).count);
    const packed = steps.reserve(moving.reduce((total, j) => total + slots[j].count, 0));
    const received = steps.reserve(arriving.reduce((total, count) => total + count, 0));
    let packedAt = 0;
    let receivedAt = 0;
    moving.forEach((j, i) => {
      steps.copy(slots[j], within(packed, packedAt, slots[j].count));
      packedAt += slots[j].count;
      slots[j] = within(received, receivedAt, arriving[i]);
      receivedAt += arriving[i];
    });
    steps.recv((rank - distance + size) % size, received);
    steps.send((rank + distance) % size, packed);
    steps.wait();
  }
  return slots.map((_, from) => [slots[(rank - from + size) % size], from]);
}

/** Fills `block(from)` for every other rank. This rank's own is already there. */
function spread({ rank, size }: Shape, steps: Builder, block: (from: number) => Span): void {
  // The blocks are kept in scratch starting with this rank's, so that those held so far are always one span.
  const blocks = Array.from({ length: size }, (_, j) => block((rank + j) % size));
  const starts = [0];
  for (const { count } of blocks) starts.push(starts.at(-1)! + count);
  const all = steps.reserve(starts[size]);
  const run = (first: number, end: number): Span => within(all, starts[first], starts[end] - starts[first]);
  steps.copy(blocks[0], run(0, 1));
  for (let held = 1; held < size; held *= 2) {
    const more = Math.min(held, size - held);
    steps.recv((rank + held) % size, run(held, held + more));
    steps.send((rank - held + size) % size, run(0, more));
    steps.wait();
  }
  for (let j = 1; j < size; j++) steps.copy(run(j, j + 1), blocks[j]);
}

export const bruck: Algorithm = {
  name: 'bruck',
  order: 'onePass',
  holds: (collective) => (collective === 'allReduce' ? 'slices' : 'blocks'),
  builds: {
    allToAll(shape, steps) {
      for (const [span, from] of route(shape, steps, shape.input)) steps.copy(span, shape.output(from));
    },

    allGather(shape, steps) {
      steps.copy(shape.input(shape.rank), shape.output(shape.rank));
      spread(shape, steps, shape.output);
    },

    reduceScatter(shape, steps) {
      steps.fold('final', route(shape, steps, shape.input), shape.output(shape.rank));
    },

    allReduce(shape, steps) {
      const { rank, size, input, output } = shape;
      const sources = route(shape, steps, (to) => slice(input(rank), size, to));
      steps.fold('final', sources, slice(output(rank), size, rank));
      spread(shape, steps, (from) => slice(output(rank), size, from));
    },
  },
};
