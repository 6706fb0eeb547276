import type { StartThread } from '@tutti/core/internal';
import sharedKernels from '../kernels/shared.wasm?gzip';
import unsharedKernels from '../kernels/unshared.wasm?gzip';
import type { ProgressData } from './shared/progress-thread.js';

/** What the backend needs from its runtime. The package's `#platform` import picks Node's or the portable one. */
export interface Platform {
  /** Whether this thread may sleep, which a page's main thread may not. */
  readonly canBlock: boolean;
  /** Absent in a browser, where a worker's own worker starts only once its parent yields. */
  readonly startProgressThread?: (data: ProgressData) => void;
  /** Starts the progress thread that runs a process's transport. */
  readonly startTransportThread?: StartThread;
  /** The compiled kernels, for shared or unshared memory. */
  kernels(shared: boolean): Promise<WebAssembly.Module>;
}

/** Compiles each of the two modules once. `compile` is given a module in gzip and base64. */
export function kernelLoader(compile: (gzipped: string) => Promise<WebAssembly.Module>): Platform['kernels'] {
  const modules = new Map<boolean, Promise<WebAssembly.Module>>();
  return (shared) => {
    if (!modules.has(shared)) modules.set(shared, compile(shared ? sharedKernels : unsharedKernels));
    return modules.get(shared)!;
  };
}
