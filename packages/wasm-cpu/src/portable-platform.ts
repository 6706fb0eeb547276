import { kernelLoader, type Platform } from './platform.js';
import { sharedKernels, unsharedKernels } from './portable-kernels.js';

async function compile(shared: boolean): Promise<WebAssembly.Module> {
  const deflated = Uint8Array.from(atob(shared ? sharedKernels : unsharedKernels), (byte) => byte.charCodeAt(0));
  const inflated = new Response(deflated).body!.pipeThrough(new DecompressionStream('deflate'));
  return WebAssembly.compile(await new Response(inflated).arrayBuffer());
}

export const platform: Platform = {
  canBlock: !('document' in globalThis),
  kernels: kernelLoader(compile),
};
