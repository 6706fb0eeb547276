/**
 * One heap for the processes of a host. Their first rank makes it, and each process maps its pages under a WebAssembly
 * memory.
 */
import { platform } from '#platform';
import type { Group, LinkEvents } from '@tutti/core/backend';
import {
  machine,
  reasonOf,
  type HostShare,
  type SharedHeap,
  type SharingPart,
  type Topology,
} from '@tutti/core/internal';
import { Heap } from '../heap/heap.js';
import { createMemory } from '../heap/memory.js';
import { overflowing } from '../heap/overflowing.js';
import { Pages } from '../heap/pages.js';
import { Directory } from './directory.js';
import { HeapLink, type LocalGroup } from './link.js';
import { ProgressThread, type ProgressData } from './progress-thread.js';

/**
 * The user's arrays can go elsewhere, but rings and stages cannot, so this much of the heap is kept from the user for
 * each process.
 */
const RESERVED_BYTES = 16 * 1024 * 1024;

function progressThreadOf(
  share: HostShare,
  heap: Heap,
  data: Omit<ProgressData, 'workTable'>,
): ProgressThread | undefined {
  const { startProgressThread } = platform;
  // The thread maps the heap a second time, which a limit on memory or address space would count.
  if (startProgressThread === undefined || !machine.mayStartThreads() || machine.memoryLimit() !== undefined) return;
  return new ProgressThread(heap, true, (workTable) =>
    startProgressThread({ ...data, workTable, share: share.forProgressThread() }),
  );
}

function localGroupOf(share: HostShare, heap: Heap, data: Omit<ProgressData, 'workTable'>): LocalGroup {
  return {
    progressThread: progressThreadOf(share, heap, data),
    memory: overflowing(heap),
    ties: {
      doorbell: share.doorbellOf(data.rank),
      module: machine.memoryLimit() === undefined ? share.forProgressThread().module : undefined,
    },
    wake: (localRank) => share.wake(localRank),
    block: (ms, descriptor) => share.block(ms, descriptor),
    wait: (woken) => share.wait(woken),
    refresh: () => share.refresh(),
    hasExited: (localRank) => share.hasEnded(localRank),
    fencing: share,
    close: () => share.close(),
  };
}

export async function amongProcesses(
  group: Group,
  topology: Topology,
  sharing: SharingPart | string,
  events: LinkEvents,
): Promise<SharedHeap | string> {
  const { rank, size } = group;
  const { localRanks, hosts } = topology;
  if (new Set(hosts).size === size) return sharing as string;
  const localRank = localRanks.indexOf(rank);
  let problem = typeof sharing === 'string' ? sharing : undefined;
  const attempt = <T>(step: () => T): T | undefined => {
    try {
      return problem === undefined ? step() : undefined;
    } catch (error) {
      problem = reasonOf(error);
      return undefined;
    }
  };
  /** Exchanges a value among the host's ranks. If any of them has a `problem`, all of them then have it. */
  const tell = async <T>(said: T): Promise<T[]> => {
    const all = await group.exchange({ said, problem });
    problem = localRanks.map((peer) => all[peer].problem).find(Boolean);
    return localRanks.map((peer) => all[peer].said);
  };
  const module = problem === undefined ? await platform.kernels(true) : undefined;
  const heapOn = (memory: WebAssembly.Memory): Heap =>
    new Heap(module!, memory, size, RESERVED_BYTES * localRanks.length);
  const share = attempt(() => (sharing as SharingPart).open());
  let link: HeapLink | undefined;
  try {
    let heap: Heap | undefined;
    const infos = await tell(
      attempt(() => {
        if (localRank > 0) return { address: share!.address() };
        const memory = createMemory(true, group.heapBytes);
        share!.create(memory.buffer);
        new Pages(memory.buffer).format();
        heap = heapOn(memory);
        return {
          address: share!.address(),
          bytes: heap.buffer.byteLength,
          directory: Directory.create(heap, localRanks.length),
        };
      }),
    );
    attempt(() => {
      const memory = localRank > 0 ? createMemory(true, infos[0]!.bytes) : undefined;
      share!.join(
        infos.map((info) => info!.address),
        localRank,
        (memory ?? heap!).buffer,
      );
      heap ??= heapOn(memory!);
    });
    await tell(0);
    if (problem !== undefined) return problem;
    const directoryAt = infos[0]!.directory!;
    const directory = new Directory(heap!, directoryAt, localRanks.length);
    const data = { module: module!, memory: heap!.memory, directory: directoryAt, rank: localRank, localRanks };
    link = new HeapLink(group, topology, heap!, directory, localGroupOf(share!, heap!, data), events);
    share!.seal(link.writingAt, link.check.bind(link));
    return link;
  } finally {
    if (link === undefined) share?.close();
  }
}
