/** Writes frames to a stream. Short ones are copied into a batch; long transfers go from their own memory, a part at a time. */
import { TuttiError } from '@tutti/core';
import { copyBytes, type Done, type Outbound } from '@tutti/core/backend';
import { lengthOf } from '@tutti/core/internal';
import { FrameType, HEADER_BYTES, MAX_FRAME_BYTES, writeHeader } from './frames.js';

/** A send or a receive that is under way. */
export interface Transfer {
  /** The communicator's number here, and at the peer. */
  readonly local: number;
  readonly remote: number;
  readonly key: number;
  readonly bytes: Uint8Array;
  readonly length: number;
  readonly done: Done;
  offset: number;
}

/** Returns an error if a transfer's buffer has been transferred or resized since the transfer began. */
export function checkIntact({ bytes, length }: Transfer, rank: number): TuttiError | undefined {
  if (lengthOf(bytes) === length) return undefined;
  return new TuttiError(
    'ERR_ABORTED',
    `a buffer of world rank ${rank} was transferred or resized while its operation was pending.`,
  );
}

const FIRST_BATCH_BYTES = 1024;
const KEPT_BATCH_BYTES = 256 * 1024;

class Batch {
  bytes = new Uint8Array(FIRST_BATCH_BYTES);
  view = new DataView(this.bytes.buffer);
  length = 0;
  dones: { readonly local: number | undefined; readonly done: Done }[] = [];

  /** Returns where `count` more bytes go. */
  extend(count: number): number {
    if (this.length + count > this.bytes.length) this.resize(2 * (this.length + count));
    const at = this.length;
    this.length += count;
    return at;
  }

  clear(): void {
    this.length = 0;
    if (this.bytes.length > KEPT_BATCH_BYTES) this.resize(FIRST_BATCH_BYTES);
  }

  private resize(capacity: number): void {
    const old = this.bytes.subarray(0, this.length);
    this.bytes = new Uint8Array(capacity);
    this.view = new DataView(this.bytes.buffer);
    this.bytes.set(old);
  }
}

export class FrameWriter {
  onIdle: (() => void) | undefined;
  /** Tries to lend a transfer. Returns the body of the loan's frame if it did. */
  lend: ((transfer: Transfer) => Uint8Array | undefined) | undefined;
  private stream: Outbound | undefined;
  private filling = new Batch();
  private written = new Batch();
  /** The long sends that are eager, or whose receives have been posted. */
  private transfers: Transfer[] = [];
  /** The commit at the end of the write under way, and the communicator that it is for. */
  private readonly commit = new Uint8Array(new ArrayBuffer(HEADER_BYTES));
  private readonly commitView = new DataView(this.commit.buffer);
  private committing: number | undefined;
  private writing = false;
  private flushing = false;
  private stopped = false;

  constructor(private readonly rank: number) {}

  get idle(): boolean {
    return this.stopped || (!this.writing && this.filling.length === 0 && this.transfers.length === 0);
  }

  attach(stream: Outbound): void {
    this.stream ??= stream;
    this.flush();
  }

  frame(type: FrameType, context: number, key: number, head?: Uint8Array, body?: Uint8Array): void {
    if (this.stopped) return;
    const batch = this.filling;
    const headLength = head?.length ?? 0;
    const bodyLength = body?.length ?? 0;
    const at = batch.extend(HEADER_BYTES + headLength + bodyLength) + HEADER_BYTES;
    writeHeader(batch.view, at - HEADER_BYTES, type, context, key, headLength + bodyLength);
    if (headLength > 0) batch.bytes.set(head!, at);
    if (bodyLength > 0) copyBytes(batch.bytes.subarray(at + headLength, batch.length), body!);
  }

  /** Calls back once all frames so far are written. */
  afterWrite(local: number | undefined, done: Done): void {
    if (!this.stopped) this.filling.dones.push({ local, done });
  }

  start(transfer: Transfer): void {
    if (!this.stopped) this.transfers.push(transfer);
  }

  cancel(local: number): void {
    if (local === this.committing) this.commit[0] = FrameType.Void;
    this.transfers = this.transfers.filter((transfer) => transfer.local !== local);
    for (const batch of [this.filling, this.written]) batch.dones = batch.dones.filter((one) => one.local !== local);
  }

  /** Returns the callbacks of the notes that have not been written. */
  stop(): Done[] {
    const unsent = [...this.written.dones.splice(0), ...this.filling.dones].filter(({ local }) => local === undefined);
    this.stopped = true;
    this.transfers = [];
    this.filling = new Batch();
    this.onIdle?.();
    return unsent.map(({ done }) => done);
  }

  flush(): void {
    if (this.flushing || this.stream === undefined) return;
    this.flushing = true;
    while (!this.writing && !this.idle) {
      const part = this.transfers.length === 0 ? undefined : this.nextPart();
      const batch = this.filling;
      if (batch.length === 0) continue;
      this.filling = this.written;
      this.written = batch;
      const head = batch.bytes.subarray(0, batch.length);
      this.writing = !this.stream.write(part === undefined ? [head] : [head, ...part], this.drained);
      if (!this.writing) this.complete();
    }
    this.flushing = false;
    if (this.onIdle !== undefined && this.idle) this.onIdle();
  }

  /** Adds the header of the next part to the batch, and returns what follows it: its bytes, and after the last a commit. */
  private nextPart(): Uint8Array[] | undefined {
    const transfer = this.transfers[0];
    const { local, remote, key, bytes, length, offset, done } = transfer;
    const loan = offset === 0 ? this.lend?.(transfer) : undefined;
    if (loan !== undefined) {
      this.transfers.shift();
      this.frame(FrameType.Loan, remote, key, undefined, loan);
      return undefined;
    }
    const error = checkIntact(transfer, this.rank);
    transfer.offset = Math.min(length, offset + MAX_FRAME_BYTES);
    if (error !== undefined || transfer.offset === length) this.transfers.shift();
    if (error !== undefined) {
      done(error);
      return undefined;
    }
    const at = this.filling.extend(HEADER_BYTES);
    writeHeader(this.filling.view, at, FrameType.Part, remote, key, transfer.offset - offset);
    const part = length === 0 ? [] : [bytes.subarray(offset, transfer.offset)];
    if (transfer.offset < length) return part;
    writeHeader(this.commitView, 0, FrameType.Commit, remote, key, 0);
    this.committing = local;
    this.afterWrite(local, () => done(checkIntact(transfer, this.rank)));
    return [...part, this.commit];
  }

  private complete(): void {
    const batch = this.written;
    batch.clear();
    // One at a time, as a callback may cancel those after it.
    while (batch.dones.length > 0) batch.dones.shift()!.done();
  }

  private readonly drained = (): void => {
    this.complete();
    this.writing = false;
    this.flush();
  };
}
