/** One communicator's messages on a shared heap. */
import type { TypedArray } from '@tutti/core';
import { Cell, type Rings } from '@tutti/core/internal';
import type { ProtocolExports } from './exports.js';
import { PLAIN, type Protocol } from './protocol.js';

/** The words of the cell that `peek` leaves in the seat, and of its sender after it. The count is a double. */
const Head = { TAG: 1, TYPE: 2, BYTES: 3, COUNT: 4, OFFER: 6, LENT: 7, FROM: 8, WORDS: 9 } as const;

export class HeapRings implements Rings {
  from = 0;
  tag = 0;
  typeId = 0;
  count = 0;
  bytes = 0;
  offer = 0;
  lent = 0;
  private readonly exports: ProtocolExports;
  private readonly head: Int32Array;
  private readonly headCount: Float64Array;

  constructor(
    private readonly protocol: Protocol,
    private readonly seat: number,
  ) {
    const { exports, heap } = protocol;
    const at = exports.headOf(seat) >>> 0;
    this.exports = exports;
    this.head = new Int32Array(heap.buffer, at, Head.WORDS);
    this.headCount = new Float64Array(heap.buffer, at + 4 * Head.COUNT, 1);
  }

  isOpen(rank: number): boolean {
    return this.exports.isOpen(this.seat, rank) !== 0;
  }

  send(to: number, tag: number, typeId: number, data: TypedArray, offer: number): Cell {
    const { protocol } = this;
    const address = protocol.addressOf(data);
    if (address === PLAIN) protocol.input = data;
    const sent = this.exports.send(this.seat, to, tag, typeId, data.length, data.byteLength, offer, address);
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

  peek(from: number, looks: number): Cell {
    const { head } = this;
    const kind = this.exports.peek(this.seat, from, looks);
    if (kind === Cell.Empty) return kind;
    this.from = head[Head.FROM];
    this.tag = head[Head.TAG];
    this.typeId = head[Head.TYPE];
    this.bytes = head[Head.BYTES];
    this.offer = head[Head.OFFER];
    this.lent = head[Head.LENT];
    // As a small integer where it is one, which V8 keeps without a box.
    const count = this.headCount[0];
    this.count = count < 2 ** 30 ? count | 0 : count;
    return kind;
  }

  take(into: TypedArray | undefined, offset: number, repays: boolean): void {
    const { protocol } = this;
    const address = protocol.addressOf(into);
    if (address === PLAIN) protocol.output = into;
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
