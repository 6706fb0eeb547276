/** A visitor's WebSocket to its gateway. It lasts for as long as the connection to the member, or any link, is open. */
import {
  Connection,
  type Endpoint,
  type EndpointInfo,
  type FoundMember,
  type LinkNetwork,
  type MemberConnection,
} from '@tutti/core/internal';
import {
  costOf,
  INCOMING_WINDOW,
  isWorthAcknowledging,
  readData,
  REFUSED,
  SUBPROTOCOL,
  type ToGateway,
  type ToVisitor,
} from './protocol.js';
import { RelayedNetwork } from './relayed-network.js';

/** A browser would wait minutes for a server that never answers. This leaves `admit` all its time. */
const OPEN_WITHIN_MS = 15_000;

export class Visit implements FoundMember {
  readonly connection: MemberConnection = new Connection({
    send: (message) => this.tell({ type: 'member', message }),
    close: () => {
      this.tell({ type: 'leave' });
      this.closeIfUnused();
    },
  });
  /** Why the gateway has turned this visitor away, if it has. */
  refusal: string | undefined;
  private readonly socket: WebSocket;
  private readonly links = new Map<number, RelayedNetwork>();
  private readonly unsent: string[] = [];
  private lastLink = 0;
  private unacknowledged = 0;
  /** Set once the socket has closed. */
  private whyLost: string | undefined;

  /** `reached` hears whether the gateway has answered. */
  constructor(url: string, reached: (isOpen: boolean) => void) {
    const socket = new WebSocket(url, SUBPROTOCOL);
    this.socket = socket;
    socket.binaryType = 'arraybuffer';
    const timer = setTimeout(this.hangUp, OPEN_WITHIN_MS);
    socket.onopen = (): void => {
      clearTimeout(timer);
      reached(true);
      for (const text of this.unsent.splice(0)) socket.send(text);
    };
    socket.onerror = (): void => reached(false);
    socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>): void =>
      typeof data === 'string' ? this.hear(JSON.parse(data) as ToVisitor) : this.read(new Uint8Array(data));
    socket.onclose = (event): void => {
      clearTimeout(timer);
      this.closed(event);
    };
    // A page that is about to be frozen hangs up, or the job would wait `timeoutMs` for it. It learns of that when it thaws.
    globalThis.document?.addEventListener('freeze', this.hangUp);
  }

  private readonly hangUp = (): void => this.socket.close();

  /** The gateway's `jobInfo` is the endpoint that stands in for this rank. Nobody can join through a visitor. */
  makeEndpoint(jobInfo: unknown): Endpoint {
    return {
      placement: 'processes',
      jobInfo: undefined,
      joinAddress: undefined,
      lastActivityAt: -Infinity,
      listen: () => Promise.resolve(),
      close() {},
      info: () => jobInfo as EndpointInfo,
      networkFor: (endpoints, rank, run) => this.networkFor(endpoints, rank, run),
    };
  }

  private networkFor(all: readonly EndpointInfo[], rank: number, run: string): LinkNetwork {
    const link = ++this.lastLink;
    const endpoints = [...new Map(all.map((info) => [JSON.stringify(info), info])).values()];
    const network = new RelayedNetwork(
      { link, run, rank, size: all.length, endpoints },
      { tell: (message) => this.tell(message), send: (data) => this.send(data) },
    );
    this.links.set(link, network);
    if (this.whyLost !== undefined) network.breakAll(this.whyLost);
    return {
      network,
      hasExited: () => false,
      finish: (isOpen) => (isOpen ? undefined : network.breakAll('the link was given up')),
      close: (): void => {
        network.close();
        this.links.delete(link);
        this.closeIfUnused();
      },
    };
  }

  private tell(message: ToGateway): void {
    const text = JSON.stringify(message);
    if (this.socket.readyState === WebSocket.CONNECTING) this.unsent.push(text);
    else this.send(text);
  }

  private send(data: string | Uint8Array<ArrayBuffer>): void {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(data);
  }

  private hear(news: ToVisitor): void {
    if (news.type === 'member') this.connection.deliver(news.message);
    else if (news.type === 'left') this.connection.close();
    else this.links.get(news.link)?.hear(news);
  }

  private read(message: Uint8Array): void {
    const { link, stream, bytes } = readData(message);
    this.unacknowledged += costOf(bytes.length);
    if (isWorthAcknowledging(this.unacknowledged, INCOMING_WINDOW)) {
      this.tell({ type: 'read', cost: this.unacknowledged });
      this.unacknowledged = 0;
    }
    this.links.get(link)?.read(stream, bytes);
  }

  private closeIfUnused(): void {
    if (!this.connection.isOpen && this.links.size === 0) this.socket.close();
  }

  private closed({ code, reason }: CloseEvent): void {
    globalThis.document?.removeEventListener('freeze', this.hangUp);
    if (code === REFUSED) this.refusal = reason;
    this.whyLost = `the connection to the gateway was lost${reason && `: ${reason.replace(/\.$/, '')}`}`;
    this.connection.close(this.whyLost);
    for (const network of [...this.links.values()]) network.breakAll(this.whyLost);
  }
}
