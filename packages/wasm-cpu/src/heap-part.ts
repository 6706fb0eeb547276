import { platform } from '#platform';
import type { Member } from '@tutti/core/backend';
import type { HeapPart } from '@tutti/core/internal';
import { Heap } from './heap/heap.js';
import { createMemory } from './heap/memory.js';
import { amongProcesses } from './shared/processes.js';
import { amongThreads } from './shared/threads.js';

/** The progress thread's scratch must fit beside the user's arrays. */
const RESERVED_BYTES = 4 * 1024 * 1024;

async function own({ heapBytes, size }: Member, isShared: boolean, ranksOnHost: number): Promise<Heap> {
  return new Heap(
    await platform.kernels(isShared),
    createMemory(isShared, heapBytes, ranksOnHost),
    size,
    isShared ? RESERVED_BYTES : 0,
  );
}

/** The heap that every backend's host memory is in. */
export const heapPart: HeapPart = { startThread: platform.startTransportThread, own, amongThreads, amongProcesses };
