/**
 * Allreduce by recursive halving, then doubling (Rabenseifner, 2004).
 * Cost: 2 log2(p) messages, 2n(p-1)/p bytes. Not in rank order.
 * Each rank beyond the largest power of two hands its input to a partner, and gets the result from it at the end.
 */
import { PARTIAL, slice, within, type Algorithm } from '../schedule.js';

export const halvingDoubling: Algorithm = {
  name: 'halving-doubling',
  order: 'any',
  holds: () => 'slices',
  builds: {
    allReduce({ rank, size, input, output }, steps) {
      const data = input(rank);
      const result = output(rank);
      if (size === 1) return steps.fold('final', [[data, rank]], result);
      const core = 2 ** (31 - Math.clz32(size));
      if (rank >= core) {
        steps.send(rank - core, data);
        steps.wait();
        return void steps.recv(rank - core, result);
      }

      const hasPartner = (other: number): boolean => other + core < size;
      const buffer = steps.reserve(data.count);
      let current = data;
      if (hasPartner(rank)) {
        steps.recv(rank + core, buffer);
        steps.wait();
        steps.fold(
          'partial',
          [
            [data, rank],
            [buffer, rank + core],
          ],
          result,
        );
        current = result;
      }

      // With partners `distance` apart, a rank keeps the `distance` slices that have its own higher bits.
      const share = (span: typeof data, other: number, distance: number): typeof data =>
        slice(span, core, other - (other % distance), other - (other % distance) + distance);
      for (let distance = core / 2; distance >= 1; distance /= 2) {
        const peer = rank ^ distance;
        const owner = (other: number): number => (distance === core / 2 && !hasPartner(other) ? other : PARTIAL);
        const kept = share(current, rank, distance);
        const incoming = steps.recv(peer, within(buffer, 0, kept.count));
        steps.send(peer, share(current, peer, distance));
        steps.wait();
        const sources = [[kept, owner(rank)] as const, [incoming, owner(peer)] as const];
        steps.fold(distance === 1 ? 'final' : 'partial', sources, share(result, rank, distance));
        current = result;
      }

      for (let distance = 1; distance < core; distance *= 2) {
        steps.recv(rank ^ distance, share(result, rank ^ distance, distance));
        steps.send(rank ^ distance, share(result, rank, distance));
        steps.wait();
      }
      if (hasPartner(rank)) steps.send(rank + core, result);
    },
  },
};
