/**
 * Between two processes that share a heap, a long transfer in that heap is lent: only its address crosses the stream, and
 * the receiver copies it once. A sender that fails gives the buffer back to its user at once, so each loan names a word
 * that the sender clears first. The receiver checks that word after its copy, and so never accepts changed bytes.
 */
import type { WasmHeap } from '@tutti/core/internal';

/** A loan is the address and the length of its bytes, then the address and the value of its word. */
export const LOAN_BYTES = 16;

/** Bytes that a peer has lent. */
export interface Loan {
  readonly bytes: Uint8Array;
  isValid(): boolean;
}

export class Lender {
  private readonly words: Uint32Array;
  /** The index of each communicator's word. Words are used again but never freed, and a value is never used again. */
  private readonly wordOf = new Map<number, number>();
  private readonly spare: number[] = [];
  private lastValue = 0;
  private readonly fields = new Uint32Array(LOAN_BYTES / 4);
  private readonly body = new Uint8Array(this.fields.buffer);

  /** `readable` is the mapping of the heap through which loans are read. */
  constructor(
    private readonly heap: WasmHeap,
    private readonly readable: ArrayBufferLike = heap.memory.buffer,
  ) {
    this.words = new Uint32Array(heap.memory.buffer);
  }

  /** Returns the body of a loan's frame, valid until the next call, or nothing if the bytes are outside the heap. */
  lend(context: number, bytes: Uint8Array): Uint8Array | undefined {
    const { words, fields } = this;
    if (bytes.buffer !== words.buffer) return undefined;
    let word = this.wordOf.get(context);
    if (word === undefined) {
      word = this.spare.pop() ?? this.heap.keep(4).byteOffset / 4;
      this.wordOf.set(context, word);
      Atomics.store(words, word, ++this.lastValue);
    }
    fields.set([bytes.byteOffset, bytes.length, word, words[word]]);
    return this.body;
  }

  /** Voids all that a communicator has lent. */
  recall(context: number): void {
    const word = this.wordOf.get(context);
    if (word === undefined) return;
    Atomics.store(this.words, word, 0);
    this.wordOf.delete(context);
    this.spare.push(word);
  }

  borrow(body: Uint8Array): Loan {
    const { words } = this;
    this.body.set(body);
    const [address, length, word, value] = this.fields;
    return {
      bytes: new Uint8Array(this.readable, address, length),
      isValid: () => Atomics.load(words, word) === value,
    };
  }
}
