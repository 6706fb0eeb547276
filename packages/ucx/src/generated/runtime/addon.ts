// Generated from tools/codegen/src/runtime by `npm run codegen`. Do not edit.
/** The addon. It takes addresses on trust, so nothing outside its package gets it. */
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { TuttiError } from '@tutti/core';

/** A pointer or an integer, as it is passed to C. */
export type Word = number | bigint;

export interface Addon {
  /** Throws the loader's message. A library is never unloaded. */
  open(path: string, variable: string, value: string): number;
  /** Nothing where the library lacks the symbol. */
  bind(library: number, symbol: string): ((...words: Word[]) => Word) | undefined;
  /** Puts a view's true address and length in `measured`. */
  measure(view: ArrayBufferView): void;
  readonly measured: Float64Array;
  read(address: Word, bytes: number): ArrayBuffer;
  readString(address: Word): string;
  /** The library's memory, without a copy. */
  wrap(address: Word, bytes: number): ArrayBuffer;
  detach(buffer: ArrayBuffer): void;
  /** Keeps a view's memory allocated, even if it is transferred. Returns 0 where the runtime has no way to. */
  pin(view: ArrayBufferView): number;
  unpin(pin: number): void;
  openStream(): number;
  closeStream(stream: number): string;
  /** Has `symbol` called with `address` if the thread ends before `cancelAtExit`. */
  atExit(library: number, symbol: string, address: Word): number;
  cancelAtExit(entry: number): void;
  /** The address of the C function that queues a type of callback. */
  trampoline(name: string): number;
  /** Returns this thread's queue. `wake` is called from the event loop when another thread adds to it. */
  listen(wake: () => void): number;
  /** Its first element is not zero while callbacks are queued. */
  readonly queued: Int32Array;
  takeQueued(): ArrayBuffer;
}

const PLATFORM = `${process.platform}-${process.arch}`;
/** From the package's root: the prebuilt one, then what cmake-js builds in place. */
const PLACES = [`prebuilds/${PLATFORM}/addon.node`, 'build/Release/addon.node'];

declare const __webpack_require__: unknown;
// webpack gives the URL that the file had when it was bundled. A CommonJS bundle has none.
const HERE = typeof __webpack_require__ === 'function' ? '' : import.meta.url;

/** A file of this package's. A bundle has left them all behind. */
export function ownFile(path: string): string {
  if (/\/generated\/runtime\/addon\.[jt]s/.test(HERE ?? '')) return fileURLToPath(new URL(`../../../${path}`, HERE));
  throw new TuttiError(
    'ERR_NO_BACKEND',
    "a package with an addon cannot be bundled. Keep Tutti out of the bundle, by external: ['@tutti/*'] in esbuild, " +
      'ssr.external in Vite, or externals: [/^@tutti\\//] in webpack.',
  );
}

let loaded: Addon | undefined;

export function addon(): Addon {
  return (loaded ??= load());
}

function load(): Addon {
  const path = PLACES.map(ownFile).find((one) => existsSync(one));
  try {
    if (path === undefined) throw new Error(`there is no prebuilt one for ${PLATFORM}`);
    return process.getBuiltinModule('node:module').createRequire(path)(path) as Addon;
  } catch (cause) {
    const advice =
      process.platform === 'linux'
        ? `Build it with CMake and a C++17 compiler: in ${ownFile('')}, run \`npm run build:addon\`.`
        : 'It runs only on Linux.';
    throw new TuttiError('ERR_NO_BACKEND', `the addon cannot be loaded: ${(cause as Error).message}. ${advice}`, {
      cause,
    });
  }
}
