/**
 * Processes over TCP. A pair of ranks has a connection each way, dialled by its reader; whoever needs the other first
 * dials, and the other dials back. A stream's clean end therefore always means that its writer has gone.
 */
import { platform } from '#platform';
import { TuttiError } from '@tutti/core';
import type {
  Acceptor,
  Address,
  Departure,
  Ending,
  Group,
  Link,
  LinkEvents,
  Network,
  Outbound,
} from '@tutti/core/backend';
import { createMemory, Heap } from '../heap/heap.js';
import type { Wire } from '../wire/wire.js';
import { WiredLink } from '../wire/wired-link.js';

/** After a failed write, how long the stream from that peer has to show why. */
const EXPLAIN_WITHIN_MS = 5000;

function departureOf(ending: Ending, why: string): Departure {
  if (ending === 'broken') return { how: 'silent', why: `cannot be reached (${why})` };
  return { how: 'exited', why: ending === 'closed' ? 'ended without closing its communicator' : 'has ended' };
}

class TcpLink extends WiredLink implements Link, Acceptor {
  readonly capabilities = { blocking: false, backgroundProgress: false, passiveTarget: false };
  private addresses: readonly Address[] | undefined;
  /** Peers that dialled before this rank had the address table. */
  private readonly early: [number, Outbound][] = [];
  private readonly accepted = new Set<number>();
  private onChange: ((lost?: TuttiError) => void) | undefined;

  constructor(
    private readonly group: Group,
    private readonly network: Network,
    readonly memory: Heap,
    events: LinkEvents,
  ) {
    super(group.rank, events);
  }

  /** Neighbours are connected now, so that no collective needs a busy peer to dial back, and every death is seen. */
  async meet(): Promise<void> {
    const { group } = this;
    this.addresses = await group.exchange(await this.network.listen(this));
    for (const [rank, stream] of this.early.splice(0)) this.accept(rank, stream);
    await new Promise<void>((resolve, reject) => {
      this.onChange = (lost): void => {
        if (lost !== undefined) reject(lost);
        else if (group.neighbours.every((peer) => this.accepted.has(peer))) resolve();
      };
      for (const peer of group.neighbours) this.wire(peer);
      this.onChange();
    });
    this.onChange = undefined;
  }

  protected connect(peer: number, wire: Wire): void {
    const { host, port } = this.addresses![peer];
    const inbound = this.network.dial({ host, port }, wire.reader, (ending, why) => {
      const departure = departureOf(ending, why);
      const message = `rank ${this.rank} could not connect to rank ${peer} at port ${port} of ${host || 'its host'}: it ${departure.why}.`;
      this.onChange?.(new TuttiError('ERR_RENDEZVOUS', message, { ranks: [peer] }));
      wire.lose(departure);
    });
    wire.onAbandon = (): void => inbound.retarget();
  }

  accept(rank: number, stream: Outbound): void {
    if (this.addresses === undefined) return void this.early.push([rank, stream]);
    if (rank >= this.group.size || rank === this.rank) return;
    this.accepted.add(rank);
    this.wire(rank).writer.attach(stream);
    this.onChange?.();
  }

  broken(rank: number, why: string): void {
    const timer = setTimeout(() => this.wires.get(rank)?.lose(departureOf('broken', why)), EXPLAIN_WITHIN_MS);
    timer.unref();
  }

  close(lingerMs: number): Promise<void> {
    return this.sayBye(lingerMs);
  }
}

export async function openTcpLink(group: Group, network: Network, events: LinkEvents): Promise<Link> {
  return connectTcp(group, network, new Heap(await platform.kernels(false), createMemory(false), group.size), events);
}

/** Opens a link over `network` that uses an existing heap. */
export async function connectTcp(group: Group, network: Network, heap: Heap, events: LinkEvents): Promise<Link> {
  const link = new TcpLink(group, network, heap, events);
  await link.meet();
  return link;
}
