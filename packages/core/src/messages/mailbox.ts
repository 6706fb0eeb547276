/**
 * Matches sends with receives. A short message travels with its envelope while the sender has credit left;
 * any other sends only its envelope, and its bytes move once it is matched. So unmatched messages take bounded memory.
 */
import { platform } from '#platform';
import { Cell } from '../backend/internal.js';
import type { Done } from '../backend/link.js';
import { checkUnchanged } from '../data/arrays.js';
import { TuttiError } from '../errors.js';
import { MAX_WAITING_SENDS } from '../limits.js';
import { deserialize } from '../data/objects/deserialize.js';
import type { Context } from '../runtime/context.js';
import { Failure, type Handle } from '../runtime/handle.js';
import type { Answer } from '../runtime/notes.js';
import type { Scope } from '../runtime/operation.js';
import type { Messages } from '../runtime/parts.js';
import type { MessagePath } from './path.js';
import { DeadlockWatch } from './deadlock.js';
import { DevicePath, openOffer, type DeviceSend } from './device-path.js';
import { ANY, MatchQueue } from './match-queue.js';
import { NotePath } from './note-path.js';
import {
  byteLengthOf,
  describeContent,
  DEVICE_OFFER,
  Probe,
  type Envelope,
  type Recv,
  type Send,
} from './operations.js';
import { ReceiveWatch } from './receive-watch.js';
import { RingPath } from './ring-path.js';
import { SendRecv } from './send-recv.js';

const LISTED_MESSAGES = 3;

/**
 * Whether a receive is half of a `sendRecv`, and so cannot be cancelled alone. For a device's buffer, the `sendRecv` is
 * its grandparent.
 */
const isHalf = ({ parent }: Recv): boolean => parent instanceof SendRecv || parent?.parent instanceof SendRecv;

/** The scope of a send or a receive. */
export type MessageScope = Scope<Context & { readonly mailbox: Mailbox }>;

export class Mailbox implements Messages {
  /**
   * `path` again, with its concrete type, for the short path. It is `rings` on a shared heap, and otherwise `notes`.
   */
  readonly rings: RingPath | undefined;
  readonly notes: NotePath | undefined;
  /**
   * By receiver, the sends that wait while an earlier one's data is read from its device. Each entry starts its send,
   * and returns whether that went out at once.
   */
  heldSends: Map<number, (() => boolean)[]> | undefined = undefined;
  /**
   * How many messages this rank has sent, less how many it has received. Its sum over the ranks is the number that
   * nobody has received, wherever those are. A pool must know that before it gives the communicator to another call.
   */
  balance = 0;
  private readonly path: MessagePath;
  private readonly receiveWatch: ReceiveWatch;
  private readonly deadlockWatch: DeadlockWatch;
  private readonly sends = new Set<Send>();
  private readonly unmatched = new MatchQueue<Recv>(true);
  private readonly arriving = new Set<Recv>();
  private readonly envelopes = new MatchQueue<Envelope>(false);
  /** For each receiver, how many sends to it are pending. */
  private readonly waitingSends: Int32Array;
  private devicePath: DevicePath | undefined = undefined;
  private closed = false;

  constructor(private readonly context: Context) {
    const rings = context.heap?.rings;
    this.rings = rings && new RingPath(context, this, rings);
    this.notes = rings === undefined ? new NotePath(context, this) : undefined;
    this.path = (this.rings ?? this.notes)!;
    this.waitingSends = new Int32Array(context.size);
    this.receiveWatch = new ReceiveWatch(context, this);
    this.deadlockWatch = new DeadlockWatch(context, this);
    context.notes.onControl('transfer', (from, control) => this.device.receive(from, control));
    context.notes.onControl('declined', (from, { tag }) => this.declined(from, tag));
  }

  get device(): DevicePath {
    this.devicePath ??= new DevicePath(this.context, this);
    return this.devicePath;
  }

  get hasPending(): boolean {
    return this.unmatched.size > 0 || this.sends.size > 0 || this.arriving.size > 0;
  }

  /** How many messages wait for their receives. */
  get held(): number {
    return this.envelopes.size;
  }

  checkRoom(where: string, to: number): void {
    if (this.waitingSends[to] < MAX_WAITING_SENDS) return;
    const message = `${where}: ${MAX_WAITING_SENDS} sends to rank ${to} already wait for their receives. Await some first.`;
    throw new TuttiError('ERR_OUT_OF_MEMORY', message);
  }

