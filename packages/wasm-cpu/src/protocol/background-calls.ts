/** Runs a rank's queued collectives on its progress thread, in their order, as the rank itself would. */
import { Status } from '@tutti/core/internal';
import type { ProtocolExports } from './exports.js';
import { CallState, CallWord as Word, NEXT } from './records.js';

/** The result of a step on the progress thread. After `finished`, the rank has a handle to settle. */
export type Step = 'waiting' | 'moved' | 'finished';

export class BackgroundCalls {
  private readonly words: Int32Array;
  private readonly doubles: Float64Array;

  /** `writingAt` is the address of the word in which this thread records the fence that it is inside. */
  constructor(
    private readonly exports: ProtocolExports,
    buffer: ArrayBufferLike,
    private readonly writingAt: number,
  ) {
    this.words = new Int32Array(buffer);
    this.doubles = new Float64Array(buffer);
  }

  /** Does a bounded amount of work on the first unfinished call of a list. */
  step(seat: number, first: number): Step {
    const { exports, words } = this;
    let at = first >>> 2;
    while (at !== 0 && words[at + Word.STATE] >= CallState.DONE) at = words[at + NEXT] >>> 2;
    // A plain array has no address in the heap, so only the rank's own thread can run a call that uses one.
    if (at === 0 || words[at + Word.INPUT] === 0 || words[at + Word.OUTPUT] === 0) return 'waiting';
    const isNew = words[at + Word.STATE] === CallState.QUEUED;
    exports.setRunner(seat, this.writingAt);
    const status = isNew ? this.announce(seat, at) : exports.resume(seat, 1);
    exports.setRunner(seat, 0);
    if (status !== Status.Done && status !== Status.Agreed)
      return isNew || status === Status.Working ? 'moved' : 'waiting';
    if (status === Status.Done) this.copyPieces(at, false);
    words[at + Word.STATE] = status === Status.Done ? CallState.DONE : CallState.AGREED;
    return 'finished';
  }

  private announce(seat: number, at: number): Status {
    const { exports, words } = this;
    const starts = 4 * (at + Word.END);
    const annotation = starts + words[at + Word.STARTS_BYTES] + 8 * words[at + Word.PIECES];
    exports.copyPiece(exports.startsOf(seat), starts, words[at + Word.STARTS_BYTES]);
    exports.copyPiece(exports.annotationOf(seat), annotation, words[at + Word.ANNOTATION_BYTES]);
    this.copyPieces(at, true);
    words[at + Word.STATE] = CallState.ANNOUNCED;
    const [method, codes, root] = [words[at + Word.METHOD], words[at + Word.CODES], words[at + Word.ROOT]];
    const count = this.doubles[(at + Word.COUNT) / 2];
    return exports.start(seat, method, codes, count, root, words[at + Word.INPUT], words[at + Word.OUTPUT], 1);
  }

  /** Packs a bucket's arrays into it, or unpacks them. */
  private copyPieces(at: number, packs: boolean): void {
    const { exports, words } = this;
    const table = at + Word.END + words[at + Word.STARTS_BYTES] / 4;
    for (let piece = 0, slot = words[at + Word.INPUT]; piece < words[at + Word.PIECES]; piece++) {
      const [array, bytes] = [words[table + 2 * piece], words[table + 2 * piece + 1]];
      if (packs) exports.copyPiece(slot, array, bytes);
      else exports.copyPiece(array, slot, bytes);
      slot += bytes;
    }
  }
}
