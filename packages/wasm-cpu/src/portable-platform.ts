import { kernelLoader, type Platform } from './platform.js';

async function compile(shared: boolean): Promise<WebAssembly.Module> {
  // Written out in full, so that bundlers find the files.
  const url = shared
    ? new URL('../kernels/shared.wasm', import.meta.url)
    : new URL('../kernels/unshared.wasm', import.meta.url);
  const response = await fetch(url);
  const bytes = new Uint8Array(await response.arrayBuffer());
  // A server may answer for a missing file with its front page.
  if (response.ok && String.fromCharCode(...bytes.subarray(0, 4)) === '\0asm') return WebAssembly.compile(bytes);
  throw new Error(`the server has no WebAssembly at ${url.href}. Serve the files of @tutti/wasm-cpu/kernels there`);
}

export const platform: Platform = {
  canBlock: !('document' in globalThis),
  kernels: kernelLoader(compile),
};
