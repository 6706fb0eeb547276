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
import { Protocol, type ProtocolLink } from '../protocol/protocol.js';
import type { Wire } from '../wire/wire.js';
import { WiredLink } from '../wire/wired-link.js';
import type { Directory } from './directory.js';
import type { ProgressThread } from './progress-thread.js';
import { RingReader, RingWriter } from './ring.js';

/**
 * The ranks that share a heap, as threads or as processes, which sleep, wake and end differently. They are known by
 * their local ranks.
 */
export interface LocalGroup {
  /** What the user's arrays and core's scratch come from: the heap itself, or that and private memory. */
  readonly memory: CarryingMemory;
  readonly progressThread?: ProgressThread;
  readonly ties?: SharedHeap['ties'];
  /** Wakes a rank that `Directory.claimSleeper` has found asleep. */
  wake(localRank: number): void;
  block(ms: number, descriptor?: number): void;
  wait(woken: () => void): void;
  /** Brings `hasExited` up to date. */
  refresh?(): void;
  hasExited(localRank: number): boolean;
  /** Absent among threads, which have one mapping of the heap between them. */
  readonly fencing?: Pick<HostShare, 'isPaused' | 'fence' | 'unfence'>;
  close(): void;
}

/** Rings are smaller where there are more ranks, as there may be one for every pair. */
function ringBytesFor(ranks: number): number {
  if (ranks <= 8) return 256 * 1024;
  if (ranks <= 32) return 32 * 1024;
  return ranks <= 128 ? 4096 : 1024;
}

export class HeapLink extends WiredLink implements SharedHeap, Progress, ProtocolLink {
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
  /** The local rank of each world rank, which is its index in `localRanks`. */
  private readonly localRankOf: Int32Array;
  private readonly localRank: number;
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
    private readonly localGroup: LocalGroup,
    events: LinkEvents,
  ) {
    super(group.rank, events);
    const hasOwnThread = group.placement !== 'thread';
    const size = localRanks.length;
    this.hasProgressThread = localGroup.progressThread !== undefined;
    this.memory = localGroup.memory;
    this.ties = localGroup.ties;
    this.spinMs = platform.canBlock && hasOwnThread && !isCrowded ? SPIN_MS : 0;
    this.giveWay = hasOwnThread ? machine.findGiveWay() : undefined;
    this.localRanks = localRanks;
    this.localRankOf = new Int32Array(group.size);
    for (const [localRank, rank] of localRanks.entries()) this.localRankOf[rank] = localRank;
    this.localRank = this.localRankOf[group.rank];
    this.writingAt = directory.writingAt(this.localRank);
    this.protocol = new Protocol(heap, size, this);
    this.ringBytes = ringBytesFor(size);
  }

  protected connect(peer: number, wire: Wire): void {
    const address = this.heap.arena.take(this.ringBytes);
    const ring = new RingWriter(this.heap, address, this.ringBytes, () => this.wake(peer)).format();
    this.directory.addRing(this.localRank, this.localRankOf[peer], address);
    this.writers.push(ring);
    wire.writer.attach(ring);
  }

  private findRings(): void {
    this.localRanks.forEach((peer, localRank) => {
      const address = this.directory.ring(localRank, this.localRank);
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
      if (this.directory.ringCount(this.localRank) > this.readers.length) this.findRings();
      for (const { ring, wire } of this.readers) if (ring.poll(wire.reader)) moved = true;
      for (const ring of this.writers) if (ring.poll()) moved = true;
    } finally {
      this.polling = false;
    }
    return moved;
  }

  check(): void {
    const { directory, localGroup } = this;
    if (this.polling || this.closed) return;
    localGroup.refresh?.();
    // Core repeats a halt only for a pending collective, but a peer may also be paused in an access to a window.
    for (const engine of this.protocol.halting) if (engine.halt()) this.protocol.halting.delete(engine);
    this.localRanks.forEach((peer, localRank) => {
      if (
        peer === this.rank ||
        this.wires.get(peer)?.gone ||
        !(localGroup.hasExited(localRank) || directory.hasLeft(localRank))
      )
        return;
      // Reads what the peer wrote before it went, which must be reported first.
      this.poll();
      const why = 'ended without closing its communicator';
      this.wire(peer).lose(directory.hasLeft(localRank) ? { how: 'left', why: 'left' } : { how: 'exited', why });
    });
  }

  asleepAt(rank: number): number {
    return this.directory.asleepAt(this.localRankOf[rank]);
  }

  wake(rank: number): void {
    const localRank = this.localRankOf[rank];
    if (this.directory.claimSleeper(localRank)) this.localGroup.wake(localRank);
  }

  hasExited(rank: number): boolean {
    this.localGroup.refresh?.();
    return this.localGroup.hasExited(this.localRankOf[rank]);
  }

  isPaused(rank: number, inBackground: boolean): boolean {
    return this.localGroup.fencing?.isPaused(...this.threadOf(rank, inBackground)) ?? false;
  }

  fence(rank: number, inBackground: boolean): boolean {
    return this.localGroup.fencing?.fence(...this.threadOf(rank, inBackground)) ?? false;
  }

  private threadOf(rank: number, inBackground: boolean): [localRank: number, progressThread?: ThreadIds] {
    const localRank = this.localRankOf[rank];
    return [localRank, inBackground ? this.directory.progressThreadOf(localRank) : undefined];
  }

  unfence(fence: number): void {
    this.localGroup.fencing?.unfence(fence);
  }

  arm(): void {
    this.directory.arm(this.localRank);
  }

  block(ms: number, descriptor?: number): void {
    this.localGroup.block(ms, descriptor);
  }

  wait(wake: () => void): void {
    if (!this.closed) this.localGroup.wait(wake);
  }

  reserve(): number {
    return this.protocol.reserve(this.rank);
  }

  release(seat: number): void {
    this.protocol.release(seat);
  }

  open(route: Route, seats: readonly number[]): HeapEngine {
    return new HeapEngine(this.protocol, route, seats, this.memory !== this.heap, this.localGroup.progressThread);
  }

  async close(drainMs: number): Promise<void> {
    this.localGroup.progressThread?.dismiss();
    const said = this.sendBye(drainMs, () => this.check());
    if (drainMs > 0) await said;
    this.directory.markLeft(this.localRank);
    this.closed = true;
    this.localGroup.close();
  }
}
