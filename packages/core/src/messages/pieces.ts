/**
 * Moves the data of long messages once they are matched. The receiver grants a few pieces at a time, as it has room for
 * them, and the sender sends those at once. A rank and its progress thread may each run either end.
 */
import type { Done } from '../backend/link.js';
import { NO_BYTES } from '../data/arrays.js';
import { bytesAt } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { SEGMENT_KEYS } from '../runtime/execution.js';
import { NoteKind, type Note } from '../runtime/notes.js';
import type { Participant } from '../runtime/participant.js';

const PIECE_BYTES = 2 ** 20;
/** What one sender may have been granted and not yet delivered. It is enough for 30 Gbit/s at a round trip of 2 ms. */
const GRANTED_BYTES = 8 * PIECE_BYTES;

interface Flow {
  readonly offer: number;
  readonly data: TypedArray;
  readonly bytes: number;
  readonly pieces: number;
  readonly done: Done;
  started: number;
  finished: number;
}

function flowOf(offer: number, data: TypedArray, bytes: number, done: Done): Flow {
  return { offer, data, bytes, pieces: Math.max(1, Math.ceil(bytes / PIECE_BYTES)), done, started: 0, finished: 0 };
}

function nextPiece(flow: Flow): Uint8Array {
  const at = flow.started++ * PIECE_BYTES;
  return bytesAt(flow.data, at, Math.min(PIECE_BYTES, flow.bytes - at));
}

const keyOf = (offer: number): number => SEGMENT_KEYS + (offer % SEGMENT_KEYS);

/** The messages to and from one peer. */
class Exchange {
  readonly offered = new Map<number, Flow>();
  /** The matched messages that have pieces yet to be granted, oldest first. */
  readonly wanted = new Set<Flow>();
  grantedBytes = 0;
}

export class Pieces {
  private exchanges: (Exchange | undefined)[] = [];

  constructor(private readonly own: Participant) {}

  /** Holds a message's data until its receiver asks for it. */
  offer(to: number, offer: number, data: TypedArray, done: Done): void {
    this.with(to).offered.set(offer, flowOf(offer, data, data.byteLength, done));
  }

  /** Sends what a receiver has granted. Returns false if the offer is not held here. */
  granted(to: number, { b: pieces, c: offer }: Note): boolean {
    const { own } = this;
    const { offered } = this.with(to);
    const flow = offered.get(offer);
    if (flow === undefined) return false;
    if (pieces >= flow.pieces) offered.delete(offer);
    const sent: Done = (error) =>
      error !== undefined || ++flow.finished === flow.pieces ? flow.done(error) : undefined;
    while (flow.started < Math.min(pieces, flow.pieces) && own.error === undefined)
      own.streams.send(own.route, to, keyOf(offer), true, nextPiece(flow), sent);
    return true;
  }

  /** Gets an offered message into the start of `into`. */
  fetch(from: number, offer: number, into: TypedArray, bytes: number, done: Done): void {
    this.with(from).wanted.add(flowOf(offer, into, bytes, done));
    this.grant(from);
  }

  private grant(from: number): void {
    const { own } = this;
    const exchange = this.with(from);
    for (const flow of exchange.wanted) {
      if (exchange.grantedBytes >= GRANTED_BYTES || own.error !== undefined) return;
      while (flow.started < flow.pieces && exchange.grantedBytes < GRANTED_BYTES) this.receivePiece(from, flow);
      if (flow.started === flow.pieces) exchange.wanted.delete(flow);
      own.notes.post(from, NoteKind.Grant, 0, flow.started, flow.offer, NO_BYTES);
    }
  }

  private receivePiece(from: number, flow: Flow): void {
    const { own } = this;
    const exchange = this.with(from);
    const piece = nextPiece(flow);
    const { length } = piece;
    exchange.grantedBytes += length;
    own.streams.recv(own.route, from, keyOf(flow.offer), true, piece, (error) => {
      exchange.grantedBytes -= length;
      if (error !== undefined || ++flow.finished === flow.pieces) flow.done(error);
      try {
        this.grant(from);
      } catch (thrown) {
        own.failFrom(`a message from rank ${from}`, thrown);
      }
    });
  }

  stop(): void {
    this.exchanges = [];
  }

  private with(peer: number): Exchange {
    return (this.exchanges[peer] ??= new Exchange());
  }
}
