/**
 * The list in which a rank publishes its posted receives. The progress thread fills them in `background-receives.ts`.
 */
import type { TypedArray } from '@tutti/core';
import type { Loan, PostedReceives } from '@tutti/core/internal';
import type { Heap } from '../heap/heap.js';
import { Kind, type ProgressThread } from '../shared/progress-thread.js';
import { RecordList } from './record-list.js';
import { ReceiveWord as Word } from './records.js';

export class ReceiveList extends RecordList<object> implements PostedReceives {
  constructor(heap: Heap, thread: ProgressThread, seat: number) {
    super(heap, thread, Kind.RECEIVES, seat);
  }

  addReceive(key: object, from: number, tag: number, typeId: number, out: TypedArray | undefined): void {
    const { words } = this.heap;
    this.append(key, 4 * Word.END, (at) => {
      words[at + Word.FROM] = from;
      words[at + Word.TAG] = tag;
      words[at + Word.TYPE] = typeId;
      words[at + Word.OUT] = out?.byteOffset ?? 0;
      words[at + Word.ROOM] = out?.length ?? 0;
      words[at + Word.IS_MATCHED] = 0;
      words[at + Word.OFFER] = 0;
      words[at + Word.COPIED] = 0;
      words[at + Word.HAS_RECEIPT] = 0;
    });
  }

  addLoan(key: object, { from, offer, lent, bytes, copied }: Loan, out: TypedArray): void {
    const { words } = this.heap;
    this.append(key, 4 * Word.END, (at) => {
      words[at + Word.FROM] = from;
      words[at + Word.OUT] = out.byteOffset;
      words[at + Word.IS_MATCHED] = 1;
      words[at + Word.OFFER] = offer;
      words[at + Word.LENT] = lent;
      words[at + Word.BYTES] = bytes;
      words[at + Word.COPIED] = copied;
      words[at + Word.HAS_RECEIPT] = 0;
    });
  }

  loanOf(key: object): Loan | undefined {
    const { words } = this.heap;
    const at = this.find(key);
    if (at === undefined || words[at + Word.OFFER] === 0) return undefined;
    return {
      from: words[at + Word.FROM],
      offer: words[at + Word.OFFER],
      lent: words[at + Word.LENT],
      bytes: words[at + Word.BYTES] >>> 0,
      copied: words[at + Word.COPIED] >>> 0,
      hasReceipt: words[at + Word.HAS_RECEIPT] !== 0,
    };
  }

  setCopied(key: object, bytes: number): void {
    this.heap.words[this.find(key)! + Word.COPIED] = bytes;
  }
}
