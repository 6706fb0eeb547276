/** How much output a thread has sent that its launcher has not passed on. Past a limit the thread waits, as a process does on a pipe. */
const MOST_BYTES = 2 ** 20;
/** Roughly the memory that a message takes besides its bytes. */
const OVERHEAD_BYTES = 256;

const costOf = (bytes: Uint8Array): number => Math.min(bytes.length + OVERHEAD_BYTES, MOST_BYTES);

export class Backlog {
  private readonly count: Int32Array;

  constructor(readonly buffer = new SharedArrayBuffer(4)) {
    this.count = new Int32Array(buffer);
  }

  /** Called in the rank's thread before it sends. Blocks while the backlog is full. */
  add(bytes: Uint8Array): void {
    let count = Atomics.load(this.count, 0);
    while (count >= MOST_BYTES) {
      Atomics.wait(this.count, 0, count);
      count = Atomics.load(this.count, 0);
    }
    Atomics.add(this.count, 0, costOf(bytes));
  }

  /** Called in the launcher once it has passed the bytes on. */
  taken(bytes: Uint8Array): void {
    if (Atomics.sub(this.count, 0, costOf(bytes)) >= MOST_BYTES) Atomics.notify(this.count, 0);
  }
}
