/** Access through a backend's one-sided operations. */
import type { Done } from '../backend/link.js';
import type { RemoteMemory, RemoteOp } from '../backend/windows.js';
import type { Context } from '../runtime/context.js';
import type { Carrier, Post } from './carrier.js';
import type { Bits, CellType, Update } from './cells.js';

interface Loop {
  readonly post: Post;
  readonly done: (previous: Bits) => void;
}

export class RemoteCarrier implements Carrier {
  readonly batch = 64;
  readonly accumulatedBytes = 256;
  /**
   * The updates that the backend lacks, each done by a loop of compare-and-swap. One runs at a time, or those on the
   * same cell would keep failing each other's swaps.
   */
  private readonly loops: Loop[] = [];
  private guess: Bits | undefined;
  private looping = false;
  private awaitingSwap = false;

  constructor(
    private readonly context: Context,
    private readonly remote: RemoteMemory,
    private readonly cells: CellType | undefined,
  ) {}

  put(offset: number, bytes: Uint8Array, done: () => void): void {
    this.remote.put(offset, bytes, this.checked(done));
  }

  get(offset: number, into: Uint8Array, done: () => void): void {
    this.remote.get(offset, into, this.checked(done));
  }

  /** Each cell is an atomic of its own, as only those are safe from the other ranks' atomics. */
  accumulate(update: Update, offset: number, operands: Uint8Array, done: () => void): void {
    const cells = this.cells!;
    const { bytes } = cells.type;
    const posts: Post[] = [];
    for (let at = 0; at < operands.length; at += bytes)
      posts.push({ update, index: (offset + at) / bytes, operand: cells.read(operands, at), times: 1 });
    this.post(posts, done);
  }

  update(update: Update, index: number, operand: Bits, expected: Bits, done: (previous: Bits) => void): void {
    const cells = this.cells!;
    if (!this.has(update)) return this.loop({ update, index, operand, times: 1 }, done);
    const { bytes } = cells.type;
    const cell = new Uint8Array(bytes);
    const compared = update === 'compareExchange' ? new Uint8Array(bytes) : undefined;
    // A plain read is not atomic with respect to the network's atomics, so a load is an add of zero.
    if (update !== 'load') cells.write(operand, cell, 0);
    if (compared !== undefined) cells.write(expected, compared, 0);
    const op = (update === 'load' ? 'add' : update) as RemoteOp;
    this.remote.atomic(
      op,
      index * bytes,
      cell,
      compared,
      this.checked(() => done(cells.read(cell, 0))),
    );
  }

  post(posts: readonly Post[], done: () => void): void {
    let left = posts.length;
    const one = (): void => (--left === 0 ? done() : undefined);
    for (const post of posts) {
      if (this.has(post.update)) this.update(post.update, post.index, post.operand, post.operand, one);
      else this.loop(post, one);
    }
  }

  private has(update: Update): boolean {
    if (update === 'and' || update === 'or' || update === 'xor') return this.remote.hasBitwise;
    return update === 'add' ? !this.cells!.isFloat : update !== 'prod' && update !== 'min' && update !== 'max';
  }

  private loop(post: Post, done: Loop['done']): void {
    this.loops.push({ post, done });
    this.turn();
  }

  /** A swap may finish within its call, so the retries are a loop here and not a recursion. */
  private turn(): void {
    if (this.looping) return;
    const cells = this.cells!;
    this.looping = true;
    while (this.loops.length > 0 && !this.awaitingSwap && this.context.failure === undefined) {
      const { post, done } = this.loops[0];
      const guess = this.guess ?? cells.zero;
      let next = guess;
      for (let i = 0; i < post.times; i++) next = cells.combine(post.update, next, post.operand);
      this.awaitingSwap = true;
      this.update('compareExchange', post.index, next, guess, (found) => {
        this.awaitingSwap = false;
        this.guess = found === guess ? next : found;
        if (found === guess) done((this.loops.shift(), found));
        this.turn();
      });
    }
    this.looping = false;
  }

  private checked(done: () => void): Done {
    return (error) => (error === undefined ? done() : this.context.fail(error));
  }
}
