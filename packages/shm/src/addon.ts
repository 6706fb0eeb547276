/** The addon. It does not check descriptors or lengths, so nothing outside this package gets it. */
import { getSystemErrorName } from 'node:util';
import { NativePackage } from '@tutti/native-runtime/loader';

/** `native/addon.cpp` describes each function. A negative result is an error's number. */
export interface Addon {
  createFile(bytes: number): number;
  map(start: Uint8Array, bytes: number, file: number): number;
  mapAgain(start: Uint8Array, second: Uint8Array, bytes: number): number;
  makePipe(ends: Int32Array): number;
  open(path: string, writes: boolean): number;
  close(descriptor: number): number;
  poll(entries: Int32Array, ms: number): number;
  drain(pipe: number): number;
  ring(pipe: number): number;
  threadId(): number;
  signal(pid: number, tid: number, signal: number): number;
  listenForFences(): number;
  guard(start: Uint8Array, writingAt: number): () => void;
  unfence(start: Uint8Array, fence: number): void;
}

const nativePackage = new NativePackage<Addon>('@tutti/shm', import.meta.url);

export function loadAddon(): Addon {
  if ('bun' in process.versions || 'deno' in process.versions)
    throw new Error('@tutti/shm runs only in Node, on Linux');
  return nativePackage.addon();
}

export function checked(what: string, result: number): number {
  if (result >= 0) return result;
  throw new Error(`${what} failed with ${getSystemErrorName(result)}`);
}
