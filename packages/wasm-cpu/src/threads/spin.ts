/**
 * The loops in which a rank looks, up to so many times, for its peers. They are functions of their own because V8
 * compiles whatever holds a hot loop, and that takes a core from the ranks for longer the larger the function is.
 */

/** Whether a counter, which may wrap, has reached a value. */
export function reaches(words: Int32Array, at: number, value: number, looks: number): boolean {
  while (((Atomics.load(words, at) - value) | 0) < 0) if (--looks <= 0) return false;
  return true;
}

/** The chunks that the progress words at `offset` of the work lines count, once they are `total` or the looks are up. */
export function chunksDone(words: Int32Array, lines: Int32Array, offset: number, total: number, looks: number): number {
  for (;;) {
    let done = 0;
    for (let rank = 0; rank < lines.length; rank++) done += Atomics.load(words, lines[rank] + offset) >> 1;
    if (done === total || (looks -= lines.length) <= 0) return done;
  }
}
