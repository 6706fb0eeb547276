/**
 * Processes over TCP. A pair of ranks has a connection each way, dialled by its reader; whoever needs the other first
 * dials, and the other dials back. A stream's clean end therefore always means that its writer has gone.
 */
import { TuttiError } from '@tutti/core';
import type { Acceptor, Address, Departure, Ending, Group, LinkEvents, Network, Outbound } from '@tutti/core/backend';
import type { Transport, TransportPart } from '@tutti/core/internal';
import type { Wire } from '../wire/wire.js';
import { WiredLink } from '../wire/wired-link.js';

/** After a write to a peer fails, this is how long to wait for the stream from that peer to show why. */
const EXPLAIN_WITHIN_MS = 5000;

/** Up to this many sockets are read directly. With more, asking the event loop which have data takes less time. */
const MOST_POLLED = 4;

function departureOf(ending: Ending, why: string): Departure {
  if (ending === 'broken') return { how: 'silent', why: `cannot be reached (${why})` };
  return { how: 'exited', why: ending === 'closed' ? 'ended without closing its communicator' : 'has ended' };
}

/** A transport whose notes can be read by a thread that is not running its event loop. */
export interface TcpTransport extends Transport {
  /**
   * Reads all that a rank has sent so far, and returns whether that was possible. For an encrypted stream it is
   * possible only once the stream has ended.
   */
  catchUp(peer: number): boolean;
}

class TcpLink extends WiredLink implements TcpTransport, Acceptor {
  readonly details: Transport['details'];
  readonly progress = this;
  private addresses: readonly Address[] | undefined;
  /** Peers that dialled before this rank had the address table. */
  private readonly early: [number, Outbound][] = [];
  private readonly accepted = new Set<number>();
  /** The streams that can be read without the event loop. */
  private readonly pulled: { readonly wire: Wire; readonly pull: () => boolean }[] = [];
  private onChange: ((lost?: TuttiError) => void) | undefined;

  constructor(
    private readonly group: Group,
    private readonly network: Network,
    events: LinkEvents,
  ) {
    super(group.rank, events);
    this.details = { transport: network.kind ?? 'tcp' };
  }

  /** Neighbours are connected now, so that no collective needs a busy peer to dial back, and every death is seen. */
  async meet(neighbours: readonly number[]): Promise<void> {
    const { group } = this;
    this.addresses = await group.exchange(await this.network.listen(this));
    for (const [rank, stream] of this.early.splice(0)) this.accept(rank, stream);
    await new Promise<void>((resolve, reject) => {
      this.onChange = (lost): void => {
        if (lost !== undefined) reject(lost);
        else if (neighbours.every((peer) => this.accepted.has(peer))) resolve();
      };
      for (const peer of neighbours) this.wire(peer);
      this.onChange();
    });
    this.onChange = undefined;
  }

  protected connect(peer: number, wire: Wire): void {
    const address = this.addresses![peer];
    const { host, port } = address;
    const inbound = this.network.dial(address, wire.reader, (ending, why) => {
      const departure = departureOf(ending, why);
      const message = `rank ${this.rank} could not connect to rank ${peer} at port ${port} of ${host || 'its host'}: it ${departure.why}.`;
      this.onChange?.(new TuttiError('ERR_RENDEZVOUS', message, { ranks: [peer] }));
      wire.lose(departure);
    });
    wire.isBetweenReads = (): boolean => true;
    if (inbound.pull !== undefined) this.pulled.push({ wire, pull: inbound.pull });
  }

  catchUp(peer: number): boolean {
    const wire = this.wires.get(peer);
    if (wire === undefined || wire.gone) return true;
    const pull = this.pulled.find((one) => one.wire === wire)?.pull;
    while (pull?.());
    return pull !== undefined;
  }

  /** Reads the sockets directly. Sleeping in the event loop and being woken would take longer than all of a short call. */
  poll(): boolean {
    let moved = false;
    if (this.pulled.length <= MOST_POLLED) for (const { pull } of this.pulled) moved = pull() || moved;
    return moved;
  }

  /** The event loop reads the sockets whenever they are not polled. */
  wait(): void {}

  needsEventLoop(): boolean {
    const { pulled } = this;
    // Only the event loop finishes a write that the kernel had no room for.
    return (
      pulled.length > MOST_POLLED || pulled.length < this.wires.size || pulled.some(({ wire }) => !wire.writer.idle)
    );
  }

  watch(rank: number): void {
    this.wire(rank);
  }

  accept(rank: number, stream: Outbound): void {
    if (this.addresses === undefined) {
      this.early.push([rank, stream]);
      return;
    }
    if (rank >= this.group.size || rank === this.rank) return;
    this.accepted.add(rank);
    this.wire(rank).writer.attach(stream);
    this.onChange?.();
  }

  broken(rank: number, why: string): void {
    const timer = setTimeout(() => this.wires.get(rank)?.lose(departureOf('broken', why)), EXPLAIN_WITHIN_MS);
    // A page's timer is only a number.
    timer.unref?.();
  }

  close(drainMs: number): Promise<void> {
    return this.sendBye(drainMs);
  }
}

/** Connects to `neighbours` at once, and to the other ranks on first use. Every rank must call it. */
export async function connectTcp(
  group: Group,
  neighbours: readonly number[],
  events: LinkEvents,
): Promise<TcpTransport> {
  const link = new TcpLink(group, group.network!, events);
  await link.meet(neighbours);
  return link;
}

export const tcp: TransportPart = { open: (group, _, events) => connectTcp(group, group.neighbours, events) };
