/**
 * Matches sends with receives. A short message travels with its envelope while the sender has allowance left;
 * any other sends only its envelope, and its bytes move once it is matched. So unmatched messages take bounded memory.
 */
import { platform } from '#platform';
import type { Done } from '../backend/link.js';
import { bytesOf, NO_BYTES } from '../data/arrays.js';
import { invalid, TuttiError } from '../errors.js';
import { EAGER_ALLOWANCE_BYTES, MAX_OBJECT_BYTES, MAX_WAITING_SENDS } from '../limits.js';
import { SEGMENT_KEYS } from '../schedules/execution.js';
import type { Context } from './context.js';
import { Failure, type Handle } from './handle.js';
import { ANY, byteLengthOf, describeContent, OBJECT, Send, type Envelope, type Recv } from './messages.js';
import { NoteKind, type Note } from './notes.js';

const EAGER_BYTES = 32 * 1024;
/** What an envelope counts for against the allowance, so that empty messages are bounded too. */
const ENVELOPE_BYTES = 256;

/** The account with one peer. */
class Ledger {
  allowance = EAGER_ALLOWANCE_BYTES;
  waitingSends = 0;
  offersMade = 0;
  /** The peer's allowance that it has used, and how much of that is free again but not yet returned. */
  held = 0;
  owed = 0;
  waitingOffers = 0;
  offersSeen = 0;
}

export class Mailbox {
  private readonly sends = new Set<Send>();
  private readonly unmatched = new Set<Recv>();
  private readonly arriving = new Set<Recv>();
  private readonly envelopes = new Set<Envelope>();
  private readonly ledgers: (Ledger | undefined)[] = [];
  private closed = false;

  constructor(private readonly context: Context) {}

  send(send: Send): Handle<void> {
    const { context } = this;
    const { to, tag, typeId, count } = send;
    const ledger = this.ledger(to);
    if (ledger.waitingSends >= MAX_WAITING_SENDS) {
      const message = `${send.where}: ${MAX_WAITING_SENDS} sends to rank ${to} already wait for their receives. Await some first.`;
      throw new TuttiError('ERR_OUT_OF_MEMORY', message);
    }
    if (!send.admit()) return send.toHandle();
    send.startedAt = platform.now();
    ledger.waitingSends++;
    this.sends.add(send);
    context.session.poll();
    context.peers.watch(to);
    if (context.peers.absent.has(to)) this.receiverLeft(send);
    if (send.settled) return send.toHandle();

    const bytes = bytesOf(send.data);
    const done: Done = (error) => (error ? context.fail(error) : this.sent(send));
    if (to !== context.rank) context.bytesSent += bytes.length;
    if (bytes.length <= EAGER_BYTES && ledger.allowance >= bytes.length + ENVELOPE_BYTES) {
      ledger.allowance -= bytes.length + ENVELOPE_BYTES;
      if (to !== context.rank) {
        context.post(to, NoteKind.Eager, tag, typeId, count, bytes, done);
      } else {
        this.receive(to, { kind: NoteKind.Eager, replyTo: context.id, a: tag, b: typeId, c: count, body: bytes });
        done();
      }
    } else if (to === context.rank) {
      this.arrive({ from: to, tag, typeId, count, content: send });
    } else {
      context.post(to, NoteKind.Offer, tag, typeId, count, NO_BYTES);
      context.link.send(context.route, to, keyOf(ledger.offersMade++), false, bytes, done);
    }
    return send.toHandle();
  }

  private sent(send: Send): void {
    if (this.sends.delete(send)) this.ledger(send.to).waitingSends--;
    send.succeed();
  }

  recv<T>(recv: Recv): Handle<T> {
    if (!recv.admit()) return recv.toHandle();
    const { peers, session } = this.context;
    recv.startedAt = platform.now();
    for (const envelope of this.envelopes) {
      if (!recv.accepts(envelope)) continue;
      this.envelopes.delete(envelope);
      this.match(recv, envelope);
      return recv.toHandle();
    }
    this.unmatched.add(recv);
    if (recv.from === ANY) peers.watchAll();
    else peers.watch(recv.from);
    session.poll();
    return recv.toHandle();
  }

  receive(from: number, { kind, a: tag, b: typeId, c: count, body }: Note): void {
    const ledger = this.ledger(from);
    const eager = kind === NoteKind.Eager;
    if (eager) ledger.held += body.length + ENVELOPE_BYTES;
    else ledger.waitingOffers++;
    const longest = eager ? body.length : typeId === OBJECT ? MAX_OBJECT_BYTES : Infinity;
    if (
      ledger.held > EAGER_ALLOWANCE_BYTES ||
      ledger.waitingOffers > MAX_WAITING_SENDS ||
      byteLengthOf({ typeId, count }) > longest
    ) {
      throw invalid('it is past the limits on messages.');
    }
    this.arrive({ from, tag, typeId, count, content: eager ? body : keyOf(ledger.offersSeen++) });
  }

  private arrive(envelope: Envelope): void {
    for (const recv of this.unmatched) {
      if (!recv.accepts(envelope)) continue;
      this.unmatched.delete(recv);
      return this.match(recv, envelope);
    }
    const { content } = envelope;
    if (this.closed && this.context.queue.head === undefined) this.decline(envelope);
    else
      this.envelopes.add(content instanceof Uint8Array ? { ...envelope, content: new Uint8Array(content) } : envelope);
  }

