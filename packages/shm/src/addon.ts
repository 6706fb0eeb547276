/** The addon. It takes descriptors and lengths on trust, so nothing outside this package gets it. */
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { getSystemErrorName } from 'node:util';

/** `native/addon.cpp` describes each. A negative result is an error's number. */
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

const PLATFORM = `${process.platform}-${process.arch}`;
/** From the package's root: the prebuilt one, then what cmake-js builds in place. */
const PLACES = [`prebuilds/${PLATFORM}/addon.node`, 'build/Release/addon.node'];

const ownFile = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

export function loadAddon(): Addon {
  if (process.platform !== 'linux' || 'bun' in process.versions || 'deno' in process.versions)
    throw new Error('@tutti/shm runs only in Node, on Linux');
  const path = PLACES.map(ownFile).find((one) => existsSync(one));
  try {
    if (path === undefined) throw new Error(`there is no prebuilt one for ${PLATFORM}`);
    return process.getBuiltinModule('node:module').createRequire(path)(path) as Addon;
  } catch (cause) {
    const advice = `Build it with CMake and a C++17 compiler: in ${ownFile('')}, run \`npm run build:addon\``;
    throw new Error(`the addon of @tutti/shm cannot be loaded: ${(cause as Error).message}. ${advice}`, { cause });
  }
}

export function checked(what: string, result: number): number {
  if (result >= 0) return result;
  throw new Error(`${what} failed with ${getSystemErrorName(result)}`);
}
