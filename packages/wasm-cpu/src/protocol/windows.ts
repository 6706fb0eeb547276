/** Windows in a heap that every rank of the communicator has. Core touches the parts directly, through a gate. */
import type { WindowPart } from '@tutti/core/internal';
import { PAGE_BYTES } from '../heap/pages.js';
import type { HeapEngine } from './engine.js';
import { fenceBytes, HeapGate } from './gate.js';

/**
 * A part starts this far into pages of its own, which any thread may free. The first word of rank 0's pages counts the
 * ranks that have closed the window. The distance also keeps memcpy off its slow path to and from plain arrays.
 */
const HEAD_BYTES = 2048;

/** The fence of the part's owner follows the part. */
const fenceOffset = (bytes: number): number => HEAD_BYTES + Math.ceil(bytes / 64) * 64;

/** A window's part in a heap that every rank can address. */
export function exposeInHeap({ protocol, route, seat }: HeapEngine, bytes: number): WindowPart {
  const { heap } = protocol;
  const blockBytes = (length: number): number =>
    Math.max(fenceOffset(length) + fenceBytes(route.members.length), PAGE_BYTES);
  const own = heap.alloc(blockBytes(bytes));
  let blocks: Uint8Array[] = [];
  let gate: HeapGate | undefined;
  return {
    local: own.subarray(HEAD_BYTES, HEAD_BYTES + bytes),
    shared: {
      address: own.byteOffset,
      open(addresses, lengths) {
        blocks = addresses.map((address, rank) => heap.view(address, blockBytes(lengths[rank])));
        gate = new HeapGate(protocol, seat, own.byteOffset + fenceOffset(bytes), blocks.toSpliced(route.rank, 1));
        return { gate, parts: blocks.map((block, rank) => block.subarray(HEAD_BYTES, HEAD_BYTES + lengths[rank])) };
      },
    },

    /**
     * While peers may still reach this part, the last rank to close frees every part. A rank that has freed its own is
     * never counted, so no part is freed twice.
     */
    close(quiet): void {
      if (quiet) return heap.free(own);
      if (!gate?.enter()) return;
      const closed = Atomics.add(heap.words, blocks[0].byteOffset / 4, 1) + 1;
      gate.leave();
      if (closed === blocks.length) for (const block of blocks) heap.free(block);
    },
  };
}
