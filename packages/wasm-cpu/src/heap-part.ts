import { platform } from '#platform';
import type { HeapPart } from '@tutti/core/internal';
import { Heap } from './heap/heap.js';
import { createMemory } from './heap/memory.js';
import { amongProcesses } from './shared/processes.js';
import { amongThreads } from './shared/threads.js';

/** The heap that every backend's host memory is in. */
export const heapPart: HeapPart = {
  own: async ({ heapBytes, size }) => new Heap(await platform.kernels(false), createMemory(false, heapBytes), size),
  amongThreads,
  amongProcesses,
};
