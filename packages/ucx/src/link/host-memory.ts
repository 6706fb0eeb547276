import { TuttiError } from '@tutti/core';
import type { HostMemory } from '@tutti/core/backend';
import type { Heap } from '@tutti/wasm-cpu/host';

/** A host's processes share 4 GiB of heap but may have much more memory, so once it is full `alloc` gives plain arrays. */
export function overflowing(heap: Heap): HostMemory {
  return {
    alloc(bytes): Uint8Array {
      try {
        return heap.alloc(bytes);
      } catch {
        return plain(bytes);
      }
    },
    free: (block) => (block.buffer === heap.buffer ? heap.free(block) : undefined),
    borrow: (bytes) => heap.borrow(bytes),
    giveBack: (block) => heap.giveBack(block),
    fold: (spec, sources, targets) => heap.fold(spec, sources, targets),
  };
}

function plain(bytes: number): Uint8Array {
  try {
    return new Uint8Array(bytes);
  } catch (cause) {
    throw new TuttiError('ERR_OUT_OF_MEMORY', `there is no room for ${bytes} bytes, in the heap or outside it.`, {
      cause,
    });
  }
}
