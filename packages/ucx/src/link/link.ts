/**
 * Ranks over UCX. Notes and short transfers share a stream of active messages to each peer, and long transfers are
 * tagged messages. A communicator within one host runs its collectives, messages and windows in that host's shared heap.
 */
import type { Capabilities } from '@tutti/core';
import type {
  Departure,
  Done,
  Engine,
  EngineMaker,
  Exposure,
  Group,
  HostMemory,
  Link,
  LinkEvents,
  Progress,
  Route,
  WindowMaker,
} from '@tutti/core/backend';
import { machine } from '@tutti/core/internal';
import {
  exposeInHeap,
  SPIN_MS,
  HeapEngine,
  MAX_EAGER_BYTES,
  Protocol,
  WiredLink,
  type Lifelines,
  type Neighbourhood,
  type Transfer,
  type Wire,
} from '@tutti/wasm-cpu/host';
import type { Pump } from '../ucp/pump.js';
import type { HostHeap } from './host-heap.js';
import { overflowing } from './host-memory.js';
import { Liveness, type Court } from './liveness.js';
import { Kind, MESSAGE_ID, Peer, readHeader } from './peer.js';
import { coresOf, type ProcessIdentity } from './processes.js';
import { Transfers } from './transfers.js';
import { exposeRegistered } from './windows.js';

/** What each rank tells the others as the link opens. */
export interface Card {
  readonly address: string;
  readonly identity: ProcessIdentity;
}

const NOTHING = new Uint8Array(0);

export class UcxLink extends WiredLink implements Link, Progress, EngineMaker, WindowMaker, Neighbourhood, Court {
  capabilities!: Capabilities;
  details!: Readonly<Record<string, string>>;
  memory!: HostMemory;
  readonly progress = this;
  readonly engines = this;
  readonly windows = this;
  readonly spinMs: number;
  readonly giveWay: Progress['giveWay'];
  /** The ranks on this host, this one too. */
  readonly mates: readonly number[];
  /** Among processes: connections that carry nothing, and whose end tells how a rank went. */
  lifelines: Lifelines | undefined;
  readonly liveness: Liveness;
  /** By rank, whether its windows can use UCX's put, get and atomics. */
  hasRma: readonly boolean[] = [];
  private host!: HostHeap;
  /** Where this rank shares its heap. */
  private protocol: Protocol | undefined;
  /** By world rank, its place among those that share the heap, or -1. */
  private readonly placeOf: Int32Array;
  private readonly peers = new Map<number, Peer>();
  private readonly transfers = new Map<number, Transfers>();
  /** The peers that have given up transfers to a communicator that is still running here. */
  private readonly abandoners = new Map<number, number[]>();
  /** By rank, its number for the last communicator that failed or closed here. */
  private readonly lastCancelled = new Map<number, number>();
  private closed = false;

  constructor(
    private readonly group: Group,
    private readonly pump: Pump,
    private readonly cards: readonly Card[],
    private readonly reports: LinkEvents,
  ) {
    super(group.rank, {
      note: (from, context, bytes) => reports.note(from, context, bytes),
      expects: (context) => reports.expects(context),
      gone: (rank, departure) => this.lost(rank, departure),
    });
    const identities = cards.map(({ identity }) => identity);
    this.mates = [...cards.keys()].filter((rank) => identities[rank].host === identities[group.rank].host);
    const crowded = this.mates.length > coresOf(this.mates.map((rank) => identities[rank]));
    this.spinMs = crowded || group.placement === 'thread' ? 0 : SPIN_MS;
    this.giveWay = group.placement === 'thread' ? undefined : machine.findGiveWay();
    this.placeOf = new Int32Array(group.size).fill(-1);
    this.liveness = new Liveness(group, identities, this);
    const { ucp, handle } = pump.worker;
    ucp.ucp_worker_set_am_recv_handler(handle, {
      id: MESSAGE_ID,
      cb: (header, _, body) =>
        body instanceof Uint8Array
          ? pump.later(() => this.receive(header, body))
          : ucp.ucp_am_data_release(handle, body),
    });
  }

  /** The last step of opening. */
  settle(host: HostHeap, capabilities: Capabilities, details: Readonly<Record<string, string>>): void {
    this.host = host;
    this.memory = host.members.length > 0 ? overflowing(host.heap) : host.heap;
    host.members.forEach((rank, i) => (this.placeOf[rank] = i));
    if (host.members.length > 0) this.protocol = new Protocol(host.heap, host.members.length, this);
    this.capabilities = capabilities;
    this.details = details;
  }

  peer(rank: number): Peer {
    if (rank !== this.rank) this.wire(rank);
    else if (!this.peers.has(rank)) this.addPeer(rank, undefined);
    return this.peers.get(rank)!;
  }

  private addPeer(rank: number, wire: Wire | undefined): Peer {
    const address = this.liveness.stateOf(rank) === 'exited' ? undefined : this.cards[rank].address;
    const peer = new Peer(this.pump, this.rank, address, wire?.reader, (status) => {
      const { statusName } = this.pump.worker.ucp.errorOf('', status);
      this.liveness.suspect(rank, { how: 'silent', why: `cannot be reached (${statusName})` });
    });
    this.peers.set(rank, peer);
    return peer;
  }

