import { kernelLoader, type Platform } from './platform.js';

async function compile(gzipped: string): Promise<WebAssembly.Module> {
  const bytes = Uint8Array.from(atob(gzipped), (byte) => byte.charCodeAt(0));
  const unzipped = new Response(bytes).body!.pipeThrough(new DecompressionStream('gzip'));
  return WebAssembly.compile(await new Response(unzipped).arrayBuffer());
}

export const platform: Platform = {
  canBlock: !('document' in globalThis),
  kernels: kernelLoader(compile),
};