  private match(recv: Recv, envelope: Envelope): void {
    const { context } = this;
    const { from, tag, typeId, count, content } = envelope;
    recv.matched = { from, at: recv.startedAt };
    this.arriving.add(recv);
    if (typeId !== recv.typeId || count > (recv.capacity ?? Infinity))
      return context.fail(this.mismatch(recv, envelope));
    try {
      const length = byteLengthOf(envelope);
      const into =
        recv.out === undefined ? new Uint8Array(length) : new Uint8Array(recv.out.buffer, recv.out.byteOffset, length);
      const done: Done = (error) => {
        if (error) return context.fail(error);
        try {
          recv.result =
            recv.out === undefined ? { from, tag, value: platform.deserialize(into) } : { from, tag, count };
        } catch (thrown) {
          return context.failFrom(recv.describe(), thrown);
        }
        if (from !== context.rank) context.bytesReceived += length;
        this.arriving.delete(recv);
        recv.succeed();
      };
      if (typeof content === 'number') {
        this.ledger(from).waitingOffers--;
        recv.matched = { from, at: platform.now() };
        return context.link.recv(context.route, from, content, false, into, done);
      }
      const bytes =
        content instanceof Send ? new Uint8Array(content.data.buffer, content.data.byteOffset, length) : content;
      platform.copy(into, bytes);
      if (content instanceof Send) this.sent(content);
      else this.repay(from, length + ENVELOPE_BYTES);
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

  private repay(to: number, bytes: number): void {
    const ledger = this.ledger(to);
    ledger.owed += bytes;
    if (ledger.owed < EAGER_ALLOWANCE_BYTES / 4) return;
    if (to === this.context.rank) this.credit(to, ledger.owed);
    else this.context.tell([to], { type: 'credit', bytes: ledger.owed });
    ledger.held -= ledger.owed;
    ledger.owed = 0;
  }

  credit(from: number, bytes: number): void {
    this.ledger(from).allowance += bytes;
  }

  /** Without this, two closing ranks would each wait for the other to receive. */
  private decline({ from, tag, content }: Envelope): void {
    if (content instanceof Send) this.declined(from, tag);
    else if (typeof content === 'number') this.context.tell([from], { type: 'declined', tag });
  }

  declined(by: number, tag: number): void {
    this.context.peers.lose([by], `closed without receiving rank ${this.context.rank}'s message with tag ${tag}`);
  }

  private receiverLeft(send: Send): void {
    this.context.peers.lose([send.to], `left without receiving rank ${this.context.rank}'s ${send.describe()}`);
  }

  cancel(recv: Recv, failure: Failure): void {
    this.unmatched.delete(recv);
    recv.fail(failure);
  }

  /** Returns when it next needs a tick. */
  tick(now: number): number {
    const { context } = this;
    const { rank, size, peers } = context;
    let next = Infinity;
    const isLate = (since: number, timeoutMs: number): boolean => (
      (next = Math.min(next, since + timeoutMs)),
      now >= since + timeoutMs
    );
    const timeout = (operation: Send | Recv, ms: number, peer: number, advice: string): TuttiError =>
      new TuttiError('ERR_TIMEOUT', `rank ${rank} has waited ${ms} ms in ${operation.describe()}. ${advice}`, {
        ranks: peer === ANY ? [] : [peer],
      });

    for (const send of this.sends) {
      if (peers.absent.has(send.to)) this.receiverLeft(send);
      else if (isLate(send.startedAt, send.timeoutMs)) {
        context.fail(
          timeout(
            send,
            send.timeoutMs,
            send.to,
            'A send may wait for its receive: exchange with Promise.all([send, recv]).',
          ),
        );
      }
    }
    for (const recv of this.arriving) {
      const { from, at } = recv.matched!;
      if (isLate(at, context.timeoutMs))
        context.fail(timeout(recv, context.timeoutMs, from, `Rank ${from} stopped in mid-message.`));
    }
    for (const recv of this.unmatched) {
      const deserted = recv.from === ANY ? size > 1 && peers.absent.size === size - 1 : peers.absent.has(recv.from);
      // A collective that a peer finished before it left is allowed to finish here too.
      if (deserted && (context.queue.head === undefined || recv.parent !== undefined)) {
        peers.lose(
          recv.from === ANY ? [...peers.absent.keys()] : [recv.from],
          `left while rank ${rank} waited in ${recv.describe()}`,
        );
      } else if (isLate(recv.startedAt, recv.timeoutMs)) {
        this.cancel(
          recv,
          new Failure(
            timeout(recv, recv.timeoutMs, recv.from, 'No message matched it, and the communicator still works.'),
          ),
        );
      }
    }
    if (this.closed) this.close();
    return next;
  }

  oldest(): Send | Recv | undefined {
    for (const operations of [this.sends, this.unmatched, this.arriving])
      for (const operation of operations) return operation;
    return undefined;
  }

  isSending(): boolean {
    return this.sends.size > 0;
  }

  failAll(failure: Failure): void {
    const operations = [...this.sends, ...this.unmatched, ...this.arriving];
    for (const set of [this.sends, this.unmatched, this.arriving, this.envelopes]) set.clear();
    this.ledgers.length = 0;
    for (const operation of operations) operation.fail(failure);
  }

  /** A composed call that is still running may yet receive, so what it could need is left until it has ended. */
  close(): void {
    this.closed = true;
    const running = this.context.queue.head !== undefined;
    for (const recv of this.unmatched) {
      if (running && recv.parent !== undefined) continue;
      const failure = new Failure(
        new TuttiError('ERR_CLOSED', `the communicator was closed while ${recv.describe()} was waiting.`),
      );
      failure.observed = true;
      this.cancel(recv, failure);
    }
    if (running) return;
    for (const envelope of this.envelopes) this.decline(envelope);
    this.envelopes.clear();
  }

  private ledger(peer: number): Ledger {
    return (this.ledgers[peer] ??= new Ledger());
  }
}

function keyOf(offer: number): number {
  return SEGMENT_KEYS + (offer % SEGMENT_KEYS);
}
