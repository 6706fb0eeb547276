/** The byte stream from one rank. Most messages go to its sink straight from UCX's buffer; the others wait their turn here. */
import type { Sink } from '@tutti/core/backend';
import { canShrink } from '@tutti/native-runtime';
import * as C from '../generated/ucp/index.js';
import type { Pump } from '../ucp/pump.js';
import type { Peer } from './peer.js';

/** Serial numbers wrap below this, and stay small integers to V8. The numbers from here up are free for other uses. */
export const SERIALS = 2 ** 30;
export const nextSerial = (serial: number): number => (serial + 1) % SERIALS;

/**
 * A read of one part takes under a millisecond. If `settle` has waited this long for a read, the sender's host is lost.
 */
const SETTLE_MS = 250;

/** A message whose body is still in its sender's memory. */
interface Rendezvous {
  readonly descriptor: number;
  readonly length: number;
}

export class Incoming {
  /** The serial number of the next message. */
  received = 0;
  /** Messages that came while core could not be entered, or that overtook others on another of UCX's devices. */
  private readonly waiting = new Map<number, Uint8Array | Rendezvous>();
  /**
   * False from the start of a read until the sink has been told of it. During that time the read's destination must not
   * move.
   */
  isBetweenReads = true;
  /** Whether UCX is writing the destination of a read. */
  private isReading = false;

  constructor(
    private readonly pump: Pump,
    private readonly peer: Peer,
    private readonly sink: Sink,
  ) {}

  /** Takes the message that is in the inbox. */
  arrived(serial: number): void {
    const { pump, waiting } = this;
    const { inbox } = pump;
    const { descriptor, length } = inbox;
    if (descriptor === 0 && serial === this.received && pump.mayDeliver) {
      this.received = nextSerial(serial);
      inbox.feedTo(this.sink);
    } else {
      waiting.set(serial, descriptor === 0 ? inbox.copy() : { descriptor, length });
    }
    if (waiting.size > 0) pump.later(this.deliver);
  }

  private readonly deliver = (): void => {
    const { waiting } = this;
    while (waiting.has(this.received)) {
      const next = waiting.get(this.received)!;
      waiting.delete(this.received);
      if (!(next instanceof Uint8Array)) return this.read(next);
      this.received = nextSerial(this.received);
      this.sink.feed(next);
    }
  };

  private read({ descriptor, length }: Rendezvous): void {
    const { pump, peer, sink } = this;
    const { messages } = pump.inbox;
    if (peer.address === 0) return messages.decline(descriptor);
    const destination = sink.destination();
    // A part that nobody wants is read all the same, as the stream goes on behind it.
    const isInPlace = destination?.length === length && !canShrink(destination);
    const into = isInPlace ? destination : Buffer.allocUnsafeSlow(length);
    const outcome = pump.registered(into, (memh) => messages.read(descriptor, into, memh));
    const over = (): void => {
      this.isReading = false;
      pump.reads--;
    };
    const finished = (status: number): void => {
      if (status !== C.UCS_OK) return peer.failed(status);
      this.received = nextSerial(this.received);
      this.isBetweenReads = true;
      if (isInPlace) sink.filled(length);
      else sink.feed(into);
      this.deliver();
    };
    this.isBetweenReads = false;
    this.isReading = true;
    pump.reads++;
    pump.follow(outcome, finished, over);
  }

  /** Returns once UCX is no longer writing the sink's destination. The peer need not help with that. */
  settle(): void {
    if (this.finishesRead()) return;
    this.peer.close();
    this.finishesRead();
    this.pump.later(() => this.peer.failed(C.UCS_ERR_TIMED_OUT));
  }

  private finishesRead(): boolean {
    // The time is counted in short steps, so that a pause of this very process does not use it up.
    for (let ms = 0; ms < SETTLE_MS && this.isReading; ms++)
      for (const limit = performance.now() + 1; this.isReading && performance.now() < limit;) this.pump.progress();
    return !this.isReading;
  }
}
