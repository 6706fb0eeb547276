// Generated from tools/codegen/src/runtime by `npm run codegen`. Do not edit.
/** The addon. It takes addresses on trust, so nothing outside its package gets it. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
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

let loaded: Addon | undefined;

export function addon(): Addon {
  return (loaded ??= load());
}

function load(): Addon {
  const root = new URL('../../../', import.meta.url);
  const path = PLACES.map((place) => fileURLToPath(new URL(place, root))).find((one) => existsSync(one));
  try {
    if (path === undefined) throw new Error(`there is no prebuilt one for ${PLATFORM}`);
    return createRequire(import.meta.url)(path) as Addon;
  } catch (cause) {
    const advice =
      process.platform === 'linux'
        ? `Build it with CMake and a C++17 compiler: in ${fileURLToPath(root)}, run \`npm run build:addon\`.`
        : 'It runs only on Linux.';
    throw new TuttiError('ERR_NO_BACKEND', `the addon cannot be loaded: ${(cause as Error).message}. ${advice}`, {
      cause,
    });
  }
}
