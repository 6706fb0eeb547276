/**
 * A rank's end of the progress thread that owns its transport. It is a transport itself, whose calls become commands.
 * The thread goes on with what it has been given while the rank computes.
 */
import { platform } from '#platform';
import type { Departure, Done, LinkEvents, Route } from '../../backend/link.js';
import type { CarryingMemory, Transport, WasmHeap } from '../../backend/parts.js';
import { changedWhilePending } from '../../data/arrays.js';
import type { TypedArray } from '../../data/dtypes.js';
import { lengthOf } from '../../data/getters.js';
import { fromRecord, type ErrorRecord, type TuttiError } from '../../errors.js';
import {
  Command,
  COMMANDS_AT,
  Event,
  EVENTS_AT,
  NO_BUFFER,
  SHARED_BYTES,
  Sleep,
  Word,
  WORDS,
  type Reply,
  type SentBuffer,
} from './protocol.js';
import { jsonOf, RecordReader, RecordWriter } from './records.js';
import { Staging } from './staging.js';

/** While the rank waits for the progress thread, it checks this often whether that thread has ended. */
const END_CHECK_MS = 20;
/** The most that a process which is ending waits for its last notes to leave. */
const LAST_WORDS_MS = 1000;
/** One poll takes at most this many events, so that a flood of them cannot hold the rank. */
const EVENTS_A_POLL = 256;
/** Before timeouts are checked, the events are polled up to this many times. */
const POLLS_A_CHECK = 1024;

interface Awaited {
  readonly context: number;
  readonly replied: (reply: Reply) => void;
  /** Released when the command ends, or is cancelled. */
  readonly staged: Uint8Array | undefined;
}

const running = new Set<TransportThread>();

/** Lets what the progress threads have been given leave before the process ends. */
export function flushThreads(): void {
  for (const thread of running) thread.settle(Command.Flush, LAST_WORDS_MS);
}

export class TransportThread implements Transport {
  readonly shared = new SharedArrayBuffer(SHARED_BYTES);
  readonly words = new Int32Array(this.shared, 0, WORDS);
  readonly staging: Staging;
  readonly heap: WasmHeap;
  readonly progress: Transport['progress'] = this;
  details: Transport['details'] = {};
  /** For each communicator, the callback for a failure that the progress thread has found. */
  readonly onFailure = new Map<number, (error: TuttiError) => void>();
  private readonly commands = new RecordWriter(this.shared, COMMANDS_AT);
  private readonly events = new RecordReader(this.shared, EVENTS_AT);
  private readonly awaited = new Map<number, Awaited>();
  private readonly reply = { a: 0, b: 0, c: 0, value: <T>(): T | undefined => this.events.value<T>() };
  private readonly yieldCore = platform.machine.findGiveWay();
  private lastReply = 0;
  private lastSettled = 0;
  private sentByPort = 0;
  private isPolling = false;
  private isWaiting = false;

  /** `ended` resolves once the thread has closed its transport, or has failed. */
  constructor(
    memory: CarryingMemory,
    private readonly port: MessagePort,
    private readonly reports: LinkEvents,
    private readonly ended: () => Promise<void>,
  ) {
    this.staging = new Staging(memory, this.words);
    this.heap = memory.heap;
    running.add(this);
  }

  /** Starts a command. Its further numbers, its buffers and `submit` follow. */
  open(command: Command, context: number, head?: Uint8Array, body?: Uint8Array): RecordWriter {
    while (!this.commands.open(command, head, body)) {
      // Nobody reads the queue any more, so it may be written over.
      if (this.hasEnded) this.commands.reset();
      else this.wakeThread();
      Atomics.wait(this.words, Word.HasEnded, 0, 0.05);
    }
    return this.commands.add(context);
  }

  /** Adds a buffer that the thread reaches: one in the heap, or a staged one. */
  attach(array: TypedArray | undefined): void {
    const { commands } = this;
    if (array === undefined) {
      commands.add(NO_BUFFER).add(0);
      return;
    }
    const { byteLength } = array;
    if (byteLength === 0) {
      commands.add(0).add(0);
    } else if (this.staging.reaches(array)) {
      commands.add(array.byteOffset).add(byteLength);
    } else {
      const { buffer, byteOffset } = array;
      this.port.postMessage({ serial: ++this.sentByPort, buffer, byteOffset, byteLength } satisfies SentBuffer);
      commands.add(NO_BUFFER - this.sentByPort).add(byteLength);
    }
  }

  submit(): void {
    this.commands.commit();
    this.wakeThread();
  }

  /** Sends a command whose only content is JSON. */
  tell(command: Command, context: number, value: unknown): void {
    this.open(command, context, undefined, jsonOf(value));
    this.submit();
  }

  /** Returns the number by which a command asks for its reply. A communicator that is cancelled gets none. */
  expect(context: number, replied: Awaited['replied'], staged?: Uint8Array): number {
    this.lastReply = (this.lastReply % 2 ** 30) + 1;
    this.awaited.set(this.lastReply, { context, replied, staged });
    return this.lastReply;
  }

  /**
   * Blocks until the thread has done every command so far. The thread never waits for a peer, so this does not take
   * long.
   */
  settle(command: Command.Settle | Command.Flush = Command.Settle, mostMs = Infinity): void {
    const { words } = this;
    const serial = (this.lastSettled + 1) | 0;
    this.lastSettled = serial;
    this.open(command, 0).add(serial);
    this.submit();
    const limit = platform.now() + mostMs;
    for (;;) {
      const seen = Atomics.load(words, Word.Settled);
      if (seen === serial || this.hasEnded || platform.now() >= limit) return;
      Atomics.wait(words, Word.Settled, seen, END_CHECK_MS);
    }
  }

