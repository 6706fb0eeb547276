/**
 * Messages over any link. A short one is sent eagerly in a note, while the sender has credit. Any other is offered in a
 * note, and its data follows as a transfer once it has been matched.
 */
import type { Done } from '../backend/link.js';
import { bytesOf } from '../data/arrays.js';
import { copyArray } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { EAGER_CREDIT_BYTES, MAX_OBJECT_BYTES, MAX_WAITING_SENDS } from '../limits.js';
import type { Context } from '../runtime/context.js';
import { NoteKind, type Note } from '../runtime/notes.js';
import type { MessagePath } from './path.js';
import { Handover } from './handover.js';
import type { Mailbox } from './mailbox.js';
import { byteLengthOf, Envelope, OBJECT, offerBody, offerNumberOf, type Recv, type Send } from './operations.js';
import { EAGER_BYTES, Pieces } from './pieces.js';

/** What an envelope counts for against the credit, so that empty messages are bounded too. */
const ENVELOPE_BYTES = 256;

/** Flow control with one peer, in both directions. */
class Account {
  credit = EAGER_CREDIT_BYTES;
  offersMade = 0;
  /**
   * The bytes of the peer's eager messages that count against its credit, and how many of those have been received but
   * not yet credited back.
   */
  held = 0;
  owed = 0;
  waitingOffers = 0;
}

export class NotePath implements MessagePath {
  private readonly accounts: (Account | undefined)[] = [];
  /** This rank's offers to itself. */
  private readonly ownOffers = new Map<number, Send>();
  private readonly pieces: Pieces;
  private readonly handover: Handover | undefined;

  constructor(
    private readonly context: Context,
    private readonly mailbox: Mailbox,
  ) {
    context.notes.on([NoteKind.Eager, NoteKind.Offer], (from, note) => this.receive(from, note));
    this.pieces = new Pieces(context);
    this.handover = context.thread && new Handover(context, context.thread, this.pieces);
    context.notes.on([NoteKind.Grant], (from, note) => this.pieces.granted(from, note));
    context.notes.onControl('credit', (from, { bytes }) => this.addCredit(from, bytes));
  }

  send(send: Send): void {
    const { context } = this;
    const { to, tag, typeId, count } = send;
    const account = this.account(to);
    const { byteLength } = send.data;
    const done: Done = (error) => (error ? context.fail(error) : this.mailbox.sent(send));
    const eager = byteLength <= EAGER_BYTES && account.credit >= byteLength + ENVELOPE_BYTES;
    const offer = eager ? 0 : account.offersMade++;
    if (eager) account.credit -= byteLength + ENVELOPE_BYTES;
    if (to !== context.rank) {
      context.bytesSent += byteLength;
      if (eager) context.notes.post(to, NoteKind.Eager, tag, typeId, count, bytesOf(send.data), done);
      else (this.handover ?? this.pieces).offer(send, offer, send.data, done);
      return;
    }
    const [kind, body] = eager ? [NoteKind.Eager, bytesOf(send.data)] : [NoteKind.Offer, offerBody(offer)];
    if (!eager) this.ownOffers.set(offer, send);
    this.receive(to, { kind, replyTo: context.id, a: tag, b: typeId, c: count, body });
    if (eager) done();
  }

  private receive(from: number, { kind, a: tag, b: typeId, c: count, body }: Note): void {
    const account = this.account(from);
    const eager = kind === NoteKind.Eager;
    if (eager) account.held += body.length + ENVELOPE_BYTES;
    else account.waitingOffers++;
    let longest = typeId === OBJECT ? MAX_OBJECT_BYTES : Infinity;
    if (eager) longest = body.length;
    if (
      account.held > EAGER_CREDIT_BYTES ||
      account.waitingOffers > MAX_WAITING_SENDS ||
      byteLengthOf(typeId, count) > longest
    ) {
      throw invalid('it is past the limits on messages.');
    }
    const envelope = new Envelope(from, tag, typeId, count, eager ? body : undefined, eager ? 0 : offerNumberOf(body));
    // The note's bytes are valid only during this call, so a message that must wait is copied.
    if (!this.mailbox.arrive(envelope) && eager) envelope.bytes = new Uint8Array(body);
  }

  fetch({ from, typeId, count, offer }: Envelope, into: TypedArray, done: Done): void {
    const { context } = this;
    const bytes = byteLengthOf(typeId, count);
    this.account(from).waitingOffers--;
    if (from !== context.rank) return (this.handover ?? this.pieces).fetch(from, offer, into, bytes, done);
    const send = this.ownOffers.get(offer)!;
    this.ownOffers.delete(offer);
    copyArray(into, send.data, bytes);
    this.mailbox.sent(send);
    done();
  }

  /** Called when a receive has found no message, and starts to wait for one. */
  expect(recv: Recv): void {
    const mayBeLong = recv.out === undefined || recv.out.byteLength > EAGER_BYTES;
    if (mayBeLong) this.handover?.expect(recv);
  }

  /** Called when a receive stops waiting, because it has been matched or cancelled. */
  unexpect(recv: Recv): void {
    this.handover?.unexpect(recv);
  }

  repay(to: number, bytes: number): void {
    const account = this.account(to);
    account.owed += bytes + ENVELOPE_BYTES;
    if (account.owed < EAGER_CREDIT_BYTES / 4) return;
    if (to === this.context.rank) this.addCredit(to, account.owed);
    else this.context.notes.tell([to], { type: 'credit', bytes: account.owed });
    account.held -= account.owed;
    account.owed = 0;
  }

  private addCredit(from: number, bytes: number): void {
    this.account(from).credit += bytes;
  }

  stop(): void {
    this.ownOffers.clear();
    this.pieces.stop();
    this.handover?.stop();
  }

  private account(peer: number): Account {
    this.accounts[peer] ??= new Account();
    return this.accounts[peer];
  }
}
