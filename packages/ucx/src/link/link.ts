/** Tutti's frames, as over TCP, on a stream of UCX's active messages to each peer. */
import type { Departure, Done, Group, LinkEvents, Route, Sink } from '@tutti/core/backend';
import type { Topology } from '@tutti/core/internal';
import { WiredLink, type Wire } from '@tutti/wasm-cpu/host';
import type { Pump } from '../ucp/pump.js';
import { ControlConnections } from './control-connections.js';
import { Endpoints } from './endpoints.js';
import { Liveness } from './liveness.js';
import type { Peer } from './peer.js';

/** The sink of a rank's endpoint to itself, which exists only to show which transports UCX has. */
const NO_STREAM: Sink = { destination: () => undefined, filled: () => undefined, feed: () => undefined };

export class UcxLink extends WiredLink {
  private readonly liveness: Liveness;
  private readonly endpoints: Endpoints;
  private readonly control = new ControlConnections();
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
    pump.onMessage = (from, serial): void => {
      if (from < group.size && from !== group.rank) this.peer(from).arrived(serial);
    };
  }

  /** Opens the control connections, which is the last step of opening the link. Every rank must call it. */
  openControl(): Promise<void> {
    return this.control.open(this.group, (rank) => this.peer(rank), this.liveness);
  }

  peer(rank: number): Peer {
    if (rank !== this.rank) this.wire(rank);
    return this.endpoints.find(rank) ?? this.endpoints.add(rank, NO_STREAM);
  }

  protected connect(rank: number, wire: Wire): void {
    const { incoming, outgoing } = this.endpoints.add(rank, wire.reader);
    wire.isBetweenReads = (): boolean => incoming.isBetweenReads;
    wire.writer.attach(outgoing);
    this.control.connect(rank);
  }

  override post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void {
    if (!this.control.isAboutFailure(to, context)) return super.post(to, context, head, body, done);
    const written = this.control.receipted(to, this.peer(to));
    super.post(to, context, head, body, () => {
      if (!this.wire(to).gone) written();
      done?.();
    });
  }

  override cancel(route: Route): void {
    const local = route.contexts[route.rank];
    for (const member of route.members)
      if (this.wires.get(member)?.reader.arriving?.context === local) this.peer(member).incoming.settle();
    super.cancel(route);
    this.control.cancelled(route);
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

  async close(drainMs: number): Promise<void> {
    if (this.closed) return;
    const { pump, liveness, wires } = this;
    const limit = performance.now() + drainMs;
    this.closed = true;
    await this.sendBye(0);
    const isWritten = (): boolean => [...wires.values()].every(({ writer }) => writer.idle);
    await pump.until(isWritten, drainMs, () => liveness.check());
    await this.endpoints.flush([...wires.keys()], (rank) => wires.get(rank)!.gone, limit - performance.now());
    await this.endpoints.close();
    liveness.stop();
    pump.destroy();
    await this.control.close(Math.max(0, limit - performance.now()));
  }
}
