/** The accesses of one rank to one remote part. They start in order, a bounded amount at a time. */
import { bytesAt } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { lengthOf } from '../data/getters.js';
import { operandsOf, type Accumulation } from './accumulate.js';
import { MAX_PIECE_BYTES, MAX_TIMES, type Carrier, type Post } from './carrier.js';
import type { Bits, CellType, Update } from './cells.js';

/** The most bytes in flight. Every piece counts as at least `LEAST_COST`, which bounds the number of pieces too. */
const BUDGET = 8 * MAX_PIECE_BYTES;
const LEAST_COST = BUDGET / 256;

abstract class Request {
  next: Request | undefined = undefined;
  /** How many of its pieces are in flight, plus one until the last has started. */
  unfinished = 1;
  /** Flushes that wait for it and for every request before it. */
  flushes: (() => void)[] | undefined = undefined;

  /** The bytes of its next piece, or undefined once all have started. */
  abstract cost(carrier: Carrier): number | undefined;
  abstract start(carrier: Carrier, done: () => void): void;
  finish(): void {}
}

/** A run of elements: copied to a part or from it, or accumulated into it. */
export class Copy extends Request {
  private started = 0;
  private readonly length: number;
  private readonly bytes: number;

  constructor(
    private readonly way: 'put' | 'get' | Accumulation,
    private readonly offset: number,
    private readonly array: TypedArray,
    private readonly done: (intact: boolean) => void,
  ) {
    super();
    this.length = array.length;
    this.bytes = array.byteLength;
  }

  cost(carrier: Carrier): number | undefined {
    if (this.started === this.bytes || lengthOf(this.array) !== this.length) return undefined;
    // A piece of an accumulation may be many operations of the network, so even a short one costs as a long one does.
    return typeof this.way === 'string' ? this.nextBytes(carrier) : MAX_PIECE_BYTES;
  }

  private nextBytes({ accumulatedBytes }: Carrier): number {
    return Math.min(this.bytes - this.started, typeof this.way === 'string' ? MAX_PIECE_BYTES : accumulatedBytes);
  }

  start(carrier: Carrier, done: () => void): void {
    const { way, started } = this;
    const piece = bytesAt(this.array, started, this.nextBytes(carrier));
    this.started += piece.length;
    if (typeof way === 'string') return carrier[way](this.offset + started, piece, done);
    carrier.accumulate(way.update, this.offset + started, operandsOf(way, piece), done);
  }

  override finish(): void {
    this.done(lengthOf(this.array) === this.length);
  }
}

export class Atomic extends Request {
  private started = false;
  private previous: Bits = 0;

  constructor(
    private readonly update: Update,
    private readonly index: number,
    private readonly operand: Bits,
    private readonly expected: Bits,
    private readonly done: (previous: Bits) => void,
  ) {
    super();
  }

  cost(): number | undefined {
    return this.started ? undefined : 0;
  }

  start(carrier: Carrier, done: () => void): void {
    this.started = true;
    carrier.update(this.update, this.index, this.operand, this.expected, (previous) => {
      this.previous = previous;
      done();
    });
  }

  override finish(): void {
    this.done(this.previous);
  }
}

/**
 * A batch of posts. Posts are unordered, so those with one op and one cell merge while they wait, and a long run of
 * them takes little memory.
 */
class Posts extends Request {
  readonly waiting: Post[] = [];
  private readonly latest = new Map<Update, Map<number, Post>>();

  merge(cells: CellType, update: Update, index: number, operand: Bits): boolean {
    const post = this.latest.get(update)?.get(index);
    if (post === undefined) return false;
    if (!cells.isFloat || (update !== 'add' && update !== 'prod'))
      post.operand = cells.combine(update, post.operand, operand);
    else if (post.operand === operand && post.times < MAX_TIMES) post.times++;
    else return false;
    return true;
  }

  add(post: Post): void {
    if (!this.latest.has(post.update)) this.latest.set(post.update, new Map());
    this.latest.get(post.update)!.set(post.index, post);
    this.waiting.push(post);
  }

  cost(): number | undefined {
    return this.waiting.length === 0 ? undefined : MAX_PIECE_BYTES;
  }

  start(carrier: Carrier, done: () => void): void {
    carrier.post(this.waiting.splice(-carrier.batch), done);
  }
}

export class AccessQueue {
  /** Posts that have not started. */
  backlog = 0;
  /** While set, the batch that new posts can still merge into does not start. Whoever clears it must call `pump`. */
  holdsPosts = false;
  /** The requests that have not finished, oldest first, and the first of them that has a piece to start. */
  private oldest: Request | undefined;
  private newest: Request | undefined;
  private starting: Request | undefined;
  /** The request that new posts join. It takes no more once it has begun, or has a flush behind it. */
  private posts: Posts | undefined;
  private spent = 0;
  private pumping = false;

  constructor(readonly carrier: Carrier) {}

  get isIdle(): boolean {
    return this.oldest === undefined;
  }

  add(request: Request): void {
    this.append(request);
    this.pump();
  }

  /** Returns whether the post has merged with an earlier one. */
  merge(cells: CellType, update: Update, index: number, operand: Bits): boolean {
    return this.posts?.merge(cells, update, index, operand) ?? false;
  }

  /** Adds a post, which starts at the next `pump`. */
  post(post: Post): void {
    if (this.posts === undefined) this.append((this.posts = new Posts()));
    this.posts.add(post);
    this.backlog++;
  }

  flush(done: () => void): void {
    if (this.newest === undefined) return done();
    (this.newest.flushes ??= []).push(done);
    this.posts = undefined;
    this.pump();
  }

  drop(): void {
    this.oldest = this.newest = this.starting = this.posts = undefined;
    this.backlog = 0;
  }

  private append(request: Request): void {
    if (this.newest === undefined) this.oldest = request;
    else this.newest.next = request;
    this.newest = request;
    this.starting ??= request;
  }

  pump(): void {
    if (this.pumping) return;
    this.pumping = true;
    for (let request = this.starting; request !== undefined; request = this.starting) {
      const bytes = request.cost(this.carrier);
      if (bytes === undefined) {
        this.starting = request.next;
        this.countDown(request);
        continue;
      }
      const cost = Math.max(bytes, LEAST_COST);
      if (this.spent + cost > BUDGET || (this.holdsPosts && request === this.posts)) break;
      if (request === this.posts) this.posts = undefined;
      if (request instanceof Posts) this.backlog -= Math.min(request.waiting.length, this.carrier.batch);
      this.spent += cost;
      request.unfinished++;
      const current = request;
      request.start(this.carrier, () => {
        this.spent -= cost;
        this.countDown(current);
        this.pump();
      });
    }
    this.pumping = false;
  }

  private countDown(request: Request): void {
    if (--request.unfinished > 0) return;
    request.finish();
    for (let first = this.oldest; first?.unfinished === 0; first = this.oldest) {
      this.oldest = first.next;
      if (this.oldest === undefined) this.newest = undefined;
      first.flushes?.forEach((flushed) => flushed());
    }
  }
}
