/**
 * Where a progress thread runs the transport, a rank of the same host is reached in two ways: by the heap on communicators
 * within the host, and by the transport on the others. It has gone once both have delivered all that it sent.
 */
import type { Departure, LinkEvents } from '../backend/link.js';
import type { SharedHeap } from '../backend/parts.js';

export class Departures {
  /**
   * Has the transport connect to a rank, so that it reports the rank's end. It is absent where the transport carries
   * nothing to the ranks on the heap.
   */
  askTransport: ((rank: number) => void) | undefined;
  private heap: SharedHeap | undefined;
  private localPeers: ReadonlySet<number> = new Set();
  private readonly byHeap = new Map<number, Departure>();
  private readonly byTransport = new Set<number>();

  constructor(private readonly events: LinkEvents) {}

  /** Called before a transport opens. `heap` is the heap that `localRanks` share, if they share one. */
  join(heap: SharedHeap | undefined, localRanks: readonly number[]): void {
    this.heap = heap;
    if (heap !== undefined) this.localPeers = new Set(localRanks);
  }

  /** The heap's account of how a rank went is the one that is reported, as it is the more exact. */
  readonly fromHeap: LinkEvents['gone'] = (rank, departure) => {
    if (this.askTransport === undefined || this.byTransport.has(rank)) return this.events.gone(rank, departure);
    this.byHeap.set(rank, departure);
    this.askTransport(rank);
  };

  readonly fromTransport: LinkEvents['gone'] = (rank, departure) => {
    if (!this.localPeers.has(rank)) return this.events.gone(rank, departure);
    this.byTransport.add(rank);
    const known = this.byHeap.get(rank);
    if (known === undefined) this.heap!.check?.();
    else this.events.gone(rank, known);
  };
}
