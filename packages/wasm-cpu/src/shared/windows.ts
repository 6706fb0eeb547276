/** Windows in a heap that every rank of the communicator has. Core touches the parts directly. */
import type { Exposure } from '@tutti/core/backend';
import type { Heap } from '../heap/heap.js';
import { PAGE_BYTES } from '../heap/pages.js';

/**
 * A part starts this far into pages of its own, which any thread may free. The first word of rank 0's counts the ranks
 * that have closed. The distance also keeps memcpy off its slow path to and from plain arrays.
 */
const HEAD_BYTES = 2048;

const blockBytes = (bytes: number): number => Math.max(HEAD_BYTES + bytes, PAGE_BYTES);

/** A window's part in a heap that every rank can address. */
export function exposeInHeap(heap: Heap, bytes: number): Exposure {
  const own = heap.alloc(blockBytes(bytes));
  let blocks: Uint8Array[] | undefined;
  return {
    local: own.subarray(HEAD_BYTES, HEAD_BYTES + bytes),
    key: new Uint8Array(Uint32Array.of(own.byteOffset).buffer),

    open(keys, lengths): Uint8Array[] {
      blocks = keys.map((key, rank) =>
        heap.view(new DataView(key.buffer, key.byteOffset).getUint32(0, true), blockBytes(lengths[rank])),
      );
      return blocks.map((block, rank) => block.subarray(HEAD_BYTES, HEAD_BYTES + lengths[rank]));
    },

    cancel(): void {},

    /** The last rank to close frees every part, so none is freed under a peer, however the others ended. */
    close(quiet): void {
      if (blocks === undefined) return quiet ? heap.free(own) : undefined;
      if (Atomics.add(heap.words, blocks[0].byteOffset / 4, 1) + 1 < blocks.length) return;
      for (const block of blocks) heap.free(block);
    },
  };
}
