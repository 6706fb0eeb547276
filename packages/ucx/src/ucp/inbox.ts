/** The message that UCX is delivering. Its body lies in UCX's own buffer, and only until the callback returns. */
import type { Sink } from '@tutti/core/backend';
import * as C from '../generated/ucp/index.js';
import { ARRIVAL_BYTES, native, type Messages } from './native.js';
import type { Worker } from './worker.js';

/** The addon copies this many bytes of each body into the inbox, so that a short message needs no further call. */
const FIRST_BYTES = 2048;

export class Inbox {
  readonly messages: Messages;
  private readonly buffer = new ArrayBuffer(ARRIVAL_BYTES + FIRST_BYTES);
  private readonly header = new Uint32Array(this.buffer, 0, 2);
  private readonly numbers = new Float64Array(this.buffer, 8, 2);
  private readonly first = new Uint8Array(this.buffer, ARRIVAL_BYTES);

  /** `arrived` gets the two words of the header. */
  constructor({ ucp, library, handle }: Worker, arrived: (from: number, serial: number) => void) {
    const loaded = native().open(library.path, '', '');
    const tell = (): void => arrived(this.header[0], this.header[1]);
    this.messages = native().openMessages(loaded, handle.address, new Uint8Array(this.buffer), tell);
    if (this.messages.status !== C.UCS_OK) throw ucp.errorOf('ucp_worker_set_am_recv_handler', this.messages.status);
  }

  get length(): number {
    return this.numbers[0];
  }

  /**
   * UCX's descriptor of a rendezvous message, whose body is still in the sender's memory. It is 0 for an eager message.
   */
  get descriptor(): number {
    return this.numbers[1];
  }

  /** Gives the body to a sink. Bytes that have a destination go there in one copy. */
  feedTo(sink: Sink): void {
    const { length, first, messages } = this;
    for (let at = 0; at < length;) {
      const destination = sink.destination();
      const count = Math.min((destination ?? first).length, length - at);
      if (destination !== undefined || at > 0) messages.copyBody(destination ?? first, at, count);
      at += count;
      if (destination === undefined) sink.feed(new Uint8Array(this.buffer, ARRIVAL_BYTES, count));
      else sink.filled(count);
    }
  }

  copy(): Uint8Array {
    const body = Buffer.allocUnsafe(this.length);
    this.messages.copyBody(body, 0, body.length);
    return body;
  }
}
