import { TuttiError } from '@tutti/core';
import type { CarryingMemory } from '@tutti/core/internal';
import type { Heap } from './heap.js';

function privately(bytes: number): Uint8Array {
  try {
    return new Uint8Array(bytes);
  } catch (cause) {
    throw new TuttiError('ERR_OUT_OF_MEMORY', `there is no room for ${bytes} bytes, in the heap or outside it.`, {
      cause,
    });
  }
}

/** A host's processes share 4 GiB of heap but may have much more memory, so once it is full they get plain arrays. */
export function overflowing(heap: Heap): CarryingMemory {
  const taking =
    (take: (bytes: number) => Uint8Array) =>
    (bytes: number): Uint8Array => {
      try {
        return take(bytes);
      } catch {
        return privately(bytes);
      }
    };
  return {
    heap,
    alloc: taking((bytes) => heap.alloc(bytes)),
    free: (block) => (block.buffer === heap.buffer ? heap.free(block) : undefined),
    borrow: taking((bytes) => heap.borrow(bytes)),
    giveBack: (block) => (block.buffer === heap.buffer ? heap.giveBack(block) : undefined),
    fold: heap.fold.bind(heap),
    carry: heap.carry.bind(heap),
  };
}
