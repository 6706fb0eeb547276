/** One window on one rank: its memory, the channel to each part, and the accesses that are pending. */
import { platform } from '#platform';
import type { Gate, WindowPart } from '../backend/internal.js';
import { newArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { markAllocated, markFreed } from '../data/freed.js';
import { TuttiError } from '../errors.js';
import { MAX_WAITING_POSTS } from '../limits.js';
import type { Context } from '../runtime/context.js';
import { driver } from '../runtime/driver.js';
import type { Failure, Handle } from '../runtime/handle.js';
import { NoteKind, type Note } from '../runtime/notes.js';
import type { Scope } from '../runtime/operation.js';
import type { Attachment } from '../runtime/parts.js';
import type { Registry } from '../runtime/registry.js';
import { nameRanks } from '../wording.js';
import { AccessQueue } from './access-queue.js';
import { Access } from './access.js';
import { CellType, type Bits, type Update } from './cells.js';
import { NoteChannel } from './note-channel.js';
import { ServedPart } from './served-part.js';
import { RequestKind, Server } from './server.js';

/** One rank's part of a window: memory that this thread can touch, or else a queue of accesses to it. */
export interface Part {
  readonly rank: number;
  readonly length: number;
  readonly bytes: Uint8Array | undefined;
  readonly integers: Int32Array | undefined;
  readonly queue: AccessQueue | undefined;
}

/** What an array across ranks adds to the window that holds its parts. */
export interface ArrayHooks {
  readonly exposure: WindowPart;
  serve(code: number, body: Uint8Array): Uint8Array;
  /** The ranks that its batches wait for. */
  awaited(): number[];
  /** Called when the communicator fails. */
  drop(): void;
}

/** A long synchronous run of posts pauses this often, to send what it can and to check for lost ranks. */
const POSTS_PER_POLL = 4096;
/**
 * If few posts are waiting after a long run, new posts are merging into them, and sending them would end that merging.
 * They are then sent only once in this many posts.
 */
const POSTS_PER_MERGED_SEND = 32 * POSTS_PER_POLL;

/** The gate of a window whose parts are not on a shared heap. It never shuts. */
const NO_GATE: Gate = { isOpen: true, enter: () => true, leave: () => true };

export class WindowState implements Attachment {
  readonly cells: CellType | undefined;
  readonly local: TypedArray;
  /** Where this rank's part is in the shared heap, if it is there. */
  readonly address: number | undefined;
  parts: readonly Part[] = [];
  /** Every access to the `bytes` of a part passes through it. */
  gate = NO_GATE;
  id = 0;
  private readonly exposure: WindowPart | undefined;
  private readonly server: Server;
  private readonly pending = new Set<Access>();
  private queues: readonly AccessQueue[] = [];
  private posted = 0;
  private pumpQueued = false;
  private released = false;

  constructor(
    readonly context: Context,
    private readonly windows: Registry,
    readonly type: ElementType,
    length: number,
    private readonly array?: ArrayHooks,
  ) {
    const exposure: WindowPart | undefined =
      array?.exposure ?? context.heap?.expose(length * type.bytes) ?? ServedPart.take(context, type, length);
    this.exposure = exposure;
    this.cells = type.bytes >= 4 ? new CellType(type) : undefined;
    this.address = exposure?.shared?.address;
    this.local = exposure
      ? new type.Array(exposure.local.buffer, exposure.local.byteOffset, length)
      : newArray('window', type, length);
    markAllocated(this.local);
    this.server = new Server(type, this.local, context.memory, context.thread?.words);
    context.attachments.add(this);
  }

  /** What error messages call this window. */
  get noun(): string {
    return this.array === undefined ? 'window' : 'array';
  }

  /** Starts taking requests. It must be called before any peer has the window, and so could send one. */
  register(): void {
    this.id = this.windows.add(this);
    if (this.exposure instanceof ServedPart) this.exposure.serve(this.id);
  }

  /**
   * Sets up the access to each rank's part. `addresses` is undefined if some rank's part is outside the shared heap,
   * and every part is then reached by notes.
   */
  open(addresses: readonly number[] | undefined, lengths: readonly number[]): void {
    const { context, cells, server } = this;
    const byteLengths = lengths.map((length) => length * this.type.bytes);
    const shared = addresses && this.exposure!.shared!.open(addresses, byteLengths);
    this.parts = lengths.map((length, rank): Part => {
      const bytes = shared?.parts[rank];
      if (bytes !== undefined) return { rank, length, bytes, integers: cells?.view(bytes), queue: undefined };
      const channel = new NoteChannel(context, this.id, rank, cells, rank === context.rank ? server : undefined);
      return { rank, length, bytes: undefined, integers: undefined, queue: new AccessQueue(channel) };
    });
    this.gate = shared?.gate ?? NO_GATE;
    this.queues = this.parts.flatMap(({ queue }) => queue ?? []);
  }

  receive(from: number, note: Note): void {
    if (note.kind === NoteKind.WindowReply) return this.parts[from].queue!.channel.receive(note.body);
    const { array } = this;
    const reply =
      array && note.b === (RequestKind.Cells as number) ? array.serve(note.c, note.body) : this.server.serve(note);
    this.context.notes.post(from, NoteKind.WindowReply, this.id, 0, 0, reply);
  }

  /**
   * Checks for lost ranks. No timer does that while every access finishes within its call, so accesses off the fast
   * path do it.
   */
  checkForLosses(parts: readonly Part[]): void {
    const { context } = this;
    context.session.poll();
    context.link.check?.();
    this.checkPresent(parts.map(({ rank }) => rank));
  }

  /** Fails the communicator if any of `ranks`, by default all, has left. */
  checkPresent(ranks?: readonly number[]): void {
    const { peers, rank } = this.context;
    if (peers.absent.size === 0) return;
    const absent = ranks?.filter((other) => peers.absent.has(other)) ?? [...peers.absent.keys()];
    const what = this.array === undefined ? 'a window' : 'an array';
    if (absent.length > 0) peers.lose(absent, `left while rank ${rank} was using its part of ${what}`);
  }

  /** Starts an access's timeout. Returns false if it has failed instead, and otherwise `complete` must follow. */
  admit(access: Access): boolean {
    if (!access.admit()) return false;
    access.startedAt = platform.now();
    this.pending.add(access);
    return true;
  }

  /** Once the gate has shut, an access stays pending until the note of the failure arrives, and then rejects. */
  complete(access: Access): void {
    if (this.gate.isOpen && this.pending.delete(access)) access.succeed();
  }

  /** Runs `begin` for each part, which calls back when that part is done. */
  start<T>(access: Access, parts: readonly Part[], begin: (part: Part, done: () => void) => void): Handle<T> {
    if (this.context.peers.absent.size > 0) this.checkPresent(parts.map(({ rank }) => rank));
    if (!this.admit(access)) return access.toHandle();
    for (const { rank } of parts) access.awaited.add(rank);
    const settle = (): void => {
      if (access.awaited.size === 0) this.complete(access);
    };
    for (const part of parts) {
      if (access.settled) break;
      begin(part, () => {
        access.awaited.delete(part.rank);
        settle();
      });
    }
    settle();
    return access.toHandle();
  }

  /** Updates a cell of a part in shared memory, and returns what it held, or nothing if the gate has shut. */
  applyShared(integers: Int32Array, update: Update, index: number, operand: Bits, expected: Bits): Bits | undefined {
    const { gate } = this;
    if (!gate.enter()) return undefined;
    const previous = this.cells!.apply(integers, update, index, operand, expected);
    return gate.leave() ? previous : undefined;
  }

  post(part: Part, update: Update, index: number, operand: Bits): void {
    const { integers, queue } = part;
    const cells = this.cells!;
    if (++this.posted % POSTS_PER_POLL === 0) this.pollDuringPosts(part);
    if (this.context.failure !== undefined) return;
    if (queue === undefined) return void this.applyShared(integers!, update, index, operand, operand);
    if (queue.merge(cells, update, index, operand)) return;
    queue.post({ update, index, operand, times: 1 });
    this.pumpSoon();
  }

  private pollDuringPosts(part: Part): void {
    const isMerging = this.backlog < POSTS_PER_POLL / 2 && this.posted % POSTS_PER_MERGED_SEND !== 0;
    for (const queue of this.queues) queue.holdsPosts = isMerging;
    try {
      this.pump();
      this.checkForLosses([part]);
    } finally {
      for (const queue of this.queues) queue.holdsPosts = false;
    }
    if (this.backlog > 0) this.pumpSoon();
  }

  private get backlog(): number {
    return this.queues.reduce((sum, queue) => sum + queue.backlog, 0);
  }

  private pumpSoon(): void {
    if (this.pumpQueued) return;
    this.pumpQueued = true;
    queueMicrotask(() => {
      this.pumpQueued = false;
      this.pump();
      driver.kick();
    });
  }

  /** Throws unless there is room for another post to each part. */
  checkRoom(): void {
    if (this.queues.length === 0 || this.backlog < MAX_WAITING_POSTS) return;
    const message = `post: ${MAX_WAITING_POSTS} different posts already wait for their targets. Await flush() now and then.`;
    throw new TuttiError('ERR_OUT_OF_MEMORY', message);
  }

  private pump(): void {
    for (const queue of this.queues) queue.pump();
  }

  flush(scope: Scope, options: Readonly<Record<string, unknown>>): Handle<void> {
    const access = new Access(scope, 'flush', options, () => `${this.noun} ${this.id}`);
    this.checkForLosses([]);
    const busy = this.parts.filter(({ queue }) => queue?.isIdle === false);
    return this.start(access, busy, ({ queue }, done) => queue!.flush(done));
  }

  tick(now: number): number {
    const { context } = this;
    let next = Infinity;
    for (const access of this.pending) {
      const { awaited, startedAt, timeoutMs } = access;
      const ranksOf = (): number[] => (awaited.size === 0 && this.array ? this.array.awaited() : [...awaited]);
      if (context.peers.absent.size > 0) this.checkPresent(ranksOf());
      next = Math.min(next, startedAt + timeoutMs);
      if (now < startedAt + timeoutMs) continue;
      const ranks = ranksOf();
      const message =
        `rank ${context.rank} has waited ${timeoutMs} ms in ${access.describe()}, for ${nameRanks(ranks)}. ` +
        `Unless ${this.array ? 'all ranks share a heap' : '`capabilities.passiveTarget`'}, a target serves access only from its event loop.`;
      context.fail(new TuttiError('ERR_TIMEOUT', message, { ranks }));
    }
    return next;
  }

  fail(failure: Failure): void {
    this.array?.drop();
    for (const queue of this.queues) queue.drop();
    const accesses = [...this.pending];
    this.pending.clear();
    for (const access of accesses) access.fail(failure);
  }

  /** Called if the communicator closes while the window is still open. */
  async close(): Promise<void> {
    if (this.queues.some((queue) => !queue.isIdle)) await this.flush(this.context, {}).catch(() => undefined);
    const { failure, heap, engine } = this.context;
    // After a failure the gate keeps peers out, so this part can be freed even if one of them never closes.
    const isGated = failure !== undefined && heap !== undefined;
    while (isGated && !engine.halt()) await new Promise((resolve) => setTimeout(resolve, 1));
    this.release(isGated);
  }

  release(quiet: boolean): void {
    if (this.released) return;
    this.released = true;
    this.context.attachments.delete(this);
    this.windows.delete(this.id);
    if (this.exposure !== undefined) markFreed(this.local);
    this.exposure?.close(quiet);
  }
}