  send(send: Send): Handle<void> {
    const { context, rings } = this;
    const { to } = send;
    const isFresh = send.sent === Cell.Empty;
    if (isFresh) this.checkRoom(send.where, to);
    send.isShort = context.shortPath !== undefined;
    if (!send.admit()) return send.toHandle();
    send.startedAt = platform.now();
    this.waitingSends[to]++;
    this.sends.add(send);
    // Polls first, so that news of a failure or of the receiver's leaving is not missed.
    if (isFresh && rings?.rings.isOpen(to) !== true) context.session.poll();
    context.peers.watch(to);
    if (context.peers.absent.has(to)) this.receiverLeft(send);
    if (send.settled) return send.toHandle();

    try {
      this.path.send(send);
    } catch (thrown) {
      context.failFrom(send.describe(), thrown);
    }
    if (rings !== undefined) context.session.pollPending();
    return send.toHandle();
  }

  sent(send: Send): void {
    if (send.typeId === DEVICE_OFFER && !(send as DeviceSend).isAnswered) return;
    if (this.sends.delete(send)) this.waitingSends[send.to]--;
    send.succeed();
  }

  recv<T>(recv: Recv): Handle<T> {
    const { peers, session, trace } = this.context;
    recv.isShort = this.context.shortPath !== undefined;
    if (!recv.admit()) return recv.toHandle();
    // Reading the clock is costly, and only a timeout or a trace needs it.
    if (recv.timeoutMs !== Infinity || trace !== undefined) recv.startedAt = platform.now();
    const envelope = this.envelopes.find(recv.from, recv.tag);
    if (envelope !== undefined) {
      if (recv instanceof Probe) this.report(recv, envelope);
      else {
        this.envelopes.remove(envelope);
        this.match(recv, envelope);
      }
      return recv.toHandle();
    }
    this.unmatched.add(recv);
    this.rings?.background?.expect(recv, this.unmatched.size);
    if (recv.from === ANY) peers.watchAll();
    else peers.watch(recv.from);
    // A receive on the short path has already checked its ring within this call.
    if (this.rings === undefined) session.poll();
    else if (recv.out === undefined || !recv.isShort) this.rings.poll();
    if (recv.position !== 0 && !(recv instanceof Probe)) this.notes?.expect(recv);
    return recv.toHandle();
  }

  /**
   * Whether a new receive may take a message straight from a ring: no earlier message or receive here matches first.
   */
  isNext(from: number, tag: number): boolean {
    const { envelopes, unmatched } = this;
    if (envelopes.size > 0 && envelopes.find(from, tag) !== undefined) return false;
    return unmatched.size === 0 || (from !== ANY && tag !== ANY && unmatched.find(from, tag) === undefined);
  }

  postedFor(from: number, tag: number): Recv | undefined {
    return this.unmatched.size > 0 ? this.unmatched.find(from, tag) : undefined;
  }

  /** Matches a message that has arrived, or keeps it for later. Returns whether a receive has taken it. */
  arrive(envelope: Envelope): boolean {
    const recv = this.postedFor(envelope.from, envelope.tag);
    if (recv instanceof Probe) return this.arriveAt(recv, envelope);
    if (recv !== undefined) this.match(recv, envelope);
    else if (this.closed && this.context.queue.head === undefined) this.decline(envelope);
    else this.envelopes.add(envelope);
    return recv !== undefined;
  }

  /**
   * Handles a message that probes are waiting for. The message is matched or queued before any probe settles, as a
   * composed call that resumes then may receive it at once.
   */
  private arriveAt(first: Probe, envelope: Envelope): boolean {
    const probes: Probe[] = [];
    for (
      let next: Recv | undefined = first;
      next instanceof Probe;
      next = this.postedFor(envelope.from, envelope.tag)
    ) {
      this.unmatched.remove(next);
      next.matched = { from: envelope.from, at: Infinity };
      probes.push(next);
    }
    const isTaken = this.arrive(envelope);
    for (const probe of probes) this.report(probe, envelope);
    return isTaken;
  }

  private report(probe: Probe, envelope: Envelope): void {
    const { failure } = this.context;
    if (failure !== undefined) return probe.fail(failure);
    if (envelope.typeId !== DEVICE_OFFER) return probe.report(envelope);
    probe.matched = { from: envelope.from, at: platform.now() };
    this.arriving.add(probe);
    this.device.open(envelope, this.path, (opened) => {
      this.arriving.delete(probe);
      probe.report(opened);
    });
  }

