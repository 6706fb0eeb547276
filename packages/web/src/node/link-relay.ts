/** The sockets of one of a visitor's links. The gateway listens and dials as a process of the job does, and copies bytes. */
import type { Acceptor, Address, Inbound, Network, Outbound } from '@tutti/core/backend';
import { MAX_RANKS } from '@tutti/core/gateway';
import { reasonOf, within, type Endpoint, type LinkNetwork } from '@tutti/core/internal';
import {
  costOf,
  isWorthAcknowledging,
  outgoingWindow,
  writeHeader,
  type LinkNews,
  type LinkRequest,
} from '../protocol.js';
import { demand, isIntegerBelow } from './garbage.js';
import { IncomingRelay, type SendData } from './incoming-relay.js';

/** How long a link that has been closed waits for its peers to take what the visitor had sent. */
const DRAIN_MS = 10_000;

interface Downlink {
  tell(news: LinkNews): void;
  readonly send: SendData;
}

/** What a visitor writes to one peer. It is acknowledged once the kernel has it. */
class OutgoingRelay {
  private queue: Uint8Array[] = [];
  /** The cost of what is queued or being written, and of what is written but not yet acknowledged. */
  private held = 0;
  private written = 0;
  private isWriting = false;
  private onIdle: (() => void) | undefined;

  constructor(
    private readonly stream: Outbound,
    private readonly window: number,
    private readonly acknowledge: (cost: number) => void,
  ) {}

  write(pieces: readonly Uint8Array[]): void {
    const length = pieces.reduce((total, piece) => total + piece.length, 0);
    demand(this.held + this.written < this.window && length <= this.window, 'it wrote past its window');
    this.held += costOf(length);
    this.queue.push(...pieces);
    if (!this.isWriting) this.flush();
  }

  idle(): Promise<void> {
    return new Promise((resolve) => {
      if (this.isWriting) this.onIdle = resolve;
      else resolve();
    });
  }

  private flush(): void {
    const { queue, held: cost } = this;
    const finish = (): void => {
      this.isWriting = false;
      this.held -= cost;
      this.written += cost;
      if (isWorthAcknowledging(this.written, this.window)) {
        this.acknowledge(this.written);
        this.written = 0;
      }
      if (this.queue.length > 0) this.flush();
      else this.onIdle?.();
    };
    this.queue = [];
    this.isWriting = true;
    if (this.stream.write(queue, finish)) finish();
  }
}

export class LinkRelay implements Acceptor {
  /** The visitor has closed the link, which is still writing what it holds. */
  isClosing = false;
  private readonly link: LinkNetwork;
  private readonly network: Network;
  private readonly number: number;
  private readonly rank: number;
  private readonly size: number;
  private readonly outgoing = new Map<number, OutgoingRelay>();
  /** By the address that was dialled. */
  private readonly incoming = new Map<string, Inbound>();

  constructor(
    endpoint: Endpoint,
    { link, run, rank, size, endpoints }: LinkRequest,
    private readonly downlink: Downlink,
  ) {
    demand(isIntegerBelow(size, MAX_RANKS + 1) && isIntegerBelow(rank, size), 'its rank or size is out of range');
    demand(typeof run === 'string' && Array.isArray(endpoints), 'its link has no name or no endpoints');
    this.number = link;
    this.rank = rank;
    this.size = size;
    // The network heeds only the endpoints and addresses that the job has sealed. The gateway's own endpoint sees to that.
    this.link = endpoint.networkFor([...(endpoints as LinkRequest['endpoints']), endpoint.info(true)], rank, run);
    this.network = this.link.network!;
    this.network.listen(this).then(
      (address) => downlink.tell({ type: 'listening', address }),
      (thrown: unknown) => downlink.tell({ type: 'failed', why: reasonOf(thrown) }),
    );
  }

  accept(peer: number, stream: Outbound): void {
    if (peer >= this.size || peer === this.rank || this.outgoing.has(peer)) return;
    const acknowledge = (cost: number): void => this.downlink.tell({ type: 'written', stream: peer, cost });
    this.outgoing.set(peer, new OutgoingRelay(stream, outgoingWindow(this.size), acknowledge));
    this.downlink.tell({ type: 'accepted', stream: peer });
  }

  broken(peer: number, why: string): void {
    this.downlink.tell({ type: 'broken', stream: peer, why });
  }

  dial(address: Address): void {
    const { host, port } = address;
    demand(typeof host === 'string' && host.length < 256 && isIntegerBelow(port, 2 ** 16), 'it named no address');
    const [stream, key] = [this.incoming.size, `${host} ${port}`];
    demand(stream < this.size && !this.incoming.has(key), 'it may dial each peer once');
    const sink = new IncomingRelay((message, heldBytes, sent) => {
      writeHeader(message, this.number, stream);
      if (!this.isClosing) this.downlink.send(message, heldBytes, sent);
    });
    const inbound = this.network.dial(address, sink, (ending, why) => {
      sink.flush();
      this.downlink.tell({ type: 'ended', stream, ending, why });
    });
    this.incoming.set(key, inbound);
  }

  write(peer: number, pieces: readonly Uint8Array[]): void {
    const relay = this.outgoing.get(peer);
    demand(relay !== undefined, 'it wrote to a rank that has not dialled it');
    relay.write(pieces);
  }

  setPaused(isPaused: boolean): void {
    for (const inbound of this.incoming.values()) inbound.setPaused?.(isPaused);
  }

  /** Closes the link once its peers have taken the visitor's last words. */
  async drain(): Promise<void> {
    this.isClosing = true;
    await within(DRAIN_MS, Promise.all([...this.outgoing.values()].map((relay) => relay.idle())));
    this.close();
  }

  close(): void {
    this.link.close();
  }
}
