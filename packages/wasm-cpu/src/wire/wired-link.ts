/** What the links among threads and among processes share: a wire to each peer, opened on first use. */
import type { Done, LinkEvents, Route } from '@tutti/core/backend';
import type { WasmHeap } from '@tutti/core/internal';
import { Lender } from './lender.js';
import { Wire } from './wire.js';
import type { Transfer } from './writer.js';

function transfer({ rank, contexts }: Route, peer: number, key: number, bytes: Uint8Array, done: Done): Transfer {
  return { local: contexts[rank], remote: contexts[peer], key, bytes, length: bytes.length, done, offset: 0 };
}

/** A link with a wire to each peer, opened on first use. */
export abstract class WiredLink {
  protected readonly wires = new Map<number, Wire>();
  private lender: Lender | undefined;
  private borrowers: readonly number[] = [];

  constructor(
    protected readonly rank: number,
    private readonly events: LinkEvents,
  ) {}

  protected abstract connect(peer: number, wire: Wire): void;

  protected wire(peer: number): Wire {
    let wire = this.wires.get(peer);
    if (wire === undefined) {
      wire = new Wire(this.rank, peer, this.events);
      this.wires.set(peer, wire);
      if (this.borrowers.includes(peer)) wire.shareHeap(this.lender!);
      this.connect(peer, wire);
    }
    return wire;
  }

  shareHeap(heap: WasmHeap, localPeers: readonly number[], second: ArrayBufferLike | undefined): void {
    this.lender = new Lender(heap, second);
    this.borrowers = localPeers;
    for (const peer of localPeers) this.wires.get(peer)?.shareHeap(this.lender);
  }

  post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void {
    this.wire(to).post(context, head, body, done);
  }

  send(route: Route, to: number, key: number, eager: boolean, bytes: Uint8Array, done: Done): void {
    this.start(route.members[to], transfer(route, to, key, bytes, done), true, eager);
  }

  recv(route: Route, from: number, key: number, eager: boolean, into: Uint8Array, done: Done): void {
    this.start(route.members[from], transfer(route, from, key, into, done), false, eager);
  }

  protected start(peer: number, moved: Transfer, sending: boolean, eager: boolean): void {
    if (sending) this.wire(peer).send(moved, eager);
    else this.wire(peer).recv(moved, eager);
  }

  cancel({ rank, members, contexts }: Route): void {
    this.lender?.recall(contexts[rank]);
    for (const member of members) this.wires.get(member)?.cancel(contexts[rank]);
  }

  /**
   * Sends `Bye` to every peer at once, and resolves when all is written or time is up. `meanwhile` is called now and
   * then.
   */
  protected async sendBye(drainMs: number, meanwhile?: () => void): Promise<void> {
    const wires = [...this.wires.values()];
    for (const wire of wires) wire.sendBye();
    const isIdle = (): boolean => wires.every((wire) => wire.writer.idle);
    if (drainMs === 0 || isIdle()) return;
    await new Promise<void>((resolve) => {
      const end = (): void => {
        clearTimeout(limit);
        clearInterval(watch);
        resolve();
      };
      const limit = setTimeout(end, drainMs);
      const watch = meanwhile && setInterval(meanwhile, 50);
      for (const wire of wires) wire.writer.onIdle = (): void => (isIdle() ? end() : undefined);
    });
  }
}