  private get hasEnded(): boolean {
    return Atomics.load(this.words, Word.HasEnded) === 1;
  }

  private wakeThread(): void {
    const { words } = this;
    if (Atomics.load(words, Word.ThreadSleeps) === 1 && Atomics.exchange(words, Word.ThreadSleeps, 0) === 1)
      Atomics.notify(words, Word.ThreadSleeps);
  }

  post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void {
    const reply = done === undefined ? 0 : this.expect(-1, () => done());
    this.open(Command.Post, 0, head, body).add(reply).add(to).add(context);
    this.submit();
  }

  send(route: Route, to: number, key: number, eager: boolean, bytes: Uint8Array, done: Done): void {
    this.transfer(Command.Send, route, to, key, eager, bytes, done);
  }

  recv(route: Route, from: number, key: number, eager: boolean, into: Uint8Array, done: Done): void {
    this.transfer(Command.Recv, route, from, key, eager, into, done);
  }

  /** Core has only a few segments or pieces under way at a time, which bounds the copies of plain arrays here. */
  private transfer(
    ...[command, route, peer, key, eager, bytes, done]: [Command, ...Parameters<Transport['send']>]
  ): void {
    const { staging } = this;
    const { length } = bytes;
    const context = route.contexts[route.rank];
    const isPlain = length > 0 && !staging.reaches(bytes);
    let staged: Uint8Array | undefined;
    if (isPlain) staged = command === Command.Send ? staging.copyOf(bytes) : staging.borrow(length);
    const replied = (reply: Reply): void => {
      const error = reply.value<ErrorRecord>();
      if (error !== undefined) return done(fromRecord(error));
      if (lengthOf(bytes) !== length) return done(changedWhilePending());
      if (staged !== undefined && command === Command.Recv) platform.copy(bytes, staged);
      done();
    };
    const id = this.expect(context, replied, staged);
    this.open(command, context).add(id).add(route.members[peer]).add(route.contexts[peer]).add(key).add(Number(eager));
    this.attach(staged ?? bytes);
    this.submit();
  }

  cancel(route: Route): void {
    const own = route.contexts[route.rank];
    this.onFailure.delete(own);
    this.tell(Command.Cancel, own, route);
    this.settle();
    for (const [id, { context, staged }] of this.awaited) {
      if (context !== own) continue;
      this.awaited.delete(id);
      if (staged !== undefined) this.staging.giveBack(staged);
    }
  }

  watch(rank: number): void {
    this.open(Command.Watch, 0).add(rank);
    this.submit();
  }

  check(): void {
    // Events that came while the rank was computing must not count as late, so the queue is drained first.
    for (let i = 0; i < POLLS_A_CHECK && this.poll(); i++);
    this.open(Command.Check, 0);
    this.submit();
  }

  poll(): boolean {
    const { events, words } = this;
    if (this.isPolling || events.isEmpty) return false;
    this.isPolling = true;
    try {
      for (let i = 0; i < EVENTS_A_POLL && events.open(); i++) {
        try {
          this.dispatch(events);
        } finally {
          events.release();
        }
      }
    } finally {
      this.isPolling = false;
    }
    if (Atomics.load(words, Word.WantsRoom) === 1) this.wakeThread();
    return true;
  }

  private dispatch(events: RecordReader): void {
    const kind: Event = events.kind;
    const first = events.integer();
    if (kind === Event.Note) return this.reports.note(first, events.integer(), events.payload());
    if (kind === Event.Gone) return this.reports.gone(first, events.value<Departure>()!);
    if (kind === Event.Failed) return this.onFailure.get(first)?.(fromRecord(events.value<ErrorRecord>()!));
    const { reply } = this;
    const awaited = this.awaited.get(first);
    if (awaited === undefined) return;
    this.awaited.delete(first);
    reply.a = events.number();
    reply.b = events.number();
    reply.c = events.number();
    awaited.replied(reply);
    if (awaited.staged !== undefined) this.staging.giveBack(awaited.staged);
  }

  /** The thread polls its transport for as long as it sees that the rank is waiting. */
  readonly giveWay = (): void => {
    this.words[Word.RankWaits]++;
    this.yieldCore?.();
  };

  /** Asks to be woken, and returns whether the rank may then sleep. */
  private arm(how: Sleep): boolean {
    Atomics.store(this.words, Word.RankSleeps, how);
    return this.events.isEmpty;
  }

  block(ms: number, sleep?: (ms: number) => void): void {
    if (!this.arm(sleep === undefined ? Sleep.OnWord : Sleep.OnDoorbell)) return;
    if (sleep === undefined) Atomics.wait(this.words, Word.RankSleeps, Sleep.OnWord, ms);
    else sleep(ms);
  }

  wait(wake: () => void): void {
    if (!running.has(this)) return;
    if (!this.arm(Sleep.OnWord)) return platform.defer(wake);
    if (this.isWaiting) return;
    this.isWaiting = true;
    void Promise.resolve(Atomics.waitAsync(this.words, Word.RankSleeps, Sleep.OnWord).value).then(() => {
      this.isWaiting = false;
      wake();
    });
  }

  async close(drainMs: number): Promise<void> {
    if (!running.has(this)) return;
    this.open(Command.Close, 0).add(drainMs);
    this.submit();
    await this.ended();
    this.forget();
  }

  /** Called once the progress thread has ended, or has been given up. */
  forget(): void {
    running.delete(this);
    Atomics.store(this.words, Word.HasEnded, 1);
    // A wait that is never woken would keep the heap alive.
    Atomics.notify(this.words, Word.RankSleeps);
  }
}
