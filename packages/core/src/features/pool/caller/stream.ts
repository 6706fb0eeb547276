/** The caller's end of a stream: the items that have arrived, and the iterator that its user reads them by. */
import type { TuttiError } from '../../../errors.js';
import { STREAM_CREDIT } from '../protocol.js';
import type { PoolStream } from '../types.js';
import type { Receiver } from './call.js';

type Step = IteratorResult<unknown, unknown>;

/** The call that fills a stream. */
export interface StreamSource {
  /** Lets the method send more items, of this cost. */
  credit(cost: number): void;
  /** The reader has left. */
  stop(): void;
  /** The error for a signal that has fired, which it may do after the method has ended. */
  abortError(): TuttiError | undefined;
}

/** Credit goes back in parts of this size, so the method has more before it runs out. */
const CREDIT_STEP = STREAM_CREDIT / 4;

export class StreamBuffer implements Receiver {
  source: StreamSource | undefined;
  /** How many items have been read. */
  reads = 0;
  /** Each item is followed by its cost. New ones go to `arriving`, which is reversed into `unread` once that is empty. */
  private arriving: unknown[] = [];
  private unread: unknown[] = [];
  private readonly readers: Receiver[] = [];
  private owed = 0;
  /** How the stream has ended. Its reader learns that after the last item, and only once. */
  private ending: { readonly error?: TuttiError; readonly value?: unknown } | undefined;

  get hasUnread(): boolean {
    return this.unread.length > 0 || this.arriving.length > 0;
  }

  push(item: unknown, cost: number): void {
    const reader = this.readers.shift();
    if (reader === undefined) this.arriving.push(item, cost);
    else reader.resolve(this.deliver(item, cost));
  }

  private deliver(value: unknown, cost: number): Step {
    this.reads++;
    this.owed += cost;
    if (this.owed >= CREDIT_STEP) {
      this.source!.credit(this.owed);
      this.owed = 0;
    }
    return { value, done: false };
  }

  resolve(value: unknown): void {
    this.end({ value });
  }

  reject(error: TuttiError): void {
    this.end({ error });
  }

  private end(ending: StreamBuffer['ending']): void {
    this.ending = ending;
    for (const reader of this.readers.splice(0)) this.tellEnding(reader);
  }

  private tellEnding(reader: Receiver): void {
    const { error, value } = this.ending!;
    this.ending = {};
    if (error === undefined) reader.resolve({ value, done: true });
    else reader.reject(error);
  }

  private discard(ending: StreamBuffer['ending']): void {
    this.arriving = [];
    this.unread = [];
    this.end(ending);
  }

  next(): Promise<Step> {
    if (this.hasUnread) {
      const error = this.source!.abortError();
      if (error === undefined) return Promise.resolve(this.takeOldest());
      this.discard({ error });
    }
    return new Promise((resolve, reject) => {
      const reader = { resolve, reject };
      if (this.ending === undefined) this.readers.push(reader);
      else this.tellEnding(reader);
    });
  }

  private takeOldest(): Step {
    if (this.unread.length === 0) [this.unread, this.arriving] = [this.arriving.reverse(), this.unread];
    const item = this.unread.pop();
    return this.deliver(item, this.unread.pop() as number);
  }

  stop(): void {
    this.source?.stop();
    this.discard({});
  }
}

export class Stream implements PoolStream<unknown, unknown> {
  readonly #buffer: StreamBuffer;

  constructor(buffer: StreamBuffer) {
    this.#buffer = buffer;
  }

  next(): Promise<Step> {
    return this.#buffer.next();
  }

  return(): Promise<IteratorReturnResult<undefined>> {
    this.#buffer.stop();
    return Promise.resolve({ value: undefined, done: true });
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.return();
  }
}
