/** The memory of one collective: its buffers, held until the GPU is done with them, and a workspace from the pool. */
import type { DeviceCall, Extent } from '@tutti/core/backend';
import { addressOf, allocationOf, bytesOf, type Allocation } from './allocation.js';
import type { Range } from './copier.js';
import type { Gpu } from './gpu.js';
import type { Block } from './pool.js';
import type { Checkpoint } from './queue.js';

/** An address, and the pool's block that holds it unless it is another library's. */
export interface Location {
  readonly address: number;
  readonly block: Block | undefined;
}

/** A channel asks for no further call while its calls hold this much workspace. */
export const MOST_WORKSPACE_BYTES = 64 * 2 ** 20;

const aligned = (bytes: number): number => Math.ceil(bytes / 16) * 16;

const locationOf = (extent: Extent | undefined): Location | undefined =>
  extent && { address: addressOf(extent), block: allocationOf(extent).block };

/** The copies that lay the extents end to end from `start`. */
function packingOf(extents: readonly Extent[], start: number): Range[] {
  const ranges: Range[] = [];
  let next = start;
  for (const extent of extents) {
    ranges.push([addressOf(extent), next, bytesOf(extent)]);
    next += bytesOf(extent);
  }
  return ranges;
}

export class CallMemory {
  readonly input: Location | undefined;
  readonly output: Location | undefined;
  /** The address of the bytes that the channel asked for. */
  readonly scratch: number;
  /** What to copy into the workspace before the call, and out of it afterwards. */
  readonly copyIn: readonly Range[];
  readonly copyOut: readonly Range[];
  /** The device's work that the call must follow. */
  readonly after: Checkpoint;
  readonly workspaceBytes: number;
  private readonly workspace: Block | undefined;
  private readonly held: Allocation[];

  /** A bucket's buffers are packed into the workspace. With `onlyPooled`, so is any buffer that another library owns. */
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
    const block = this.workspaceBytes > 0 ? gpu.pool.take(this.workspaceBytes) : undefined;
    this.workspace = block;
    this.scratch = block?.address ?? 0;

    this.copyIn = packingOf(reads, this.scratch + readsAt);
    this.copyOut = packingOf(writes, this.scratch + writesAt).map(([from, to, bytes]) => [to, from, bytes]);
    this.input = reads.length > 0 ? { address: this.scratch + readsAt, block } : locationOf(input);
    this.output = writes.length > 0 ? { address: this.scratch + writesAt, block } : locationOf(output);

    // The device's later work may still be using a block that was disposed after the call was made.
    const given = after as Checkpoint | undefined;
    this.after = given !== undefined && given.position >= (block?.lastUse ?? 0) ? given : gpu.queue.checkpoint();
    this.held = [input, output, scalar, ...(parts ?? [])].flatMap((extent) => (extent ? [allocationOf(extent)] : []));
    for (const allocation of this.held) allocation.retain();
  }

  /** Call this once no kernel of any rank uses the memory. */
  release(): void {
    if (this.workspace !== undefined) this.gpu.pool.give(this.workspace, this.workspace.lastUse);
    for (const allocation of this.held) allocation.release();
  }
}
