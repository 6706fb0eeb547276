/**
 * One heap for the ranks of a host. Their first rank has UCX allocate it, the others map it through its remote key, and
 * each lays it under its WebAssembly memory. The engine that threads use then runs unchanged across processes.
 */
import type { Group } from '@tutti/core/backend';
import { createMemory, Directory, Heap, loadKernels, Pages } from '@tutti/wasm-cpu/host';
import * as C from '../generated/ucp/index.js';
import type { Library } from '../ucp/library.js';
import { Worker } from '../ucp/worker.js';
import { overlay } from './overlay.js';

interface Offer {
  readonly worker: string;
  readonly address: string;
  readonly key: string;
  readonly bytes: number;
}

export interface HostHeap {
  readonly heap: Heap;
  /** The world ranks that share it. Empty where this rank has it to itself. */
  readonly members: readonly number[];
  /** Which of them are asleep, by their places in `members`. */
  readonly directory: Directory | undefined;
  /** What `comm.selection.details` says of it. */
  readonly account: string;
}

/**
 * A context that has only System V memory. A network card would pin all 4 GiB, where this takes pages as they are
 * touched, and it does not depend on the size of /dev/shm.
 */
const OPTIONS = {
  features: C.UCP_FEATURE_RMA,
  peers: 1,
  settings: { TLS: 'sysv', ALLOC_PRIO: 'md:sysv', NET_DEVICES: 'all' },
  defaults: { SYSV_HUGETLB_MODE: 'n' },
};

function offer(worker: Worker, memory: WebAssembly.Memory, rank: number): Offer {
  const { memory: mapped, key } = worker.allocate(memory.buffer.byteLength, C.UCP_MEM_MAP_NONBLOCK);
  overlay(memory, mapped.address, rank);
  new Pages(memory.buffer).format();
  return {
    worker: worker.address(),
    address: String(mapped.address),
    key: Buffer.from(key).toString('base64'),
    bytes: memory.buffer.byteLength,
  };
}

function accept(
  worker: Worker,
  memory: WebAssembly.Memory,
  { worker: address, key, address: remote }: Offer,
  rank: number,
): void {
  const rkey = worker.unpackKey(worker.connect(address), Buffer.from(key, 'base64'));
  overlay(memory, worker.ucp.ucp_rkey_ptr(rkey, BigInt(remote)), rank);
}

/** Every rank of the world calls it. `mates` are those on this rank's host, and `refusal` why this rank will not share. */
export async function openHostHeap(
  library: Library,
  group: Group,
  mates: readonly number[],
  refusal: string | undefined,
): Promise<HostHeap> {
  const isFirst = mates[0] === group.rank;
  let memory: WebAssembly.Memory | undefined;
  let [worker, problem]: [Worker | undefined, string | undefined] = [undefined, refusal];
  const attempt = <T>(step: (own: Worker) => T): T | undefined => {
    try {
      return problem === undefined ? step((worker ??= new Worker(library, OPTIONS))) : undefined;
    } catch (error) {
      return void (problem = (error as Error).message);
    }
  };
  try {
    const offered = isFirst
      ? attempt((own) => offer(own, (memory = createMemory(true, group.heapBytes)), group.rank))
      : undefined;
    const { offered: first } = (await group.exchange({ offered }))[mates[0]];
    if (!isFirst && first !== undefined)
      attempt((own) => accept(own, (memory = createMemory(true, first.bytes)), first, group.rank));
    const heap =
      problem === undefined && first !== undefined ? new Heap(await loadKernels(true), memory!, group.size) : undefined;
    const directory = isFirst && heap ? Directory.create(heap, mates.length) : undefined;
    const verdicts = await group.exchange({ problem, directory });
    const why = mates.map((rank) => verdicts[rank].problem).find(Boolean);
    if (why === undefined) {
      const shared = new Directory(heap!, verdicts[mates[0]].directory!, mates.length);
      return { heap: heap!, members: mates, directory: shared, account: `shared by ${mates.length} ranks` };
    }
    const own = new Heap(await loadKernels(false), createMemory(false, group.heapBytes), group.size);
    return { heap: own, members: [], directory: undefined, account: `not shared: ${why}` };
  } finally {
    // The overlays keep the memory for as long as any rank has its heap.
    (worker as Worker | undefined)?.destroy();
  }
}
