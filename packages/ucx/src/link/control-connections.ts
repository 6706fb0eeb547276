/**
 * A TCP connection beside each endpoint, among processes. The way in which it ends tells how a rank went, which UCX
 * does not.
 *
 * It carries only receipts, which say how much a rank has sent over UCX. A rank that hangs through a failure may wake
 * after the others have gone on without it and ended. UCX then drops what they had sent, and the receipt shows that
 * something is missing.
 */
import type { Group, Route } from '@tutti/core/backend';
import { connectTcp, type TcpTransport } from '@tutti/wasm-cpu/host';
import type { Liveness } from './liveness.js';
import type { Peer } from './peer.js';

const NOTHING = new Uint8Array(0);

export class ControlConnections {
  /** For each peer, the peer's context number for the last communicator that failed or closed on this rank. */
  private readonly lastCancelled = new Map<number, number>();
  /** For each peer, how many notes about a failure are waiting behind other data. */
  private readonly unwritten = new Map<number, number>();
  private tcp: TcpTransport | undefined;

  async open(group: Group, peerOf: (rank: number) => Peer, liveness: Liveness): Promise<void> {
    // With or without a network, this returns on no rank before all have called it. Until then a peer may need this
    // rank's UCX to answer it.
    if (group.network === undefined) {
      await group.exchange(0);
      return;
    }
    this.tcp = await connectTcp(group, group.neighbours, {
      note: (from, _, receipt) => (receipt.length > 0 ? peerOf(from).expect(receipt) : undefined),
      expects: () => false,
      gone: (rank, departure) => liveness.suspect(rank, departure),
    });
  }

  connect(rank: number): void {
    this.tcp?.post(rank, 0, NOTHING, NOTHING);
  }

  cancelled({ rank, members, contexts }: Route): void {
    members.forEach((member, i) => {
      if (i !== rank) this.lastCancelled.set(member, contexts[i]);
    });
  }

  isAboutFailure(to: number, context: number): boolean {
    return this.lastCancelled.get(to) === context;
  }

  /** Tells a rank that a note about a failure is on its way. Call the result once UCX has been given that note. */
  receipted(to: number, peer: Peer): () => void {
    const count = (change: number): void => {
      const unwritten = (this.unwritten.get(to) ?? 0) + change;
      this.unwritten.set(to, unwritten);
      this.tcp?.post(to, 0, NOTHING, peer.receipt(unwritten === 0));
    };
    count(1);
    return () => count(-1);
  }

  /** Whether some of what a rank sent about a failure has not arrived, or may not have. */
  isUnheard(rank: number, peer: Peer | undefined): boolean {
    // In `waitSync`, the receipt may still lie unread on the connection.
    const hasReceipt = this.tcp?.catchUp(rank) ?? true;
    return peer !== undefined && (peer.isBehind || !(hasReceipt || peer.isLocal));
  }

  async close(drainMs: number): Promise<void> {
    await this.tcp?.close(drainMs);
  }
}
