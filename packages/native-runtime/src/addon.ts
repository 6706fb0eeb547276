/** A pointer or an integer, as it is passed to C. */
export type Word = number | bigint;

/** What the C++ of this package adds to an addon. It does not check addresses, so it is never handed to users. */
export interface Addon {
  /** Opens a library for the life of the process, with a default for one variable. It throws the loader's message. */
  open(path: string, variable: string, value: string): number;
  /** Returns a function that calls the symbol, or nothing if the library lacks it. */
  bind(library: number, symbol: string): ((...words: Word[]) => Word) | undefined;
  /** Puts a view's true address and length in `measured`. */
  measure(view: ArrayBufferView): void;
  readonly measured: Float64Array;
  read(address: Word, bytes: number): ArrayBuffer;
  readString(address: Word): string;
  /** Returns a buffer over the library's memory, without copying it. */
  wrap(address: Word, bytes: number): ArrayBuffer;
  detach(buffer: ArrayBuffer): void;
  /** Keeps a view's memory allocated, even if it is transferred. Returns 0 if the runtime has no way to do that. */
  pin(view: ArrayBufferView): number;
  unpin(pin: number): void;
  /** Opens a C stream that writes to memory. `closeStream` returns what was written to it. */
  openStream(): number;
  closeStream(stream: number): string;
  /** Arranges for `symbol` to be called with `address` if the thread ends before `cancelAtExit`. */
  atExit(library: number, symbol: string, address: Word): number;
  cancelAtExit(entry: number): void;
  /** Returns the address of the C function that queues callbacks of the named type. */
  trampoline(name: string): number;
  /** Returns the id of this thread's queue of callbacks. The event loop calls `wake` when another thread adds to it. */
  listen(wake: () => void): number;
  /** The first element is not zero while callbacks are queued. */
  readonly queued: Int32Array;
  takeQueued(): ArrayBuffer;
}
