/** The accesses of one rank to one remote part. They start in order, a bounded amount at a time. */
import { bytesAt } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { lengthOf } from '../data/getters.js';
import { operandsOf, type Accumulation } from './accumulate.js';
import type { Bits, CellType, Update } from './cells.js';
import type { NoteChannel, Post } from './note-channel.js';
import { MAX_PIECE_BYTES, MAX_TIMES } from './server.js';

/** The most bytes in flight. Every piece counts as at least `MIN_COST`, which bounds the number of pieces too. */
const BUDGET = 8 * MAX_PIECE_BYTES;
const MIN_COST = BUDGET / 256;
const POSTS_PER_NOTE = 4096;

abstract class Request {
  next: Request | undefined = undefined;
  /** How many of its pieces are in flight, plus one until the last has started. */
  unfinished = 1;
  /** Flushes that wait for it and for every request before it. */
  flushes: (() => void)[] | undefined = undefined;

  /** What its next piece counts against the budget, in bytes, or undefined once all its pieces have started. */
  abstract cost(): number | undefined;
  abstract start(channel: NoteChannel, done: () => void): void;
  finish(): void {}
}

/** A run of elements: copied to a part or from it, or accumulated into it. */
export class Copy extends Request {
  private started = 0;
  private readonly length: number;
  private readonly bytes: number;

  constructor(
    private readonly kind: 'put' | 'get' | Accumulation,
    private readonly offset: number,
    private readonly array: TypedArray,
    private readonly done: (intact: boolean) => void,
  ) {
    super();
    this.length = array.length;
    this.bytes = array.byteLength;
  }

  cost(): number | undefined {
    if (this.started === this.bytes || lengthOf(this.array) !== this.length) return undefined;
    // An accumulation takes the target longer than a copy, so even a short one counts as a whole piece.
    return typeof this.kind === 'string' ? this.nextBytes() : MAX_PIECE_BYTES;
  }

  private nextBytes(): number {
    return Math.min(this.bytes - this.started, MAX_PIECE_BYTES);
  }

  start(channel: NoteChannel, done: () => void): void {
    const { kind, started } = this;
    const piece = bytesAt(this.array, started, this.nextBytes());
    this.started += piece.length;
    if (typeof kind === 'string') return channel[kind](this.offset + started, piece, done);
    channel.accumulate(kind.update, this.offset + started, operandsOf(kind, piece), done);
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

  start(channel: NoteChannel, done: () => void): void {
    this.started = true;
    channel.update(this.update, this.index, this.operand, this.expected, (previous) => {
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

  start(channel: NoteChannel, done: () => void): void {
    channel.post(this.waiting.splice(-POSTS_PER_NOTE), done);
  }
}

export class AccessQueue {
  /** How many posts have not started. */
  backlog = 0;
  /** While set, the batch that new posts can still merge into does not start. Whoever clears it must call `pump`. */
  holdsPosts = false;
  /** The requests that have not finished, oldest first, and the first of them that has a piece to start. */
  private oldest: Request | undefined;
  private newest: Request | undefined;
  private starting: Request | undefined;
  /** The request that new posts join. It takes no more once it has begun, or has a flush behind it. */
  private posts: Posts | undefined;
  private inFlight = 0;
  private pumping = false;

  constructor(readonly channel: NoteChannel) {}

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
    if (this.posts === undefined) {
      this.posts = new Posts();
      this.append(this.posts);
    }
    this.posts.add(post);
    this.backlog++;
  }

  flush(done: () => void): void {
    if (this.newest === undefined) return done();
    this.newest.flushes ??= [];
    this.newest.flushes.push(done);
    this.posts = undefined;
    this.pump();
  }

  drop(): void {
    this.oldest = undefined;
    this.newest = undefined;
    this.starting = undefined;
    this.posts = undefined;
    this.backlog = 0;
  }

  private append(request: Request): void {
    if (this.newest === undefined) this.oldest = request;
    else this.newest.next = request;
    this.newest = request;
    this.starting ??= request;
  }

  /** Starts pieces of the waiting requests, in order, for as long as the budget allows. */
  pump(): void {
    if (this.pumping) return;
    this.pumping = true;
    for (let request = this.starting; request !== undefined; request = this.starting) {
      const bytes = request.cost();
      if (bytes === undefined) {
        this.starting = request.next;
        this.countDown(request);
        continue;
      }
      const cost = Math.max(bytes, MIN_COST);
      if (this.inFlight + cost > BUDGET || (this.holdsPosts && request === this.posts)) break;
      if (request === this.posts) this.posts = undefined;
      if (request instanceof Posts) this.backlog -= Math.min(request.waiting.length, POSTS_PER_NOTE);
      this.inFlight += cost;
      request.unfinished++;
      const current = request;
      request.start(this.channel, () => {
        this.inFlight -= cost;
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
