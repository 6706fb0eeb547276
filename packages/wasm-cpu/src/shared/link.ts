/** Ranks on one heap. Collectives and messages go by its protocol, and notes and schedules by a byte stream for each pair. */
import { platform } from '#platform';
import type { Group, LinkEvents, Progress, Route } from '@tutti/core/backend';
import {
  machine,
  SPIN_MS,
  type CarryingMemory,
  type HostShare,
  type SharedHeap,
  type ThreadIds,
  type Topology,
} from '@tutti/core/internal';
import type { Heap } from '../heap/heap.js';
import { HeapEngine } from '../protocol/engine.js';
import { Protocol, type Neighbourhood } from '../protocol/protocol.js';
import type { Wire } from '../wire/wire.js';
import { WiredLink } from '../wire/wired-link.js';
import type { Directory } from './directory.js';
import type { ProgressThread } from './progress-thread.js';
import { RingReader, RingWriter } from './ring.js';

/** What differs between threads and processes. Ranks are known by their places among those that share the heap. */
export interface Sharers {
  /** What the user's arrays and core's scratch come from: the heap itself, or that and private memory. */
  readonly memory: CarryingMemory;
  readonly progressThread?: ProgressThread;
  readonly ties?: SharedHeap['ties'];
  /** Wakes a rank that `Directory.claimSleeper` has found asleep. */
  wake(place: number): void;
  block(ms: number, descriptor?: number): void;
  wait(woken: () => void): void;
  /** Brings `hasExited` up to date. */
  refresh?(): void;
  hasExited(place: number): boolean;
  /** Absent among threads, which have one mapping of the heap between them. */
  readonly fencing?: Pick<HostShare, 'isPaused' | 'fence' | 'unfence'>;
  close(): void;
}

export class HeapLink extends WiredLink implements SharedHeap, Progress, Neighbourhood {
  readonly canBlock = platform.canBlock;
  readonly hasProgressThread: boolean;
  readonly ties: SharedHeap['ties'];
  readonly memory: CarryingMemory;
  readonly progress = this;
  readonly engines = this;
  readonly spinMs: number;
  readonly giveWay: Progress['giveWay'];
  readonly writingAt: number;
  private readonly localRanks: readonly number[];
  /** By world rank, its index in `localRanks`. */
  private readonly placeOf: Int32Array;
  private readonly place: number;
  private readonly protocol: Protocol;
  private readonly ringBytes: number;
  private readonly writers: RingWriter[] = [];
  private readonly readers: { readonly ring: RingReader; readonly wire: Wire }[] = [];
  private readonly reading = new Set<number>();
  private polling = false;
  private closed = false;

  constructor(
    group: Group,
    { localRanks, isCrowded }: Topology,
    private readonly heap: Heap,
    private readonly directory: Directory,
    private readonly sharers: Sharers,
    events: LinkEvents,
  ) {
    super(group.rank, events);
    const hasOwnThread = group.placement !== 'thread';
    const size = localRanks.length;
    this.hasProgressThread = sharers.progressThread !== undefined;
    this.memory = sharers.memory;
    this.ties = sharers.ties;
    this.spinMs = platform.canBlock && hasOwnThread && !isCrowded ? SPIN_MS : 0;
    this.giveWay = hasOwnThread ? machine.findGiveWay() : undefined;
    this.localRanks = localRanks;
    this.placeOf = new Int32Array(group.size);
    localRanks.forEach((rank, place) => (this.placeOf[rank] = place));
    this.place = this.placeOf[group.rank];
    this.writingAt = directory.writingAt(this.place);
    this.protocol = new Protocol(heap, size, this);
    // Rings are smaller where there are more ranks, as there may be one for every pair.
    this.ringBytes = size <= 8 ? 256 * 1024 : size <= 32 ? 32 * 1024 : size <= 128 ? 4096 : 1024;
  }

  protected connect(peer: number, wire: Wire): void {
    const address = this.heap.arena.take(this.ringBytes);
    const ring = new RingWriter(this.heap, address, this.ringBytes, () => this.wake(peer)).format();
    this.directory.addRing(this.place, this.placeOf[peer], address);
    this.writers.push(ring);
    wire.writer.attach(ring);
  }

  private findRings(): void {
    this.localRanks.forEach((peer, place) => {
      const address = this.directory.ring(place, this.place);
      if (address === 0 || this.reading.has(peer)) return;
      this.reading.add(peer);
      this.readers.push({
        ring: new RingReader(this.heap, address, this.ringBytes, () => this.wake(peer)),
        wire: this.wire(peer),
      });
    });
  }

  poll(): boolean {
    if (this.polling) return false;
    this.polling = true;
    let moved = false;
    try {
      if (this.directory.ringCount(this.place) > this.readers.length) this.findRings();
      for (const { ring, wire } of this.readers) if (ring.poll(wire.reader)) moved = true;
      for (const ring of this.writers) if (ring.poll()) moved = true;
    } finally {
      this.polling = false;
    }
    return moved;
  }

  check(): void {
    const { directory, sharers } = this;
    if (this.polling || this.closed) return;
    sharers.refresh?.();
    // Core asks again only for a pending collective, but a peer may also be paused in an access to a window.
    for (const engine of this.protocol.halting) if (engine.halt()) this.protocol.halting.delete(engine);
    this.localRanks.forEach((peer, place) => {
      if (peer === this.rank || this.wires.get(peer)?.gone || !(sharers.hasExited(place) || directory.hasLeft(place)))
        return;
      // Reads what the peer wrote before it went, which must be reported first.
      this.poll();
      const why = 'ended without closing its communicator';
      this.wire(peer).lose(directory.hasLeft(place) ? { how: 'left', why: 'left' } : { how: 'exited', why });
    });
  }

  asleepAt(rank: number): number {
    return this.directory.asleepAt(this.placeOf[rank]);
  }

  wake(rank: number): void {
    const place = this.placeOf[rank];
    if (this.directory.claimSleeper(place)) this.sharers.wake(place);
  }

  hasExited(rank: number): boolean {
    this.sharers.refresh?.();
    return this.sharers.hasExited(this.placeOf[rank]);
  }

  isPaused(rank: number, inBackground: boolean): boolean {
    return this.sharers.fencing?.isPaused(...this.threadOf(rank, inBackground)) ?? false;
  }

  fence(rank: number, inBackground: boolean): boolean {
    return this.sharers.fencing?.fence(...this.threadOf(rank, inBackground)) ?? false;
  }

  private threadOf(rank: number, inBackground: boolean): [place: number, progressThread?: ThreadIds] {
    const place = this.placeOf[rank];
    return [place, inBackground ? this.directory.progressThreadOf(place) : undefined];
  }

  unfence(fence: number): void {
    this.sharers.fencing?.unfence(fence);
  }

  arm(): void {
    this.directory.arm(this.place);
  }

  block(ms: number, descriptor?: number): void {
    this.sharers.block(ms, descriptor);
  }

  wait(wake: () => void): void {
    if (!this.closed) this.sharers.wait(wake);
  }

  reserve(): number {
    return this.protocol.reserve(this.rank);
  }

  release(seat: number): void {
    this.protocol.release(seat);
  }

  open(route: Route, seats: readonly number[]): HeapEngine {
    return new HeapEngine(this.protocol, route, seats, this.memory !== this.heap, this.sharers.progressThread);
  }

  async close(drainMs: number): Promise<void> {
    this.sharers.progressThread?.dismiss();
    const said = this.sayBye(drainMs, () => this.check());
    if (drainMs > 0) await said;
    this.directory.markLeft(this.place);
    this.closed = true;
    this.sharers.close();
  }
}
