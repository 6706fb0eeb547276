/**
 * The byte stream to one rank, as numbered active messages, of which one at a time is pending.
 *
 * A write is a batch of short frames, perhaps with a part of a long transfer and its commit behind it. The commit must be
 * read after the part, as that is how a cancelled transfer is kept from its receiver. UCX reads an eager message from front
 * to back, so there the commit rides in the same message. A receiver that reads a part by itself may do so in any order, so
 * there the commit is sent once it has finished.
 */
import { types } from 'node:util';
import type { Outbound } from '@tutti/core/backend';
import { canShrink, hold } from '@tutti/native-runtime';
import * as C from '../generated/ucp/index.js';
import { ENVELOPE_BYTES, native, type Outcome } from '../ucp/native.js';
import type { Pump } from '../ucp/pump.js';
import { nextSerial } from './incoming.js';
import type { Peer } from './peer.js';

/**
 * The longest eager message. UCX's TCP is set up to carry it in one piece, which spares the receiver a copy, and it is
 * still in the receiver's cache when the receiver copies it to its destination. A 256 KiB part fits with a batch before
 * it.
 */
export const MESSAGE_BYTES = 260 * 1024;
/** A shorter part is sent eagerly even to a receiver that could read it. */
const RENDEZVOUS_BYTES = 16 * 1024;

/** Which piece of a write is the part. */
const PART = 1;
const NO_PIECES: readonly Uint8Array[] = [];

export function envelopeOf(from: number, serial: number): Uint32Array {
  const envelope = new Uint32Array(new ArrayBuffer(ENVELOPE_BYTES));
  envelope.set([from, serial]);
  return envelope;
}

export class Outgoing implements Outbound {
  /** The serial number of the next message. */
  sent = 0;
  private readonly envelope: Uint32Array;
  /** The pieces of the write under way. Holding them here keeps them from the garbage collector. */
  private pieces: readonly Uint8Array[] = NO_PIECES;
  /** The piece, and the offset in it, of the first byte that UCX has not been given. */
  private index = 0;
  private offset = 0;
  private letGo: (() => void) | undefined;

  constructor(
    private readonly pump: Pump,
    private readonly peer: Peer,
    ownRank: number,
  ) {
    this.envelope = envelopeOf(ownRank, 0);
  }

  write(pieces: readonly Uint8Array[], drained: () => void): boolean {
    const isUsers = pieces.length > PART && !types.isSharedArrayBuffer(pieces[PART].buffer);
    // A buffer that shrinks loses its pages at once, whoever is reading them.
    this.pieces = isUsers && canShrink(pieces[PART]) ? pieces.with(PART, new Uint8Array(pieces[PART])) : pieces;
    this.index = 0;
    this.offset = 0;
    if (isUsers) this.letGo = hold(native(), this.pieces[PART]);
    if (this.resume(drained)) return true;
    // If the user transfers the buffer, the pending message keeps its memory, but later ones could not be cut from it.
    if (isUsers && this.index <= PART && this.pieces[PART] === pieces[PART])
      this.pieces = pieces.with(PART, new Uint8Array(pieces[PART]));
    return false;
  }

  /** Sends until UCX has a message pending, and returns whether all has gone. */
  private resume(drained: () => void): boolean {
    const { pump, peer } = this;
    while (this.index < this.pieces.length) {
      const outcome = peer.address === 0 ? C.UCS_ERR_NOT_CONNECTED : this.sendNext();
      if (outcome === C.UCS_OK) continue;
      pump.follow(outcome, (status) => {
        if (status === C.UCS_OK) return this.resume(drained) ? drained() : undefined;
        this.end();
        peer.failed(status);
      });
      return false;
    }
    this.end();
    return true;
  }

  private sendNext(): Outcome {
    const { pump, peer, pieces, envelope } = this;
    const { messages } = pump.inbox;
    envelope[1] = this.sent;
    this.sent = nextSerial(this.sent);
    const isPiecemeal = pieces.length === 1 || peer.readsAlone;
    if (isPiecemeal && this.index === PART && this.offset === 0 && pieces[PART].length >= RENDEZVOUS_BYTES) {
      const part = pieces[this.index++];
      return pump.registered(part, (memh) =>
        messages.send(peer.address, envelope, C.UCP_AM_SEND_FLAG_RNDV, memh, part),
      );
    }
    if (isPiecemeal)
      return messages.send(peer.address, envelope, C.UCP_AM_SEND_FLAG_EAGER, 0, this.take(MESSAGE_BYTES));
    const gathered: Uint8Array[] = [];
    for (let room = MESSAGE_BYTES; room > 0 && this.index < pieces.length; room -= gathered.at(-1)!.length)
      gathered.push(this.take(room));
    return messages.send(peer.address, envelope, C.UCP_AM_SEND_FLAG_EAGER, 0, ...gathered);
  }

  /** Returns the next bytes of the current piece. */
  private take(most: number): Uint8Array {
    const { offset } = this;
    const piece = this.pieces[this.index];
    const isLast = piece.length - offset <= most;
    this.offset = isLast ? 0 : offset + most;
    if (isLast) this.index++;
    return isLast && offset === 0 ? piece : piece.subarray(offset, offset + most);
  }

  private end(): void {
    this.pieces = NO_PIECES;
    this.letGo?.();
    this.letGo = undefined;
  }
}
