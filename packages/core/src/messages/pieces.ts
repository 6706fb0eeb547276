/**
 * Moves the data of long messages once they are matched. The receiver grants a few pieces at a time, as it has room for
 * them, and the sender sends those at once. A first piece may leave before its grant, but no send ends before it is
 * matched. Either end may run on a rank's own thread or on its progress thread.
 */
import type { Done } from '../backend/link.js';
import { NO_BYTES } from '../data/arrays.js';
import { bytesAt } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import type { TuttiError } from '../errors.js';
import { SEGMENT_KEYS } from '../runtime/execution.js';
import { HeadStart } from '../runtime/head-start.js';
import { NoteKind, type Note } from '../runtime/notes.js';
import type { Participant } from '../runtime/participant.js';
import { offerBody, type Send } from './operations.js';

/** The longest message that travels with its envelope. */
export const EAGER_BYTES = 32 * 1024;
const PIECE_BYTES = 2 ** 20;
/** What one sender may have been granted and not yet delivered. It is enough for 30 Gbit/s at a round trip of 2 ms. */
const GRANTED_BYTES = 8 * PIECE_BYTES;
/** How much may go to one rank ahead of its receives, on one communicator. */
const AHEAD_BYTES = 2 * PIECE_BYTES;

/** A message's receiver, and the fields by which the receiver matches it. */
export type Addressed = Pick<Send, 'to' | 'tag' | 'typeId' | 'count'>;

interface Flow {
  readonly offer: number;
  readonly data: TypedArray;
  readonly bytes: number;
  readonly pieces: number;
  readonly done: Done;
  started: number;
  /** How many of its pieces have yet to be moved. For a sender, its first grant counts as one more. */
  unfinished: number;
  /** The bytes that were sent before the first grant, or undefined once that grant has come. */
  aheadBytes: number | undefined;
}

function flowOf(offer: number, data: TypedArray, bytes: number, done: Done): Flow {
  const pieces = Math.max(1, Math.ceil(bytes / PIECE_BYTES));
  return { offer, data, bytes, pieces, done, started: 0, unfinished: pieces, aheadBytes: 0 };
}

function finishOne(flow: Flow, error?: TuttiError): void {
  if (error !== undefined || --flow.unfinished === 0) flow.done(error);
}

function nextPiece(flow: Flow): Uint8Array {
  const at = flow.started++ * PIECE_BYTES;
  return bytesAt(flow.data, at, Math.min(PIECE_BYTES, flow.bytes - at));
}

/**
 * How many transfer keys are for long messages. They follow the keys of schedules, and exchanges with neighbours have
 * the rest.
 */
export const MESSAGE_KEYS = 2 ** 28;

const keyOf = (offer: number): number => SEGMENT_KEYS + (offer % MESSAGE_KEYS);

/** The messages to and from one peer. */
class PeerFlows {
  readonly offered = new Map<number, Flow>();
  /** The matched messages that have pieces yet to be granted, oldest first. */
  readonly wanted = new Set<Flow>();
  grantedBytes = 0;
  aheadBytes = 0;
}

export class Pieces {
  private flowsByPeer: (PeerFlows | undefined)[] = [];

  private readonly headStart: HeadStart;

  constructor(private readonly own: Participant) {
    this.headStart = HeadStart.of(own);
  }

  /** Sends a message's envelope, and holds its data until its receiver asks for it. */
  offer({ to, tag, typeId, count }: Addressed, offer: number, data: TypedArray, done: Done): void {
    const flows = this.with(to);
    const flow = flowOf(offer, data, data.byteLength, done);
    flow.unfinished++;
    flows.offered.set(offer, flow);
    this.own.notes.post(to, NoteKind.Offer, tag, typeId, count, offerBody(offer));
    const first = Math.min(flow.bytes, PIECE_BYTES);
    // A short message is offered only when its sender has no credit left, so none of it may be sent ahead.
    if (first <= EAGER_BYTES || flows.aheadBytes + first > AHEAD_BYTES || !this.headStart.take(first)) return;
    flows.aheadBytes += first;
    flow.aheadBytes = first;
    this.send(to, flow, 1);
  }

  /** Sends what a receiver has granted. Returns false if the offer is not held here. */
  granted(to: number, { b: pieces, c: offer }: Note): boolean {
    const flows = this.with(to);
    const flow = flows.offered.get(offer);
    if (flow === undefined) return false;
    const { aheadBytes } = flow;
    if (pieces >= flow.pieces) flows.offered.delete(offer);
    flow.aheadBytes = undefined;
    flows.aheadBytes -= aheadBytes ?? 0;
    this.headStart.give(aheadBytes ?? 0);
    this.send(to, flow, Math.min(pieces, flow.pieces));
    if (aheadBytes !== undefined) finishOne(flow);
    return true;
  }

  /** Sends the pieces below `end` that have not been sent. */
  private send(to: number, flow: Flow, end: number): void {
    const { own } = this;
    while (flow.started < end && own.error === undefined)
      own.streams.send(own.route, to, keyOf(flow.offer), true, nextPiece(flow), (error) => finishOne(flow, error));
  }

  /** Gets an offered message into the start of `into`. */
  fetch(from: number, offer: number, into: TypedArray, bytes: number, done: Done): void {
    this.with(from).wanted.add(flowOf(offer, into, bytes, done));
    this.grant(from);
  }

  private grant(from: number): void {
    const { own } = this;
    const flows = this.with(from);
    for (const flow of flows.wanted) {
      if (flows.grantedBytes >= GRANTED_BYTES || own.error !== undefined) return;
      while (flow.started < flow.pieces && flows.grantedBytes < GRANTED_BYTES) this.receivePiece(from, flow);
      if (flow.started === flow.pieces) flows.wanted.delete(flow);
      own.notes.post(from, NoteKind.Grant, 0, flow.started, flow.offer, NO_BYTES);
    }
  }

  private receivePiece(from: number, flow: Flow): void {
    const { own } = this;
    const flows = this.with(from);
    const piece = nextPiece(flow);
    const { length } = piece;
    flows.grantedBytes += length;
    own.streams.recv(own.route, from, keyOf(flow.offer), true, piece, (error) => {
      flows.grantedBytes -= length;
      finishOne(flow, error);
      try {
        this.grant(from);
      } catch (thrown) {
        own.failFrom(`a message from rank ${from}`, thrown);
      }
    });
  }

  stop(): void {
    for (const flows of this.flowsByPeer) this.headStart.give(flows?.aheadBytes ?? 0);
    this.flowsByPeer = [];
  }

  private with(peer: number): PeerFlows {
    this.flowsByPeer[peer] ??= new PeerFlows();
    return this.flowsByPeer[peer];
  }
}
