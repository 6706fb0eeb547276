/** The gateway's end of one visitor's WebSocket. Whatever the visitor sends or fails to read, this holds bounded memory. */
import { joinBytes, messageOf } from '@tutti/core/internal';
import type { WebSocket } from 'ws';
import {
  costOf,
  HEADER_BYTES,
  INCOMING_WINDOW,
  readData,
  REFUSED,
  type LinkRequest,
  type ToGateway,
  type ToVisitor,
} from '../protocol.js';
import { demand, isIntegerBelow } from './garbage.js';
import type { SendData } from './incoming-relay.js';
import { JoinRelay, type JobAccess } from './join-relay.js';
import { LinkRelay } from './link-relay.js';

/** `elastic` has two links open while the job grows, and earlier ones may still be draining. */
const MAX_LINKS = 16;
const ASK_WITHIN_MS = 10_000;
/** Proxies close a WebSocket that has been idle for a minute or so. The browser answers a ping, and the page never sees it. */
const PING_MS = 25_000;
/** Data stops at the window. Only a visitor that asks for answers and never reads them gets as far as this. */
const MAX_UNSENT = 4 * INCOMING_WINDOW;
/** A reason for closing has at most 123 bytes. */
const LONGEST_REASON = 120;

const LONG_FRAGMENT_BYTES = 16 * 1024;

/** Copies a message that has come in short fragments. Each might hold on to the whole buffer that the socket read it into. */
function piecesOf(fragments: Buffer[]): Uint8Array[] {
  const length = fragments.reduce((total, fragment) => total + fragment.length, 0);
  const areLong = length > LONG_FRAGMENT_BYTES * fragments.length && fragments[0].length >= HEADER_BYTES;
  return areLong ? fragments : [joinBytes(fragments)];
}

export class Visitor {
  /** Resolves once the socket has closed, and the gateway holds nothing more for this visitor. */
  readonly gone: Promise<void>;
  private readonly joining: JoinRelay;
  private readonly links = new Map<number, LinkRelay>();
  private readonly draining = new Set<Promise<void>>();
  private readonly timers: NodeJS.Timeout[];
  /** The cost of the data that the visitor has not acknowledged, and of all messages that the kernel has not yet taken. */
  private unacknowledged = 0;
  private unsent = 0;
  private isPaused = false;
  private hasLeftMember = false;
  private isOver = false;

  constructor(
    private readonly socket: WebSocket,
    job: JobAccess,
  ) {
    this.joining = new JoinRelay(job, this);
    this.timers = [
      setTimeout(() => this.joining.hasAsked || this.drop(), ASK_WITHIN_MS),
      setInterval(() => this.unsent > 0 || socket.ping(), PING_MS),
    ];
    // Joining the fragments of a long message would cost a copy.
    socket.binaryType = 'fragments';
    socket.on('message', (message) => this.take(message as Buffer | Buffer[]));
    socket.on('error', () => this.end());
    this.gone = new Promise((resolve) => socket.on('close', resolve)).then(async () => {
      this.end();
      await Promise.all(this.draining);
    });
  }

  tell(news: ToVisitor): void {
    const text = JSON.stringify(news);
    this.send(text, costOf(text.length));
  }

  /** Closes the socket in a way that tells the visitor not to try again. */
  refuse(why: string): void {
    this.end();
    this.socket.close(REFUSED, why.replace(/[^ -~]/g, '?').slice(0, LONGEST_REASON));
  }

  drop(): void {
    this.end();
    this.socket.terminate();
  }

  private take(message: Buffer | Buffer[]): void {
    if (this.isOver) return;
    try {
      if (!Array.isArray(message)) return this.obey(JSON.parse(message.toString()) as ToGateway);
      const [first, ...others] = piecesOf(message);
      const { link, stream, bytes } = readData(first);
      this.linkOf(link).write(stream, [bytes, ...others]);
    } catch (thrown) {
      this.refuse(`it broke the protocol: ${messageOf(thrown)}`);
    }
  }

  private obey(request: ToGateway): void {
    switch (request.type) {
      case 'read':
        return this.acknowledged(request.cost);
      case 'member':
        return this.joining.fromVisitor(request.message);
      case 'leave':
        demand(!this.hasLeftMember, 'it may leave its member once');
        this.hasLeftMember = true;
        return this.joining.close();
      case 'listen':
        return this.openLink(request);
      case 'dial':
        return this.linkOf(request.link).dial(request.address);
      case 'close':
        return this.closeLink(request.link);
      default:
        throw new Error('it sent a message of no known type');
    }
  }

  private linkOf(link: number): LinkRelay {
    const relay = this.links.get(link);
    demand(relay?.isClosing === false, 'it used a link that is not open');
    return relay;
  }

  private openLink(request: LinkRequest): void {
    const { link } = request;
    const { endpoint } = this.joining;
    demand(endpoint !== undefined, 'no member has invited it');
    demand(isIntegerBelow(link, 2 ** 32) && !this.links.has(link), 'its link has no number of its own');
    demand(this.links.size < MAX_LINKS, `it may keep only ${MAX_LINKS} worlds open`);
    const relay = new LinkRelay(endpoint, request, {
      tell: (news) => this.tell({ ...news, link }),
      send: this.sendData,
    });
    this.links.set(link, relay);
  }

  private closeLink(link: number): void {
    const drained = this.linkOf(link)
      .drain()
      .then(() => {
        this.links.delete(link);
        this.draining.delete(drained);
      });
    this.draining.add(drained);
  }

  private readonly sendData: SendData = (message, heldBytes, sent) => {
    this.unacknowledged += costOf(message.length - HEADER_BYTES);
    this.send(message, costOf(heldBytes), sent);
    // This is done for every message past the window, as a stream may have been dialled since the last.
    if (this.isBehind) this.setPaused(true);
  };

  private send(message: string | Buffer, cost: number, sent?: () => void): void {
    if (this.isOver) return;
    this.unsent += cost;
    if (this.unsent > MAX_UNSENT) return this.drop();
    this.socket.send(message, (error) => {
      if (!error) sent?.();
      this.unsent -= cost;
      this.resumeIfCaughtUp();
    });
  }

  private acknowledged(cost: number): void {
    demand(isIntegerBelow(cost, this.unacknowledged + 1) && cost > 0, 'it acknowledged what it was never sent');
    this.unacknowledged -= cost;
    this.resumeIfCaughtUp();
  }

  private get isBehind(): boolean {
    return Math.max(this.unacknowledged, this.unsent) >= INCOMING_WINDOW;
  }

  private resumeIfCaughtUp(): void {
    if (this.isPaused && !this.isBehind) this.setPaused(false);
  }

  /** While the gateway does not read, TCP holds back the ranks that write to this visitor. */
  private setPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    for (const relay of this.links.values()) relay.setPaused(isPaused);
  }

  /** The job sees the visitor exit. */
  private end(): void {
    if (this.isOver) return;
    this.isOver = true;
    for (const timer of this.timers) clearTimeout(timer);
    this.joining.close();
    for (const relay of this.links.values()) if (!relay.isClosing) relay.close();
  }
}
