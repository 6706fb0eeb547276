/**
 * Memory of one process in another, by CUDA IPC. Opening a handle is slow, so a block stays mapped until its owner wants
 * to free it. CUDA forbids that while another process has it open, so the owner first has it unmapped.
 */
import { CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS } from '../generated/cuda/index.js';
import type { Location } from '../gpu/call-memory.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { whenNcclIdle } from '../gpu/idle.js';
import type { Block } from '../gpu/pool.js';
import type { Messenger } from '../messenger.js';

/** A location in the form that another rank can use: an address, or an IPC handle and an offset. */
export type SharedLocation = number | readonly [handle: string, offset: number];

interface Message {
  readonly type: 'unmap' | 'unmapped';
  readonly handle: string;
}

interface Export {
  readonly block: Block;
  readonly importers: Set<number>;
  /** Present once the importers have been asked to unmap it. */
  recalled?: Completion;
}

const TOPIC = 'ipc';

export class Ipc {
  private readonly handles = new Map<Block, string>();
  private readonly exports = new Map<string, Export>();
  /** The peers' blocks that are mapped here, by owner and handle. */
  private readonly imports = new Map<string, { owner: number; address: number; unmap(): void }>();
  private readonly departed = new Set<number>();
  private launches = 0;
  private closing = false;

  constructor(
    private readonly gpu: Gpu,
    private readonly messenger: Messenger,
  ) {
    messenger.listen<Message>(TOPIC, (from, { type, handle }) => {
      if (type === 'unmapped') return this.unmapped(handle, from);
      whenNcclIdle(() => {
        this.unmap(`${from} ${handle}`);
        messenger.post<Message>(from, TOPIC, { type: 'unmapped', handle });
      });
    });
  }

  /** The context must be current, here and in `open`. */
  share({ address, block }: Location, importer: number): SharedLocation {
    if (block === undefined) return 0;
    let handle = this.handles.get(block);
    if (handle === undefined) {
      const made = Buffer.from(this.gpu.cuda.cuIpcGetMemHandle(block.address).reserved).toString('base64');
      handle = made;
      this.handles.set(block, made);
      this.exports.set(made, { block, importers: new Set() });
      block.recall = (): Completion => this.recall(made);
    }
    this.exports.get(handle)!.importers.add(importer);
    return [handle, address - block.address];
  }

  open(location: SharedLocation, owner: number): number {
    if (typeof location === 'number') return location;
    const { cuda } = this.gpu;
    const [handle, offset] = location;
    const key = `${owner} ${handle}`;
    if (!this.imports.has(key)) {
      const base = cuda.cuIpcOpenMemHandle(
        { reserved: Buffer.from(handle, 'base64') },
        CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS,
      );
      this.imports.set(key, {
        owner,
        address: Number(base),
        unmap: this.gpu.own(() => cuda.cuIpcCloseMemHandle(base)),
      });
    }
    return this.imports.get(key)!.address + offset;
  }

  /** Keeps the memory of a rank that has gone mapped until `finished`, since the mapping is then all that holds it. */
  useUntil(finished: Completion): void {
    this.launches++;
    finished.finally(() => {
      this.launches--;
      this.sweep();
    });
  }

  gone(rank: number): void {
    this.departed.add(rank);
    for (const handle of [...this.exports.keys()]) this.unmapped(handle, rank);
    this.sweep();
  }

  /** Unmaps the peers' memory, and settles once they have unmapped this rank's. */
  close(): Completion {
    const done = new Completion();
    this.closing = true;
    this.sweep();
    let left = this.exports.size + 1;
    const count = (): void => {
      left--;
      if (left === 0) done.settle();
    };
    for (const handle of [...this.exports.keys()]) this.recall(handle).finally(count);
    if (this.imports.size === 0) count();
    else whenNcclIdle(count);
    return done;
  }

  private recall(handle: string): Completion {
    const shared = this.exports.get(handle)!;
    if (shared.recalled !== undefined) return shared.recalled;
    shared.recalled = new Completion();
    for (const rank of shared.importers) {
      if (this.departed.has(rank)) shared.importers.delete(rank);
      else this.messenger.post<Message>(rank, TOPIC, { type: 'unmap', handle });
    }
    this.unmapped(handle, -1);
    return shared.recalled;
  }

  private unmapped(handle: string, importer: number): void {
    const shared = this.exports.get(handle);
    shared?.importers.delete(importer);
    if (shared?.recalled === undefined || shared.importers.size > 0) return;
    this.exports.delete(handle);
    this.handles.delete(shared.block);
    shared.block.recall = undefined;
    shared.recalled.settle();
  }

  private sweep(): void {
    if (this.launches > 0 || (!this.closing && this.departed.size === 0)) return;
    for (const [key, { owner }] of this.imports)
      if (this.closing || this.departed.has(owner)) whenNcclIdle(() => this.unmap(key));
  }

  private unmap(key: string): void {
    this.imports.get(key)?.unmap();
    this.imports.delete(key);
  }
}
