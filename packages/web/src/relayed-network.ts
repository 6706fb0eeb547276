/** A visitor's streams to the other ranks of one link. Its gateway holds the sockets. A backend uses them as it does TCP. */
import { TuttiError } from '@tutti/core';
import type { Acceptor, Address, Ending, Inbound, Network, Outbound, Sink } from '@tutti/core/backend';
import { joinBytes } from '@tutti/core/internal';
import {
  costOf,
  HEADER_BYTES,
  MAX_DATA_BYTES,
  outgoingWindow,
  writeHeader,
  type LinkNews,
  type LinkRequest,
  type ToGateway,
} from './protocol.js';

/** The WebSocket, as a link uses it. */
interface Uplink {
  tell(message: ToGateway): void;
  /** Copies the message before it returns. */
  send(message: Uint8Array<ArrayBuffer>): void;
}

/** Where each message is put together. A new buffer for each would have to be zeroed and collected. */
let scratch: Uint8Array<ArrayBuffer> | undefined;

class OutgoingStream implements Outbound {
  private unacknowledged = 0;
  /** A copy of what did not fit in the window. The writer's own memory may go back to its user at any time. */
  private rest: Uint8Array[] = [];
  private drained: (() => void) | undefined;

  constructor(
    private readonly uplink: Uplink,
    private readonly link: number,
    private readonly peer: number,
    private readonly window: number,
  ) {}

  write(pieces: readonly Uint8Array[], drained: () => void): boolean {
    const rest = [...pieces];
    if (this.sendWithinWindow(rest)) return true;
    if (rest.length > 0) this.rest = [joinBytes(rest)];
    this.drained = drained;
    return false;
  }

  acknowledged(cost: number): void {
    const { drained } = this;
    this.unacknowledged -= cost;
    if (!this.sendWithinWindow(this.rest)) return;
    this.drained = undefined;
    drained?.();
  }

  /** Takes what it sends out of `pieces`. Returns whether all has gone, and the window has room for more. */
  private sendWithinWindow(pieces: Uint8Array[]): boolean {
    while (pieces.length > 0 && this.unacknowledged < this.window) this.sendMessage(pieces);
    return this.unacknowledged < this.window;
  }

  private sendMessage(pieces: Uint8Array[]): void {
    scratch ??= new Uint8Array(HEADER_BYTES + MAX_DATA_BYTES);
    const limit = HEADER_BYTES + Math.min(this.window, MAX_DATA_BYTES);
    let length = HEADER_BYTES;
    while (pieces.length > 0 && length < limit) {
      const piece = pieces.shift()!;
      const count = Math.min(piece.length, limit - length);
      scratch.set(piece.subarray(0, count), length);
      length += count;
      if (count < piece.length) pieces.unshift(piece.subarray(count));
    }
    writeHeader(scratch, this.link, this.peer);
    this.unacknowledged += costOf(length - HEADER_BYTES);
    this.uplink.send(scratch.subarray(0, length));
  }
}

interface IncomingStream {
  readonly sink: Sink;
  readonly ended: (ending: Ending, why: string) => void;
}

export class RelayedNetwork implements Network {
  readonly kind = 'websocket';
  private readonly incoming = new Map<number, IncomingStream>();
  private readonly outgoing = new Map<number, OutgoingStream>();
  private listener: { acceptor: Acceptor; resolve(address: Address): void; reject(error: Error): void } | undefined;
  private dials = 0;
  /** Whether the gateway holds this link's sockets. */
  private isRelayed = false;
  /** Set once nothing more can be dialled. */
  private whyOver: string | undefined;

  constructor(
    private readonly request: LinkRequest,
    private readonly uplink: Uplink,
  ) {}

  listen(acceptor: Acceptor): Promise<Address> {
    return new Promise((resolve, reject) => {
      this.listener = { acceptor, resolve, reject };
      if (this.whyOver !== undefined) return this.breakAll(this.whyOver);
      this.isRelayed = true;
      this.uplink.tell({ type: 'listen', ...this.request });
    });
  }

  dial(address: Address, sink: Sink, ended: IncomingStream['ended']): Inbound {
    const { whyOver } = this;
    if (whyOver === undefined) {
      this.incoming.set(this.dials++, { sink, ended });
      this.uplink.tell({ type: 'dial', link: this.request.link, address });
    } else {
      queueMicrotask(() => ended('broken', whyOver));
    }
    return {};
  }

  read(stream: number, bytes: Uint8Array): void {
    this.incoming.get(stream)?.sink.feed(bytes);
  }

  hear(news: LinkNews): void {
    if (this.whyOver !== undefined) return;
    const listener = this.listener!;
    if (news.type === 'written') this.outgoing.get(news.stream)!.acknowledged(news.cost);
    else if (news.type === 'listening') listener.resolve(news.address);
    else if (news.type === 'failed') this.breakAll(news.why);
    else if (news.type === 'accepted') this.accept(news.stream, listener.acceptor);
    else if (news.type === 'broken') listener.acceptor.broken(news.stream, news.why);
    else this.end(news.stream, news.ending, news.why);
  }

  private accept(peer: number, acceptor: Acceptor): void {
    const { link, size } = this.request;
    const stream = new OutgoingStream(this.uplink, link, peer, outgoingWindow(size));
    this.outgoing.set(peer, stream);
    acceptor.accept(peer, stream);
  }

  private end(stream: number, ending: Ending, why: string): void {
    const incoming = this.incoming.get(stream);
    this.incoming.delete(stream);
    incoming?.ended(ending, why);
  }

  /** Fails every stream. The peers may well be running, so none is reported as having exited. */
  breakAll(why: string): void {
    this.whyOver ??= why;
    const message = `rank ${this.request.rank} could not listen through its gateway: ${why}.`;
    this.listener?.reject(new TuttiError('ERR_RENDEZVOUS', message));
    for (const stream of [...this.incoming.keys()]) this.end(stream, 'broken', why);
  }

  close(): void {
    this.whyOver ??= 'the link was closed';
    this.incoming.clear();
    if (this.isRelayed) this.uplink.tell({ type: 'close', link: this.request.link });
    this.isRelayed = false;
  }
}