  protected connect(rank: number, wire: Wire): void {
    const peer = this.addPeer(rank, wire);
    this.transfers.set(rank, new Transfers(this.pump, this.rank, rank, peer, wire));
    wire.writer.attach(peer);
    this.lifelines?.post(rank, 0, NOTHING, NOTHING);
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

  /**
   * A rank that hangs through a failure may wake after the others have gone on without it and ended. UCX's TCP then drops
   * what they had sent, so the lifeline says how much that was.
   */
  override post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void {
    super.post(to, context, head, body, done);
    if (this.lastCancelled.get(to) === context) this.lifelines?.post(to, 0, NOTHING, this.peer(to).receipt());
  }

  /** A lifeline's note. */
  promised(from: number, receipt: Uint8Array): void {
    if (receipt.length > 0) this.peer(from).expect(receipt);
  }

  isUnheard(rank: number): boolean {
    const peer = this.peers.get(rank);
    // In `waitSync`, the count may still lie unread on the lifeline.
    const hasCount = this.lifelines?.catchUp(rank) ?? true;
    return peer !== undefined && (peer.isBehind || !(hasCount || peer.isLocal));
  }

  override cancel(route: Route): void {
    const local = route.contexts[route.rank];
    super.cancel(route);
    route.members.forEach((member, i) => member !== this.rank && this.lastCancelled.set(member, route.contexts[i]));
    for (const member of route.members) this.transfers.get(member)?.cancel(local);
    for (const rank of this.abandoners.get(local) ?? []) this.transfers.get(rank)!.discard(local);
    this.abandoners.delete(local);
  }

  private sharesHeap({ members }: Route): boolean {
    return members.every((rank) => this.placeOf[rank] >= 0);
  }

  reserve(): number {
    return this.protocol?.reserve(this.rank) ?? 0;
  }

  open(route: Route, seats: readonly number[]): Engine | undefined {
    if (this.sharesHeap(route)) return new HeapEngine(this.protocol!, route, seats);
    this.protocol?.release(seats[route.rank]);
    return undefined;
  }

  expose(route: Route, bytes: number): Exposure | undefined {
    if (this.sharesHeap(route)) return exposeInHeap(this.host.heap, bytes);
    if (!route.members.every((rank) => this.hasRma[rank])) return undefined;
    return exposeRegistered(
      this.pump,
      route.members.map((rank) => () => this.peer(rank)),
      bytes,
    );
  }

  asleepAt(rank: number): number {
    return this.host.directory!.asleepAt(this.placeOf[rank]);
  }

  wake(rank: number): void {
    if (this.host.directory!.claimSleeper(this.placeOf[rank])) this.peer(rank).tell(Kind.Wake, 0);
  }

  /** A failed call waits for peers to leave its buffers. One that a signal has stopped might never. */
  hasExited(rank: number): boolean {
    const state = this.liveness.stateOf(rank);
    return state === 'exited' || state === 'stopped';
  }

  poll(): boolean {
    return this.pump.poll();
  }

  arm(): void {
    const at = this.placeOf[this.rank];
    if (at >= 0) this.host.directory!.arm(at);
  }

  block(ms: number): void {
    this.pump.block(ms);
  }

  wait(wake: () => void): void {
    this.pump.wait(wake);
  }

  check(): void {
    if (!this.closed) this.liveness.check();
  }

  drain(): void {
    for (let i = 0; i < 10_000 && this.pump.poll(); i++);
  }

  isLocal(rank: number): boolean {
    return this.peers.get(rank)?.isLocal ?? false;
  }

  declare(rank: number, departure: Departure): void {
    const wire = this.wires.get(rank);
    if (wire?.gone === false) wire.lose(departure);
    else this.reports.gone(rank, departure);
  }

  private lost(rank: number, departure: Departure): void {
    this.liveness.record(rank, departure.how);
    // One that has left may still wait for UCX to confirm its last bytes.
    if (departure.how !== 'left') this.peers.get(rank)?.close();
    this.reports.gone(rank, departure);
  }

  async close(lingerMs: number): Promise<void> {
    if (this.closed) return;
    const { pump, liveness } = this;
    const limit = performance.now() + lingerMs;
    const watch = (): void => liveness.check();
    this.closed = true;
    await this.sayBye(0);
    // A socket that closes with bytes unread is reset, which would take the last ones from a peer that needs them.
    const unconfirmed = new Set(this.wires.keys());
    const isOver = (rank: number): boolean => this.wires.get(rank)!.gone || !unconfirmed.has(rank);
    await pump.until(() => [...this.wires.values()].every(({ writer }) => writer.idle), lingerMs, watch);
    for (const rank of unconfirmed) this.peer(rank).flush(() => unconfirmed.delete(rank));
    await pump.until(() => [...unconfirmed].every(isOver), limit - performance.now(), watch);

    let open = this.peers.size;
    for (const peer of this.peers.values()) peer.close(() => open--);
    await pump.until(() => open === 0, 100);
    liveness.stop();
    pump.destroy();
    await this.lifelines?.close(Math.max(0, limit - performance.now()));
  }
}
