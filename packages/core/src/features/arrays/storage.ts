/** Where a rank's part of an array lives: always in a WebAssembly memory, where the kernels reach it. */
import type { WasmHeap } from '../../backend/parts.js';
import { TuttiError } from '../../errors.js';
import type { Context } from '../../runtime/context.js';
import type { WindowPart } from '../../backend/internal.js';
import { heapOf, SCRATCH_BYTES, unlessFull, Workspace, workspaceIn } from '../../windows/workspace.js';

const PAGE_BYTES = 65_536;
const MOST_PAGES = 65_535;

export interface Storage {
  readonly exposure: WindowPart;
  readonly space: Workspace;
  /** Room for a copy of the whole array, or for bins, if there is any. One batch at a time may have it. */
  borrow(bytes: number): Uint8Array | undefined;
  giveBack(block: Uint8Array): void;
}

function inHeap(context: Context, heap: WasmHeap, bytes: number): Storage | undefined {
  const space = workspaceIn(heap);
  if (space === undefined) return undefined;
  let exposure: WindowPart | undefined;
  if (context.heap !== undefined) {
    exposure = context.heap.expose(bytes);
  } else {
    const local = unlessFull(() => heap.alloc(bytes));
    exposure = local && { local, close: () => heap.free(local) };
  }
  return (
    exposure && {
      exposure,
      space,
      borrow: (length) => unlessFull(() => heap.borrow(length)),
      giveBack: (block) => heap.giveBack(block),
    }
  );
}

/** A memory for this part alone, where the link has no heap or no room in it. The collector frees it. */
function apart(bytes: number, copyBytes: number): Storage {
  const start = Math.ceil((SCRATCH_BYTES + copyBytes) / PAGE_BYTES) * PAGE_BYTES;
  const pages = Math.ceil((start + bytes) / PAGE_BYTES);
  let memory: WebAssembly.Memory;
  try {
    if (pages > MOST_PAGES) throw new RangeError('a part holds just under 4 GiB');
    memory = new WebAssembly.Memory({ initial: pages, maximum: pages });
  } catch (cause) {
    const message = `array: there is no room for this rank's ${bytes} bytes (${(cause as Error).message}). Use more ranks.`;
    throw new TuttiError('ERR_OUT_OF_MEMORY', message, { cause });
  }
  return {
    exposure: { local: new Uint8Array(memory.buffer, start, bytes), close(): void {} },
    space: new Workspace(memory, 0),
    borrow: (length) => (length > copyBytes ? undefined : new Uint8Array(memory.buffer, SCRATCH_BYTES, length)),
    giveBack(): void {},
  };
}

/** `copyBytes` is the length of a copy of the whole array, if one may be made. Throws `ERR_OUT_OF_MEMORY`. */
export function store(context: Context, bytes: number, copyBytes: number): Storage {
  const heap = heapOf(context.link);
  return (heap && inHeap(context, heap, bytes)) ?? apart(bytes, copyBytes);
}
