/**
 * Long messages from the link's own device. The sender sends only an offer, which is matched as any message is, and the
 * receiver answers it. A receiver whose buffer is not on the device says `stage`, and the bytes come through the host.
 * Otherwise they go from device to device, on a channel of the two ranks.
 *
 * Both ranks must give that channel their transfers in the same order, so the lower rank sets the order: it starts its
 * end, and tells the other to `send` or `receive`. A higher rank that receives asks for its turn with `accept`.
 */
import type { Channel, DeviceCall, Extent, Fabric, Pending } from '../backend/device-link.js';
import type { Done } from '../backend/link.js';
import { fabricAmong } from '../runtime/calls/device-selection.js';
import type { Given } from '../checks.js';
import { copyArray, piecesOf } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Region } from '../data/region.js';
import type { Context } from '../runtime/context.js';
import { SEGMENT_KEYS } from '../runtime/execution.js';
import type { Control } from '../runtime/notes.js';
import type { MessagePath } from './path.js';
import type { Mailbox, MessageScope } from './mailbox.js';
import { byteLengthOf, describeContent, DEVICE_OFFER, Envelope, Recv, Send } from './operations.js';

/** Moves a message's elements from or to `extent`, once the device has passed the checkpoint `after`. */
export type Transfer = (extent: Extent, after: unknown) => Pending;

/** An offer holds the dtype's number, the count and the sender's number for the offer. */
export const OFFER_BYTES = 24;

export class DeviceSend extends Send {
  /**
   * The send stays in the mailbox until its offer is answered, so that it times out, and notices its receiver leaving,
   * as any send does.
   */
  isAnswered = false;

  /** `start` must call the transfer at once. `read` gives a copy in host memory. */
  constructor(
    scope: MessageScope,
    to: number,
    tag: number,
    readonly region: Region,
    options: Given,
    readonly start: (transfer: Transfer) => void,
    readonly read: (use: (copy: TypedArray) => void) => void,
  ) {
    super(scope, to, tag, { ...region.type, id: DEVICE_OFFER }, new Uint8Array(OFFER_BYTES), options);
  }

  override describe(): string {
    return `send(${describeContent(this.region.type.id, this.region.length)}, to ${this.to}, tag ${this.tag})`;
  }
}

export class DeviceRecv extends Recv {
  /** `start` must call the transfer at once. A message that comes by another path arrives in `out`. */
  start!: (transfer: Transfer, count: number) => void;
}

/** The envelope of the message that an offer stands for. */
export function openOffer({ from, tag }: Envelope, bytes: Uint8Array): Envelope {
  const fields = new DataView(bytes.buffer, bytes.byteOffset, OFFER_BYTES);
  const [typeId, count, id] = [0, 8, 16].map((at) => fields.getFloat64(at, true));
  return new Envelope(from, tag, typeId, count, undefined, id);
}

/**
 * The key of a staged message. It counts down from the top of the schedules' keys, which no call has enough segments to
 * reach.
 */
const keyOf = (id: number): number => SEGMENT_KEYS - 1 - (id % 2 ** 24);

function take<K, V>(map: Map<K, V>, key: K): V {
  const value = map.get(key)!;
  map.delete(key);
  return value;
}

export class DevicePath {
  private readonly offers = new Map<number, DeviceSend>();
  /** By sender and offer, the receives that wait for their turn. */
  private readonly accepted = new Map<string, () => void>();
  private readonly channels = new Map<number, Channel>();
  /**
   * For each offer that a probe or a receive has matched: the message that it stands for, or the callbacks that wait
   * for that.
   */
  private readonly opened = new WeakMap<Envelope, Envelope | ((message: Envelope) => void)[]>();
  private lastOffer = 0;

  constructor(
    private readonly context: Context,
    private readonly mailbox: Mailbox,
  ) {}

  reaches(peer: number): boolean {
    return this.fabricWith(peer)?.carriesMessages ?? false;
  }

  /** Fills in an offer that is about to be sent. */
  register(send: DeviceSend): void {
    const fields = new DataView(send.data.buffer);
    [send.region.type.id, send.region.length, ++this.lastOffer].forEach((n, i) => fields.setFloat64(8 * i, n, true));
    this.offers.set(this.lastOffer, send);
  }

  /**
   * Reads an offer and passes its message to `use`. If the sender had no credit, the offer's bytes are fetched first,
   * and only once however many callers ask.
   */
  open(offer: Envelope, path: MessagePath, use: (message: Envelope) => void): void {
    const known = this.opened.get(offer);
    if (known instanceof Envelope) return use(known);
    if (known !== undefined) {
      known.push(use);
      return;
    }
    const waiting = [use];
    const bytes = offer.bytes ?? new Uint8Array(OFFER_BYTES);
    const done: Done = (error) => {
      if (error) return this.context.fail(error);
      const message = openOffer(offer, bytes);
      this.opened.set(offer, message);
      for (const one of waiting) one(message);
    };
    this.opened.set(offer, waiting);
    if (offer.bytes === undefined) return path.fetch(offer, bytes, done);
    path.repay(offer.from, OFFER_BYTES);
    done();
  }

