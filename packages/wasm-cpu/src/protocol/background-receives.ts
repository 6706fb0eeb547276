/**
 * Copies lent messages into a rank's posted receives, on its progress thread.
 *
 * The rank reads its rings without a lock, so this thread takes nothing out of them. It reads ahead, and works out
 * which receive each message will match: one sender's messages match in their order, each with the oldest receive that
 * fits its tag. When the rank comes to the cell, it finds the bytes in place.
 */
import { Cell } from '@tutti/core/internal';
import type { Step } from './background-calls.js';
import { CellWord, type ProtocolExports } from './exports.js';
import { NEXT, ReceiveWord as Word } from './records.js';

/** The most bytes that one step copies. Steps are short because the rank may be waiting for one to end. */
const PIECE_BYTES = 1024 * 1024;

export class BackgroundReceives {
  private readonly words: Int32Array;
  private readonly count: Float64Array;

  /** `seen` is the address of this thread's buffer, into which `preview` copies a cell. */
  constructor(
    private readonly exports: ProtocolExports,
    buffer: ArrayBufferLike,
    private readonly seen: number,
  ) {
    this.words = new Int32Array(buffer);
    this.count = new Float64Array(buffer, seen + 4 * CellWord.COUNT, 1);
  }

  step(seat: number, first: number): Step {
    const { words } = this;
    const unmatched: number[] = [];
    for (let at = first >>> 2; at !== 0; at = words[at + NEXT] >>> 2) {
      const step = words[at + Word.OFFER] === 0 || words[at + Word.HAS_RECEIPT] !== 0 ? 'waiting' : this.copy(seat, at);
      if (step !== 'waiting') return step;
      if (words[at + Word.IS_MATCHED] === 0) unmatched.push(at);
    }
    const open = unmatched.filter((at) => words[at + Word.OUT] !== 0 && words[at + Word.OFFER] === 0);
    let step: Step = 'waiting';
    for (const from of new Set(open.map((at) => words[at + Word.FROM])))
      if (from >= 0 && this.match(seat, from, unmatched)) step = 'moved';
    return step;
  }

  private copy(seat: number, at: number): Step {
    const { exports, words } = this;
    const copied = words[at + Word.COPIED] >>> 0;
    const bytes = Math.min(PIECE_BYTES, (words[at + Word.BYTES] >>> 0) - copied);
    const from = words[at + Word.FROM];
    if (exports.isOpen(seat, from) === 0) return 'waiting';
    if (bytes === 0) {
      words[at + Word.HAS_RECEIPT] = exports.giveReceipt(seat, from, words[at + Word.OFFER]);
      return words[at + Word.HAS_RECEIPT] === 0 ? 'waiting' : 'finished';
    }
    if (exports.copyLent(seat, words[at + Word.LENT], words[at + Word.OUT], copied, bytes) === 0) return 'waiting';
    words[at + Word.COPIED] = copied + bytes;
    return 'moved';
  }

  /** Matches the lent messages from one rank with posted receives. Returns whether any receive was given a message. */
  private match(seat: number, from: number, unmatched: readonly number[]): boolean {
    const { exports, words, seen } = this;
    const receives = unmatched.filter((at) => words[at + Word.FROM] === from || words[at + Word.FROM] < 0);
    let hasMatched = false;
    for (let isFirst = 1; receives.length > 0; isFirst = 0) {
      const kind = exports.preview(seat, from, seen, isFirst);
      // A part may belong to a message whose envelope has left the ring, and has yet to be matched.
      if (kind === Cell.Empty || kind === Cell.Part) break;
      if (kind === Cell.Accept || kind === Cell.Taken) continue;
      const tag = words[seen / 4 + CellWord.TAG];
      const index = receives.findIndex((at) => words[at + Word.TAG] === tag || words[at + Word.TAG] < 0);
      if (index < 0) continue;
      const [at] = receives.splice(index, 1);
      // Only the rank can decide which sender's message a receive from any rank gets, and every later match depends on
      // that.
      if (words[at + Word.FROM] < 0) break;
      if (kind === Cell.Loan && this.borrow(at)) hasMatched = true;
    }
    return hasMatched;
  }

  /**
   * Records in a receive the lent message that `preview` has found, and returns whether it did. A message that does not
   * fit is left for the rank to report.
   */
  private borrow(at: number): boolean {
    const { words } = this;
    const cell = this.seen / 4;
    const [typeId, count] = [words[cell + CellWord.TYPE], this.count[0]];
    if (words[at + Word.OUT] === 0 || words[at + Word.OFFER] !== 0) return false;
    if (typeId !== words[at + Word.TYPE] || count > words[at + Word.ROOM] >>> 0) return false;
    words[at + Word.OFFER] = words[cell + CellWord.OFFER];
    words[at + Word.LENT] = words[cell + CellWord.LENT];
    words[at + Word.BYTES] = this.exports.messageBytes(typeId, count);
    return true;
  }
}
