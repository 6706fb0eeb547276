/** `@tutti/wasm-cpu/host`: the parts that Tutti's native backends build on. It is not for programs. */
import { platform } from '#platform';

export { Heap } from './heap/heap.js';
export { createMemory } from './heap/memory.js';
export { Pages } from './heap/pages.js';
export { HeapEngine } from './protocol/engine.js';
export { Protocol, type Neighbourhood } from './protocol/protocol.js';
export { connectTcp, type Lifelines } from './tcp/link.js';
export { Directory, SPIN_MS } from './threads/directory.js';
export { exposeInHeap } from './threads/windows.js';
export { MAX_EAGER_BYTES } from './wire/frames.js';
export { Queues } from './wire/queues.js';
export type { Wire } from './wire/wire.js';
export { WiredLink } from './wire/wired-link.js';
export { checkIntact, type Transfer } from './wire/writer.js';

/** The compiled kernels, for shared or unshared memory. */
export const loadKernels = (shared: boolean): Promise<WebAssembly.Module> => platform.kernels(shared);
