/**
 * The data passes from each rank to the next, and segments follow each other along the chain.
 * Cost: p - 1 hops before the first segment arrives, then n bytes a rank, over two connections whatever p is.
 * In rank order, but a partial result is stored in the dtype, so floats under 32 bits round at every hop.
 */
import { PARTIAL, type Algorithm, type Build, type Builder, type Operand, type Shape } from '../schedule.js';

/** Receives the reduction of all lower ranks. Rank 0 has none, and passes on its input untouched. */
function receiveLower({ rank, input }: Shape, steps: Builder): Operand[] {
  if (rank === 0) return [];
  const lower = steps.recv(rank - 1, steps.reserve(input(rank).count));
  steps.wait();
  return [[lower, rank === 1 ? 0 : PARTIAL]];
}

function passOn({ rank, input }: Shape, steps: Builder, lower: Operand[]): void {
  const partial = rank === 0 ? input(rank) : steps.reserve(input(rank).count);
  if (rank > 0) steps.fold('partial', [...lower, [input(rank), rank]], partial);
  steps.send(rank + 1, partial);
  if (rank === 0) steps.wait();
}

function scan(inclusive: boolean): Build {
  return (shape, steps) => {
    const { rank, size, input, output } = shape;
    const lower = receiveLower(shape, steps);
    if (rank < size - 1) passOn(shape, steps, lower);
    if (inclusive) steps.fold('final', [...lower, [input(rank), rank]], output(rank));
    else if (rank > 0) steps.fold('final', lower, output(rank));
  };
}

export const chain: Algorithm = {
  name: 'chain',
  order: 'chained',
  holds: () => 'one',
  builds: {
    scan: scan(true),
    exclusiveScan: scan(false),

    broadcast({ rank, size, root, input, output }, steps) {
      const data = rank === root ? input(root) : steps.recv((rank - 1 + size) % size, output(root));
      steps.wait();
      if ((rank + 1) % size !== root) steps.send((rank + 1) % size, data);
    },

    reduce(shape, steps) {
      const { rank, size, root, input, output } = shape;
      const lower = receiveLower(shape, steps);
      if (rank < size - 1) {
        passOn(shape, steps, lower);
        if (rank !== root) return;
        // The result depends on the root's own send, and NCCL completes the transfers between two waits only together.
        steps.wait();
        return void steps.recv(size - 1, output(rank));
      }
      const result = rank === root ? output(rank) : lower[0][0];
      steps.fold('final', [...lower, [input(rank), rank]], result);
      if (rank !== root) steps.send(root, result);
    },
  },
};
