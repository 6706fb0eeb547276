/** One heap for the threads of a process, which sleep and wake by `Atomics`. */
import { platform } from '#platform';
import type { Group, LinkEvents } from '@tutti/core/backend';
import { machine, type SharedHeap, type Topology } from '@tutti/core/internal';
import { Heap } from '../heap/heap.js';
import { createMemory } from '../heap/memory.js';
import { Directory } from './directory.js';
import { HeapLink, type LocalGroup } from './link.js';
import { ProgressThread } from './progress-thread.js';

/**
 * This much of the heap is kept from the user for each thread, so that its rings, stages and scratch fit beside the
 * user's arrays.
 */
const RESERVED_BYTES = 4 * 1024 * 1024;

class Threads implements LocalGroup {
  private sleeping = false;

  constructor(
    private readonly group: Group,
    readonly memory: Heap,
    private readonly directory: Directory,
    readonly progressThread: ProgressThread | undefined,
  ) {}

  wake(rank: number): void {
    this.directory.notify(rank);
  }

  block(ms: number): void {
    this.directory.block(this.group.rank, ms);
  }

  wait(woken: () => void): void {
    if (this.sleeping) return;
    this.sleeping = true;
    void this.directory.sleep(this.group.rank).then(() => {
      this.sleeping = false;
      woken();
    });
  }

  hasExited(rank: number): boolean {
    return this.group.hasExited(rank);
  }

  /** Ends this rank's asynchronous wait, which would otherwise keep the heap alive. */
  close(): void {
    this.directory.wake(this.group.rank);
  }
}

export async function amongThreads(group: Group, topology: Topology, events: LinkEvents): Promise<SharedHeap> {
  const module = await platform.kernels(true);
  const own = group.rank === 0 ? createMemory(true, group.heapBytes) : undefined;
  const reservedBytes = RESERVED_BYTES * group.size;
  const first = own && new Heap(module, own, group.size, reservedBytes);
  // Sharing the module shares its optimised code too.
  const [world] = await group.exchange(
    first && { module, memory: own, directory: Directory.create(first, group.size) },
  );
  const heap = first ?? new Heap(world!.module, world!.memory, group.size, reservedBytes);
  const startProgressThread = machine.mayStartThreads() ? platform.startProgressThread : undefined;
  const data = { ...world!, rank: group.rank, localRanks: topology.localRanks };
  const takesLists = group.placement !== 'thread';
  const thread =
    startProgressThread &&
    new ProgressThread(heap, takesLists, (workTable) => startProgressThread({ ...data, workTable }));
  const directory = new Directory(heap, world!.directory, group.size);
  return new HeapLink(group, topology, heap, directory, new Threads(group, heap, directory, thread), events);
}