  /** Completes a receive whose data has arrived. */
  received(recv: Recv, result: unknown): void {
    this.balance--;
    this.unmatched.remove(recv);
    recv.result = result;
    recv.succeed();
  }

  private match(recv: Recv, envelope: Envelope, isOnDevice = false): void {
    const { context } = this;
    const { from, tag, typeId, count, bytes } = envelope;
    const { out } = recv;
    this.unmatched.remove(recv);
    this.notes?.unexpect(recv);
    const begun = this.rings?.background?.unexpect(recv);
    recv.matched = { from, at: bytes === undefined ? platform.now() : Infinity };
    this.arriving.add(recv);
    if (typeId === DEVICE_OFFER)
      return this.device.open(envelope, this.path, (opened) => this.match(recv, opened, true));
    if (!recv.fits(typeId, count)) return context.fail(this.mismatch(recv, envelope));
    try {
      const length = byteLengthOf(typeId, count);
      const into = out ?? new Uint8Array(length);
      const done: Done = (error) => {
        if (error) return context.fail(error);
        try {
          const result =
            out === undefined ? { from, tag, value: deserialize(into as Uint8Array) } : { from, tag, count };
          this.arriving.delete(recv);
          if (this.notes !== undefined && from !== context.rank) context.bytesReceived += length;
          this.received(recv, result);
        } catch (thrown) {
          if (!(thrown instanceof TuttiError)) return context.failFrom(recv.describe(), thrown);
          // The message came whole, but this runtime cannot make its object. That concerns no other operation.
          this.arriving.delete(recv);
          recv.fail(new Failure(thrown));
        }
      };
      if (out !== undefined) checkUnchanged(out, recv.capacity!);
      if (isOnDevice) return this.device.fetch(envelope, recv, done);
      if (bytes === undefined) return this.path.fetch(envelope, into, done, begun);
      if (length > 0) platform.copy(new Uint8Array(into.buffer, into.byteOffset, length), bytes);
      this.path.repay(from, length);
      done();
    } catch (thrown) {
      context.failFrom(recv.describe(), thrown);
    }
  }

  private mismatch(recv: Recv, { from, tag, typeId, count }: Envelope): TuttiError {
    const { rank } = this.context;
    const message =
      `a message does not fit its receive.\n  rank ${from}: sent ${describeContent(typeId, count)} with tag ${tag}\n` +
      `  rank ${rank}: ${recv.describe()}\nA receive needs the same dtype, and room for the whole message.`;
    return new TuttiError('ERR_MISMATCH', message, { ranks: [...new Set([from, rank])].sort((a, b) => a - b) });
  }

  /** Tells a sender that its message will never be received. Two closing ranks would otherwise wait for each other. */
  private decline({ from, tag, typeId, bytes }: Envelope): void {
    if (bytes !== undefined && typeId !== DEVICE_OFFER) return;
    if (from === this.context.rank) this.declined(from, tag);
    else this.context.notes.tell([from], { type: 'declined', tag });
  }

  private declined(by: number, tag: number): void {
    this.context.peers.lose([by], `closed without receiving rank ${this.context.rank}'s message with tag ${tag}`);
  }

  private receiverLeft(send: Send): void {
    this.context.peers.lose([send.to], `left without receiving rank ${this.context.rank}'s ${send.describe()}`);
  }

  cancel(recv: Recv, failure: Failure): void {
    if (this.rings?.withdraw(recv) === false) return;
    this.unmatched.remove(recv);
    this.notes?.unexpect(recv);
    recv.fail(failure);
  }

  tick(now: number): number {
    const next = Math.min(this.checkPending(now), this.receiveWatch.tick(now));
    this.deadlockWatch.tick(now);
    return next;
  }

  stallFor(asker: number): Answer['stall'] {
    return this.receiveWatch.stallFor(asker);
  }

