import { kernelLoader, type Platform } from './platform.js';
import { kernels } from './portable-kernels.js';

async function compile(shared: boolean): Promise<WebAssembly.Module> {
  const { lengths, pieceBytes } = kernels;
  const deflated = Uint8Array.from(atob(kernels.deflated), (byte) => byte.charCodeAt(0));
  const inflated = new Response(deflated).body!.pipeThrough(new DecompressionStream('deflate'));
  const both = new Uint8Array(await new Response(inflated).arrayBuffer());
  const files = lengths.map((length) => new Uint8Array(length));
  for (let at = 0, from = 0; from < both.length; at += pieceBytes) {
    for (const file of files)
      if (at < file.length) file.set(both.subarray(from, (from += Math.min(pieceBytes, file.length - at))), at);
  }
  return WebAssembly.compile(files[shared ? 0 : 1]);
}

export const platform: Platform = {
  canBlock: !('document' in globalThis),
  kernels: kernelLoader(compile),
};
