import type { CarryingMemory } from '@tutti/core/internal';
import type { Heap } from './heap.js';
import { plainBytes } from './memory.js';

/** A host's processes share 4 GiB of heap but may have much more memory, so once it is full they get plain arrays. */
export function overflowing(heap: Heap): CarryingMemory {
  return {
    heap: heap.heap,
    alloc(bytes): Uint8Array {
      try {
        return heap.alloc(bytes);
      } catch {
        return plainBytes(bytes);
      }
    },
    free: (block) => (block.buffer === heap.buffer ? heap.free(block) : undefined),
    borrow: heap.borrow.bind(heap),
    giveBack: heap.giveBack.bind(heap),
    fold: heap.fold.bind(heap),
    carry: heap.carry.bind(heap),
  };
}