  /** Fails the sends and receives that have timed out or whose peers have left. Returns the next timeout. */
  private checkPending(now: number): number {
    const { context } = this;
    const { rank, size, peers } = context;
    let next = Infinity;
    const isLate = (since: number, timeoutMs: number): boolean => {
      next = Math.min(next, since + timeoutMs);
      return now >= since + timeoutMs;
    };
    const timeout = (operation: Send | Recv, ms: number, peer: number, advice: string): TuttiError =>
      new TuttiError('ERR_TIMEOUT', `rank ${rank} has waited ${ms} ms in ${operation.describe()}. ${advice}`, {
        ranks: peer === ANY ? [] : [peer],
      });
    const unmatched = (before: string, after = ''): string =>
      this.held === 0 ? '' : before + this.describeUnmatched() + after;

    for (const send of this.sends) {
      if (peers.absent.has(send.to)) this.receiverLeft(send);
      else if (isLate(send.startedAt, send.timeoutMs)) {
        context.fail(
          timeout(
            send,
            send.timeoutMs,
            send.to,
            'A send may wait for its receive: exchange with sendRecv, or Promise.all([send, recv]).',
          ),
        );
      }
    }
    for (const recv of this.arriving) {
      const { from, at } = recv.matched!;
      if (isLate(at, context.timeoutMs))
        context.fail(timeout(recv, context.timeoutMs, from, `Rank ${from} stopped in mid-message.`));
    }
    for (const recv of this.unmatched.all()) {
      const deserted = recv.from === ANY ? size > 1 && peers.absent.size === size - 1 : peers.absent.has(recv.from);
      // A collective that a peer finished before it left is allowed to finish here too.
      if (deserted && (context.queue.head === undefined || recv.scope.queue !== context.queue)) {
        peers.lose(
          recv.from === ANY ? [...peers.absent.keys()] : [recv.from],
          `left while rank ${rank} waited in ${recv.describe()}${unmatched(', and it ')}`,
        );
      } else if (recv.timeoutMs !== Infinity && recv.position !== 0 && isLate(recv.startedAt, recv.timeoutMs)) {
        const advice = `No message matched it${isHalf(recv) ? '' : ', and the communicator still works'}.${unmatched(' This rank ', '.')}`;
        const error = timeout(recv, recv.timeoutMs, recv.from, advice);
        if (isHalf(recv)) context.fail(error);
        else this.cancel(recv, new Failure(error));
      }
    }
    if (this.closed) this.close();
    return next;
  }

  oldest(): Send | Recv | undefined {
    for (const operations of [this.sends, this.unmatched.all(), this.arriving])
      for (const operation of operations) return operation;
    return undefined;
  }

  /** The receives that no message has matched, oldest first. */
  waitingReceives(): Recv[] {
    return this.unmatched.all();
  }

  /** Whether the communicator's `pending` operations are all sends and receives that wait for a peer to match them. */
  isAllThatWaits(pending: number): boolean {
    return pending === this.unmatched.size + this.sends.size && (this.rings?.writer.isIdle ?? true);
  }

  describeUnmatched(): string {
    const all = this.envelopes.all();
    const listed = all
      .slice(0, LISTED_MESSAGES)
      .map((one) => (one.typeId === DEVICE_OFFER && one.bytes !== undefined ? openOffer(one, one.bytes) : one))
      .map(({ from, tag, typeId, count }) => `${describeContent(typeId, count)} from ${from} with tag ${tag}`);
    const more = all.length > LISTED_MESSAGES ? ` and ${all.length - LISTED_MESSAGES} more` : '';
    return all.length === 0 ? '' : `has not received ${listed.join(', ')}${more}`;
  }

  isSending(): boolean {
    return this.sends.size > 0;
  }

  failAll(failure: Failure): void {
    const operations = [...this.sends, ...this.unmatched.removeAll(), ...this.arriving];
    this.sends.clear();
    this.arriving.clear();
    this.stop();
    for (const operation of operations) operation.fail(failure);
  }

  /**
   * Cancels the unmatched receives and declines the unmatched messages. A running composed call may still receive, so
   * its receives and all messages are kept until it has ended.
   */
  close(): void {
    this.closed = true;
    const running = this.context.queue.head !== undefined;
    for (const recv of this.unmatched.all()) {
      if (running && recv.scope.queue !== this.context.queue) continue;
      const failure = new Failure(
        new TuttiError('ERR_CLOSED', `the communicator was closed while ${recv.describe()} was waiting.`),
      );
      failure.observed = true;
      this.cancel(recv, failure);
    }
    if (running) return;
    for (const envelope of this.envelopes.removeAll()) this.decline(envelope);
  }

  stop(): void {
    this.envelopes.removeAll();
    this.path.stop();
  }
}
