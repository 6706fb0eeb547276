/**
 * The dissemination barrier (Hensgen, Finkel and Manber, 1988). In round k each rank signals the one 2^k before it.
 * Cost: ceil(log2 p) empty messages.
 */
import type { Algorithm } from '../schedule.js';

export const dissemination: Algorithm = {
  name: 'dissemination',
  order: 'onePass',
  holds: () => 'one',
  builds: {
    barrier({ rank, size }, steps) {
      for (let distance = 1; distance < size; distance *= 2) {
        steps.signal((rank - distance + size) % size, (rank + distance) % size);
        steps.wait();
      }
    },
  },
};
