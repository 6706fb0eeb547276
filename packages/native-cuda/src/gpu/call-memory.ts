/** The memory of one collective: its buffers, held until the GPU is done with them, and a workspace from the pool. */
import type { DeviceCall, Extent } from '@tutti/core/backend';
import { addressOf, allocationOf, bytesOf, type Allocation } from './allocation.js';
import type { Range } from './copier.js';
import type { Gpu } from './gpu.js';
import type { Block } from './pool.js';
import type { Checkpoint } from './queue.js';

/** An address, and the pool's block that holds it unless it is another library's. */
export interface Place {
  readonly address: number;
  readonly block: Block | undefined;
}

/** A channel asks for no further call while its calls hold this much workspace. */
export const MOST_WORKSPACE_BYTES = 64 * 2 ** 20;

const aligned = (bytes: number): number => Math.ceil(bytes / 16) * 16;

export class CallMemory {
  readonly input: Place | undefined;
  readonly output: Place | undefined;
  /** The address of the bytes that the channel asked for. */
  readonly scratch: number;
  /** What to copy into the workspace before the call, and out of it afterwards. */
  readonly copyIn: Range[] = [];
  readonly copyOut: Range[] = [];
  /** The work of the device's that the call must follow. */
  readonly after: Checkpoint;
  readonly workspaceBytes: number;
  private readonly workspace: Block | undefined;
  private readonly held: Allocation[];

  /** A bucket's buffers are packed into the workspace. With `onlyPooled`, so is any that is another library's. */
  constructor(
    private readonly gpu: Gpu,
    { input, output, parts, scalar, after }: DeviceCall,
    scratchBytes: number,
    onlyPooled = false,
  ) {
    const toPack = (extent: Extent | undefined): Extent[] =>
      extent !== undefined && onlyPooled && allocationOf(extent).block === undefined ? [extent] : [];
    const [reads, writes] = [parts ?? toPack(input), parts ?? toPack(output)];
    const sizeOf = (extents: readonly Extent[]): number => extents.reduce((sum, one) => sum + bytesOf(one), 0);
    const readsAt = aligned(scratchBytes);
    const writesAt = readsAt + (parts === undefined ? aligned(sizeOf(reads)) : 0);
    this.workspaceBytes = writesAt + sizeOf(writes);
    const block = (this.workspace = this.workspaceBytes > 0 ? gpu.pool.take(this.workspaceBytes) : undefined);
    this.scratch = block?.address ?? 0;

    const place = (
      own: Extent | undefined,
      packed: readonly Extent[],
      at: number,
      copies: Range[],
    ): Place | undefined => {
      if (packed.length === 0) return own && { address: addressOf(own), block: allocationOf(own).block };
      let next = this.scratch + at;
      for (const extent of packed) {
        const [address, bytes] = [addressOf(extent), bytesOf(extent)];
        copies.push(copies === this.copyIn ? [address, next, bytes] : [next, address, bytes]);
        next += bytes;
      }
      return { address: this.scratch + at, block };
    };
    this.input = place(input, reads, readsAt, this.copyIn);
    this.output = place(output, writes, writesAt, this.copyOut);

    // The device's later work may still be using a block that was disposed after the call was made.
    const given = after as Checkpoint | undefined;
    this.after = given !== undefined && given.position >= (block?.lastUse ?? 0) ? given : gpu.queue.checkpoint();
    this.held = [input, output, scalar, ...(parts ?? [])].flatMap((extent) => (extent ? [allocationOf(extent)] : []));
    for (const allocation of this.held) allocation.retain();
  }

  /** No kernel of any rank uses the memory any more. */
  release(): void {
    if (this.workspace !== undefined) this.gpu.pool.give(this.workspace, this.workspace.lastUse);
    for (const allocation of this.held) allocation.release();
  }
}
