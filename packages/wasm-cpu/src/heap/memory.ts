/**
 * Makes the memory under a heap. It has its full size from the start, because the user's arrays would not survive its
 * growth.
 */
import { TuttiError } from '@tutti/core';
import { machine, MIN_HEAP_BYTES, type MemoryLimit } from '@tutti/core/internal';
import { PAGE_BYTES, Pages, sizeText } from './pages.js';

/** One page short of 4 GiB, because no view of a memory of the full size can be cloned. */
const MOST_PAGES = 65_535;
const LEAST_PAGES = MIN_HEAP_BYTES / PAGE_BYTES;

const pagesIn = (bytes: number): number => Math.max(LEAST_PAGES, Math.min(MOST_PAGES, Math.ceil(bytes / PAGE_BYTES)));

function noRoom(pages: number, wasAsked: boolean, limit: MemoryLimit | undefined, cause: unknown): TuttiError {
  const under = limit ? ` under ${limit.name}, which leaves ${sizeText(limit.room)}` : '';
  const remedy = limit ? 'Raise the limit' : 'The runtime, or a limit on memory or address space, refuses it';
  const advice = limit?.remedy ?? `${remedy}${wasAsked ? ', or lower `heapBytes` or TUTTI_HEAP_BYTES' : ''}`;
  const message = `a heap of ${sizeText(pages * PAGE_BYTES)} does not fit${under}. ${advice}.`;
  return new TuttiError('ERR_OUT_OF_MEMORY', message, { cause });
}

/**
 * Untouched pages cost nothing unless a limit counts them. By default a heap takes a quarter of the room under one, since
 * processes that share it map it twice for a moment, and each thread needs room too. Ranks that make their heaps at the same
 * time all see the same room under a host-wide limit, so together they take at most half of it.
 */
function defaultBytes(limit: MemoryLimit | undefined, heapsOnHost: number): number {
  if (limit === undefined) return Infinity;
  return limit.room / Math.max(4, limit.isHostWide ? 2 * heapsOnHost : 0);
}

export function createMemory(shared: boolean, bytes?: number, heapsOnHost = 1): WebAssembly.Memory {
  const limit = machine.memoryLimit();
  for (let pages = pagesIn(bytes ?? defaultBytes(limit, heapsOnHost)); ; pages = pagesIn((pages * PAGE_BYTES) / 4)) {
    try {
      const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared });
      new Pages(memory.buffer).format();
      return memory;
    } catch (cause) {
      if (bytes !== undefined || pages === LEAST_PAGES) throw noRoom(pages, bytes !== undefined, limit, cause);
    }
  }
}

/** Plain memory, for what does not fit in the heap. */
export function plainBytes(bytes: number): Uint8Array {
  try {
    return new Uint8Array(bytes);
  } catch (cause) {
    throw new TuttiError('ERR_OUT_OF_MEMORY', `there is no room for ${bytes} bytes, in the heap or outside it.`, {
      cause,
    });
  }
}