  /** Answers an offer. `done` is called once `recv` has its bytes, or has started its end of the transfer. */
  fetch({ from, typeId, count, offer: id }: Envelope, recv: Recv, done: Done): void {
    const { context } = this;
    const bytes = byteLengthOf(typeId, count);
    // The mailbox counts received bytes only where there are no rings.
    if (this.mailbox.notes === undefined && from !== context.rank) context.bytesReceived += bytes;
    if (!(recv instanceof DeviceRecv)) return this.fetchToHost(from, id, recv.out!, bytes, done);
    if (from === context.rank) {
      this.copyWithin(id, recv, count);
      return done();
    }
    const start = (): void => {
      recv.start((output, after) => this.transfer(from, { input: undefined, output, after }), count);
      done();
    };
    const isLower = context.rank < from;
    if (!isLower) this.accepted.set(`${from} ${id}`, start);
    context.notes.tell([from], { type: 'transfer', step: isLower ? 'send' : 'accept', id });
    if (isLower) start();
  }

  receive(from: number, { step, id }: Extract<Control, { type: 'transfer' }>): void {
    const { context } = this;
    if (context.failure !== undefined) return;
    if (step === 'receive') return take(this.accepted, `${from} ${id}`)();
    const send = take(this.offers, id);
    context.bytesSent += send.region.byteLength;
    if (step === 'stage') {
      const sent: Done = (error) => (error ? context.fail(error) : this.release(send));
      return send.read((copy) => this.throughHost('send', from, id, piecesOf(copy), sent));
    }
    if (step === 'accept') context.notes.tell([from], { type: 'transfer', step: 'receive', id });
    send.start((input, after) => this.transfer(from, { input, output: undefined, after }));
    this.release(send);
  }

  private release(send: DeviceSend): void {
    send.isAnswered = true;
    this.mailbox.sent(send);
  }

  private fetchToHost(from: number, id: number, out: TypedArray, bytes: number, done: Done): void {
    const { context } = this;
    if (from !== context.rank) {
      this.throughHost('recv', from, id, piecesOf(out, bytes), done);
      return context.notes.tell([from], { type: 'transfer', step: 'stage', id });
    }
    const send = take(this.offers, id);
    send.read((copy) => {
      copyArray(out, copy, bytes);
      this.release(send);
      done();
    });
  }

  private copyWithin(id: number, recv: DeviceRecv, count: number): void {
    const send = take(this.offers, id);
    let copied!: Pending;
    send.start((from) => {
      recv.start((to) => {
        copied = this.context.link.deviceLink!.copy!([[from, to]]);
        return copied;
      }, count);
      return copied;
    });
    this.release(send);
  }

  private throughHost(
    direction: 'send' | 'recv',
    peer: number,
    id: number,
    pieces: readonly Uint8Array[],
    done: Done,
  ): void {
    const { link, route } = this.context;
    let left = pieces.length;
    const pieceDone: Done = (error) => (error !== undefined || --left === 0 ? done(error) : undefined);
    for (const piece of pieces) link[direction](route, peer, keyOf(id), false, piece, pieceDone);
  }

  private transfer(peer: number, ends: Pick<DeviceCall, 'input' | 'output' | 'after'>): Pending {
    const { rank } = this.context;
    const { dtype, length } = (ends.input ?? ends.output)!;
    const root = this.pairWith(peer).indexOf(ends.input === undefined ? peer : rank);
    const unused = { op: undefined, scales: undefined, scalar: undefined, segments: undefined };
    return this.channelWith(peer).run({ collective: 'broadcast', dtype, count: length, root, ...ends, ...unused });
  }

  private pairWith(peer: number): number[] {
    return [...new Set([this.context.rank, peer])].sort((a, b) => a - b);
  }

  private fabricWith(peer: number): Fabric | undefined {
    const { link, route } = this.context;
    const members = this.pairWith(peer).map((rank) => route.members[rank]);
    return fabricAmong(link.deviceLink, members);
  }

  private channelWith(peer: number): Channel {
    const known = this.channels.get(peer);
    if (known !== undefined) return known;
    const { rank, route, attachments } = this.context;
    const pair = this.pairWith(peer);
    const [members, contexts] = [route.members, route.contexts].map((list) => pair.map((one) => list[one]));
    const channel = this.fabricWith(peer)!.open({ rank: pair.indexOf(rank), members, contexts }, pair.join('-'));
    this.channels.set(peer, channel);
    attachments.add({ fail: () => channel.abort(), close: () => channel.close() });
    return channel;
  }
}
