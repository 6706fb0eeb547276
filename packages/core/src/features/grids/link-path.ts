/**
 * An exchange by the link's transfers, with one message to each neighbour. Every message is packed and handed to the
 * link at the start, so a progress thread can move it while the rank computes.
 */
import { Status } from '../../backend/internal.js';
import type { Done, Link } from '../../backend/link.js';
import { MESSAGE_KEYS } from '../../messages/pieces.js';
import type { Context } from '../../runtime/context.js';
import { SEGMENT_KEYS } from '../../runtime/execution.js';
import { HeadStart } from '../../runtime/head-start.js';
import { messageBytes, packer, unpacker, type Copier } from './copier.js';
import type { ExchangePath, Neighbour } from './pattern.js';
import type { Scratch } from './scratch.js';

/** A longer message goes as several transfers, so that notes can pass between them. */
const TRANSFER_BYTES = 4 * 2 ** 20;
/** An empty message still tells its receiver that the sender has begun, and a link need not carry empty transfers. */
const LEAST_BYTES = 8;

export interface LinkNeighbour extends Neighbour {
  /** Whether the message to the neighbour, and the one from it, leave without waiting for their receives. */
  readonly sendsEagerly: boolean;
  readonly receivesEagerly: boolean;
}

/**
 * Open exchanges keep their share of eager bytes for as long as they last, so they have a budget apart from that of
 * collectives.
 */
const allowances = new WeakMap<Link, HeadStart>();

/** What a receiver may have to hold of a rank's eager messages. Neighbours are never more than one exchange apart. */
export class EagerShare {
  private readonly allowance: HeadStart;
  private bytes = 0;

  constructor({ link }: Context) {
    if (!allowances.has(link)) allowances.set(link, new HeadStart());
    this.allowance = allowances.get(link)!;
  }

  /** Returns whether a message of so many bytes may be eager. */
  take(bytes: number): boolean {
    if (bytes > TRANSFER_BYTES || !this.allowance.take(2 * bytes)) return false;
    this.bytes += 2 * bytes;
    return true;
  }

  free(): void {
    this.allowance.give(this.bytes);
    this.bytes = 0;
  }
}

/** One neighbour's buffers, and how many transfers are under way into and out of them. */
class Channel {
  readonly pack: Copier;
  readonly unpack: Copier;
  readonly outgoing: readonly Uint8Array[];
  readonly incoming: readonly Uint8Array[];
  sending = 0;
  receiving = 0;

  constructor(
    readonly neighbour: LinkNeighbour,
    isOwn: boolean,
    scratch: Scratch,
  ) {
    const bufferFor = (pieces: Neighbour['sends']): Uint8Array => {
      const buffer = scratch.take(Math.max(messageBytes(pieces), LEAST_BYTES));
      // The padding between pieces travels too, and must not show what the memory held before.
      return buffer.fill(0);
    };
    const transfersOf = (buffer: Uint8Array): Uint8Array[] =>
      Array.from({ length: isOwn ? 0 : Math.ceil(buffer.length / TRANSFER_BYTES) }, (_, i) =>
        buffer.subarray(i * TRANSFER_BYTES, (i + 1) * TRANSFER_BYTES),
      );
    const sent = bufferFor(neighbour.sends);
    const received = isOwn ? sent : bufferFor(neighbour.receives);
    this.pack = packer(neighbour.sends, sent, scratch);
    this.unpack = unpacker(neighbour.receives, received, scratch);
    this.outgoing = transfersOf(sent);
    this.incoming = transfersOf(received);
  }
}

export interface LinkPlan {
  /**
   * The exchange's number. It is the same on every rank, and differs from those of the communicator's other exchanges.
   */
  readonly id: number;
  readonly neighbours: readonly LinkNeighbour[];
  readonly own: Copier;
  readonly scratch: Scratch;
  readonly eager: EagerShare;
}

export class LinkPath implements ExchangePath {
  private readonly key: number;
  private readonly channels: readonly Channel[];
  private readonly callbacks: readonly { readonly sent: Done; readonly received: Done }[];
  /** The channels whose messages have arrived, and have yet to be unpacked. */
  private readonly arrived: Channel[] = [];
  private transfers = 0;

  /** `onNews` is called when there is something for `resume` to do. */
  constructor(
    private readonly context: Context,
    private readonly plan: LinkPlan,
    onNews: () => void,
  ) {
    this.key = SEGMENT_KEYS + MESSAGE_KEYS + (plan.id % MESSAGE_KEYS);
    this.channels = plan.neighbours.map((one) => new Channel(one, one.rank === context.rank, plan.scratch));
    this.callbacks = this.channels.map((channel) => ({
      sent: (error): void => {
        if (error !== undefined) return context.fail(error);
        channel.sending--;
        if (--this.transfers === 0) onNews();
      },
      received: (error): void => {
        if (error !== undefined) return context.fail(error);
        this.transfers--;
        if (--channel.receiving > 0) return;
        this.arrived.push(channel);
        onNews();
      },
    }));
  }

  begin(): Status {
    const { channels, key } = this;
    const { streams, route } = this.context;
    // The receives come first, so that a message from a quicker neighbour goes straight into its buffer.
    for (let i = 0; i < channels.length; i++) {
      const channel = channels[i];
      const { neighbour, incoming, outgoing } = channel;
      const { received } = this.callbacks[i];
      channel.sending = outgoing.length;
      channel.receiving = incoming.length;
      this.transfers += outgoing.length + incoming.length;
      if (incoming.length === 0) this.arrived.push(channel);
      for (const bytes of incoming)
        streams.recv(route, neighbour.rank, key, neighbour.receivesEagerly, bytes, received);
    }
    for (let i = 0; i < channels.length; i++) {
      const { neighbour, pack, outgoing } = channels[i];
      pack.run();
      for (const bytes of outgoing)
        streams.send(route, neighbour.rank, key, neighbour.sendsEagerly, bytes, this.callbacks[i].sent);
    }
    this.plan.own.run();
    return this.resume();
  }

  resume(): Status {
    const { arrived } = this;
    const hasNews = arrived.length > 0;
    while (arrived.length > 0) arrived.pop()!.unpack.run();
    if (this.transfers === 0) return Status.Done;
    return hasNews ? Status.Working : Status.Waiting;
  }

  awaited(): number[] {
    const awaited = this.channels.filter(
      ({ sending, receiving, neighbour }) => receiving > 0 || (sending > 0 && !neighbour.sendsEagerly),
    );
    return awaited.map(({ neighbour }) => neighbour.rank);
  }

  free(): void {
    this.plan.eager.free();
    this.plan.scratch.free();
  }
}
