/** This rank's endpoint to each peer, made on first use, and their orderly end. */
import type { Departure, Sink } from '@tutti/core/backend';
import type { Pump } from '../ucp/pump.js';
import type { Liveness } from './liveness.js';
import { Peer } from './peer.js';

/** How long endpoints have to close, once nothing more is owed on them. */
const CLOSE_MS = 100;

export class Endpoints {
  private readonly peers = new Map<number, Peer>();

  /** `addresses` has the address of each rank's UCX worker. */
  constructor(
    private readonly pump: Pump,
    private readonly ownRank: number,
    private readonly addresses: readonly string[],
    private readonly liveness: Liveness,
  ) {}

  find(rank: number): Peer | undefined {
    return this.peers.get(rank);
  }

  /** `sink` takes the peer's stream. */
  add(rank: number, sink: Sink): Peer {
    const { pump, liveness } = this;
    const address = liveness.stateOf(rank) === 'exited' ? undefined : this.addresses[rank];
    const peer = new Peer(pump, this.ownRank, address, sink, (status) => {
      const why = `cannot be reached (${pump.worker.ucp.errorOf('', status).statusName})`;
      liveness.suspect(rank, { how: 'silent', why });
    });
    this.peers.set(rank, peer);
    return peer;
  }

  lose(rank: number, { how }: Departure): void {
    // The endpoint to a peer that left in good order stays open: that peer may still wait for UCX to confirm its last
    // bytes.
    if (how !== 'left') this.peers.get(rank)?.close();
  }

  /**
   * Waits until the peers have all that was sent to them. A socket that closes with bytes unread is reset, which would
   * take the last bytes from a peer that needs them.
   */
  async flush(ranks: readonly number[], isGone: (rank: number) => boolean, ms: number): Promise<void> {
    const unconfirmed = new Set(ranks);
    for (const rank of ranks) this.peers.get(rank)!.flush(() => unconfirmed.delete(rank));
    await this.pump.until(
      () => [...unconfirmed].every(isGone),
      ms,
      () => this.liveness.check(),
    );
  }

  async close(): Promise<void> {
    let open = this.peers.size;
    for (const peer of this.peers.values()) peer.close(() => open--);
    await this.pump.until(() => open === 0, CLOSE_MS);
  }
}
