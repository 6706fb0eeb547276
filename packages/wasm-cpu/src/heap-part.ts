import { platform } from '#platform';
import type { Member } from '@tutti/core/backend';
import type { HeapPart } from '@tutti/core/internal';
import { Heap } from './heap/heap.js';
import { createMemory } from './heap/memory.js';
import { amongProcesses } from './shared/processes.js';
import { amongThreads } from './shared/threads.js';

/**
 * This much of a shared heap is kept from the user, so that the progress thread's scratch fits beside the user's
 * arrays.
 */
const RESERVED_BYTES = 4 * 1024 * 1024;

async function own({ heapBytes, size }: Member, isShared: boolean, ranksOnHost: number): Promise<Heap> {
  return new Heap(
    await platform.kernels(isShared),
    createMemory(isShared, heapBytes, ranksOnHost),
    size,
    isShared ? RESERVED_BYTES : 0,
  );
}

/** The heap, as a part of a link. Every backend keeps its host memory in it. */
export const heapPart: HeapPart = { startThread: platform.startTransportThread, own, amongThreads, amongProcesses };
