/** One communicator's messages on a shared heap. */
import type { TypedArray } from '@tutti/core';
import type { Cell, Rings } from '@tutti/core/internal';
import type { ProgressThread } from '../shared/progress-thread.js';
import { CellWord, type ProtocolExports } from './exports.js';
import { ReceiveList } from './receive-list.js';
import type { Protocol } from './protocol.js';

/** `peek` copies a cell's words into the seat, and writes the sender's rank after them. */
const { TAG, TYPE, BYTES, COUNT, OFFER, LENT, END: FROM } = CellWord;
const HEAD_WORDS = FROM + 1;

export class HeapRings implements Rings {
  readonly posted: ReceiveList | undefined;
  private readonly exports: ProtocolExports;
  private readonly head: Int32Array;
  private readonly headCount: Float64Array;

  constructor(
    private readonly protocol: Protocol,
    private readonly seat: number,
    progressThread: ProgressThread | undefined,
  ) {
    const { exports, heap } = protocol;
    const at = exports.headOf(seat) >>> 0;
    this.exports = exports;
    this.posted = progressThread?.takesLists ? new ReceiveList(protocol.heap, progressThread, seat) : undefined;
    this.head = new Int32Array(heap.buffer, at, HEAD_WORDS);
    this.headCount = new Float64Array(heap.buffer, at + 4 * COUNT, 1);
  }

  isOpen(rank: number): boolean {
    return this.exports.isOpen(this.seat, rank) !== 0;
  }

  takeReceipt(): number {
    return this.exports.takeReceipt(this.seat);
  }

  isLendable(data: TypedArray): boolean {
    return this.protocol.addressOf(data) !== 0;
  }

  send(to: number, tag: number, typeId: number, data: TypedArray, offer: number): Cell {
    const { protocol } = this;
    const address = protocol.addressOf(data);
    if (address === 0) protocol.input = data;
    const sent = this.exports.send(this.seat, to, tag, typeId, data.length, offer, address);
    protocol.input = undefined;
    return sent;
  }

  sendPart(to: number, data: TypedArray, offset: number): number {
    const { protocol } = this;
    protocol.input = data;
    const sent = this.exports.sendPart(this.seat, to, protocol.addressOf(data), offset, data.byteLength - offset);
    protocol.input = undefined;
    return sent;
  }

  reply(to: number, kind: Cell, offer: number): boolean {
    return this.exports.reply(this.seat, to, kind, offer) !== 0;
  }

  receive(from: number, tag: number, typeId: number, out: TypedArray, takesLoan: boolean, spins: number): number {
    const { protocol } = this;
    const address = protocol.addressOf(out);
    if (address === 0) protocol.output = out;
    const count = this.exports.receive(this.seat, from, tag, typeId, out.length, address, takesLoan ? 1 : 0, spins);
    protocol.output = undefined;
    return count;
  }

  peek(from: number, spins: number): Cell {
    return this.exports.peek(this.seat, from, spins);
  }

  get from(): number {
    return this.head[FROM];
  }

  get tag(): number {
    return this.head[TAG];
  }

  get typeId(): number {
    return this.head[TYPE];
  }

  get bytes(): number {
    return this.head[BYTES];
  }

  get offer(): number {
    return this.head[OFFER];
  }

  get lent(): number {
    return this.head[LENT];
  }

  get count(): number {
    // The count is returned as a small integer where it fits one, as V8 then needs no heap number for it.
    const count = this.headCount[0];
    return count < 2 ** 30 ? count | 0 : count;
  }

  take(into: TypedArray | undefined, offset: number, repays: boolean): void {
    const { protocol } = this;
    const address = protocol.addressOf(into);
    if (address === 0) protocol.output = into;
    this.exports.take(this.seat, address, offset, repays ? 1 : 0);
    protocol.output = undefined;
  }

  repay(from: number, bytes: number): void {
    this.exports.repay(this.seat, from, bytes);
  }

  copyLent(lent: number, into: TypedArray, offset: number, bytes: number): boolean {
    const { protocol } = this;
    protocol.output = into;
    const isRight = this.exports.copyLent(this.seat, lent, protocol.addressOf(into), offset, bytes) !== 0;
    protocol.output = undefined;
    return isRight;
  }
}
