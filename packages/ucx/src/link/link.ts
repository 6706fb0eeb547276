/** Notes and short transfers share a stream of UCX's active messages to each peer. Long transfers are tagged messages. */
import type { Departure, Done, Group, LinkEvents, Route } from '@tutti/core/backend';
import type { Topology } from '@tutti/core/internal';
import { MAX_EAGER_BYTES, WiredLink, type Transfer, type Wire } from '@tutti/wasm-cpu/host';
import type { Pump } from '../ucp/pump.js';
import { ControlConnections } from './control-connections.js';
import { Endpoints } from './endpoints.js';
import { Liveness } from './liveness.js';
import { Kind, MESSAGE_ID, readHeader, type Peer } from './peer.js';
import { Transfers } from './transfers.js';

export class UcxLink extends WiredLink {
  private readonly liveness: Liveness;
  private readonly endpoints: Endpoints;
  private readonly control = new ControlConnections();
  private readonly transfers = new Map<number, Transfers>();
  /** The peers that have given up transfers to a communicator that is still running here. */
  private readonly abandoners = new Map<number, number[]>();
  private closed = false;

  constructor(
    private readonly group: Group,
    topology: Topology,
    private readonly pump: Pump,
    addresses: readonly string[],
    private readonly reports: LinkEvents,
  ) {
    super(group.rank, {
      note: (from, context, bytes) => reports.note(from, context, bytes),
      expects: (context) => reports.expects(context),
      gone: (rank, departure) => this.lost(rank, departure),
    });
    this.liveness = new Liveness(group, topology, {
      drain: () => pump.drain(),
      isLocal: (rank) => this.endpoints.find(rank)?.isLocal ?? false,
      isUnheard: (rank) => this.control.isUnheard(rank, this.endpoints.find(rank)),
      declare: (rank, departure) => this.declare(rank, departure),
    });
    this.endpoints = new Endpoints(pump, group.rank, addresses, this.liveness);
    const { ucp, handle } = pump.worker;
    ucp.ucp_worker_set_am_recv_handler(handle, {
      id: MESSAGE_ID,
      cb: (header, _, body) =>
        body instanceof Uint8Array
          ? pump.later(() => this.receive(header, body))
          : ucp.ucp_am_data_release(handle, body),
    });
  }

  /** The last step of opening. Every rank calls it. */
  openControl(): Promise<void> {
    return this.control.open(this.group, (rank) => this.peer(rank), this.liveness);
  }

  peer(rank: number): Peer {
    if (rank !== this.rank) this.wire(rank);
    return this.endpoints.find(rank) ?? this.endpoints.add(rank, undefined);
  }

  protected connect(rank: number, wire: Wire): void {
    const peer = this.endpoints.add(rank, wire.reader);
    this.transfers.set(rank, new Transfers(this.pump, this.rank, rank, peer, wire));
    wire.writer.attach(peer);
    this.control.connect(rank);
  }

  private receive(header: Uint8Array, body: Uint8Array): void {
    const [from, kind, place] = readHeader(header) ?? [];
    if (from === undefined || from >= this.group.size || from === this.rank) return;
    const peer = this.peer(from);
    peer.hasSpoken = true;
    if (kind === Kind.Stream) peer.receive(place!, body);
    else if (kind !== Kind.Abandoned) return;
    else if (this.reports.expects(place!)) this.abandoners.set(place!, [...(this.abandoners.get(place!) ?? []), from]);
    else this.transfers.get(from)!.discard(place!);
  }

  protected override start(peer: number, transfer: Transfer, sending: boolean, eager: boolean): void {
    if (transfer.length <= MAX_EAGER_BYTES) return super.start(peer, transfer, sending, eager);
    if (!this.wire(peer).gone) this.transfers.get(peer)!.add(transfer, sending);
  }

  override post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void {
    super.post(to, context, head, body, done);
    this.control.posted(to, context, this.peer(to));
  }

  override cancel(route: Route): void {
    const local = route.contexts[route.rank];
    super.cancel(route);
    this.control.cancelled(route);
    for (const member of route.members) this.transfers.get(member)?.cancel(local);
    for (const rank of this.abandoners.get(local) ?? []) this.transfers.get(rank)!.discard(local);
    this.abandoners.delete(local);
  }

  check(): void {
    if (!this.closed) this.liveness.check();
  }

  private declare(rank: number, departure: Departure): void {
    const wire = this.wires.get(rank);
    if (wire?.gone === false) wire.lose(departure);
    else this.reports.gone(rank, departure);
  }

  private lost(rank: number, departure: Departure): void {
    this.liveness.record(rank, departure.how);
    this.endpoints.lose(rank, departure);
    this.reports.gone(rank, departure);
  }

  async close(lingerMs: number): Promise<void> {
    if (this.closed) return;
    const { pump, liveness, wires } = this;
    const limit = performance.now() + lingerMs;
    this.closed = true;
    await this.sayBye(0);
    const isWritten = (): boolean => [...wires.values()].every(({ writer }) => writer.idle);
    await pump.until(isWritten, lingerMs, () => liveness.check());
    await this.endpoints.flush([...wires.keys()], (rank) => wires.get(rank)!.gone, limit - performance.now());
    await this.endpoints.close();
    liveness.stop();
    pump.destroy();
    await this.control.close(Math.max(0, limit - performance.now()));
  }
}
