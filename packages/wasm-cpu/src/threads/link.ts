/** Threads on one heap. Collectives and messages go by its protocol, and notes and schedules by a byte stream for each pair. */
import { platform } from '#platform';
import type { Capabilities } from '@tutti/core';
import type {
  Engine,
  EngineMaker,
  Exposure,
  Group,
  Link,
  LinkEvents,
  Progress,
  Route,
  WindowMaker,
} from '@tutti/core/backend';
import { machine } from '@tutti/core/internal';
import { Heap } from '../heap/heap.js';
import { createMemory } from '../heap/memory.js';
import type { Wire } from '../wire/wire.js';
import { WiredLink } from '../wire/wired-link.js';
import { HeapEngine } from '../protocol/engine.js';
import { Protocol, type Neighbourhood } from '../protocol/protocol.js';
import { Directory, SPIN_MS } from './directory.js';
import { ProgressThread } from './progress-thread.js';
import { RingReader, RingWriter } from './ring.js';
import { exposeInHeap } from './windows.js';

class ThreadLink extends WiredLink implements Link, Progress, EngineMaker, WindowMaker, Neighbourhood {
  readonly capabilities: Capabilities;
  readonly progress = this;
  readonly engines = this;
  readonly windows = this;
  readonly spinMs: number;
  readonly giveWay: Progress['giveWay'];
  private readonly protocol: Protocol;
  private readonly ringBytes: number;
  private readonly writers: RingWriter[] = [];
  private readonly readers: { readonly ring: RingReader; readonly wire: Wire }[] = [];
  private readonly reading = new Set<number>();
  private polling = false;
  private sleeping = false;
  private closed = false;

  constructor(
    private readonly group: Group,
    readonly memory: Heap,
    private readonly directory: Directory,
    private readonly progressThread: ProgressThread | undefined,
    events: LinkEvents,
  ) {
    super(group.rank, events);
    const { size, placement } = group;
    this.capabilities = {
      blocking: platform.canBlock && (placement === 'threads' || size === 1),
      backgroundProgress: progressThread !== undefined,
      passiveTarget: true,
    };
    this.spinMs = platform.canBlock && placement === 'threads' && size <= machine.cores() ? SPIN_MS : 0;
    this.giveWay = placement === 'threads' ? machine.findGiveWay() : undefined;
    this.protocol = new Protocol(memory, size, this);
    // There may be a ring for every pair.
    this.ringBytes = size <= 8 ? 256 * 1024 : size <= 32 ? 32 * 1024 : size <= 128 ? 4096 : 1024;
  }

  protected connect(peer: number, wire: Wire): void {
    const address = this.memory.arena.take(this.ringBytes);
    const ring = new RingWriter(this.memory, address, this.ringBytes, () => this.wake(peer)).format();
    this.directory.addRing(this.rank, peer, address);
    this.writers.push(ring);
    wire.writer.attach(ring);
  }

  private findRings(): void {
    for (let peer = 0; peer < this.group.size; peer++) {
      const address = this.directory.ring(peer, this.rank);
      if (address === 0 || this.reading.has(peer)) continue;
      this.reading.add(peer);
      this.readers.push({
        ring: new RingReader(this.memory, address, this.ringBytes, () => this.wake(peer)),
        wire: this.wire(peer),
      });
    }
  }

  poll(): boolean {
    if (this.polling) return false;
    this.polling = true;
    let moved = false;
    try {
      if (this.directory.ringCount(this.rank) > this.readers.length) this.findRings();
      for (const { ring, wire } of this.readers) if (ring.poll(wire.reader)) moved = true;
      for (const ring of this.writers) if (ring.poll()) moved = true;
    } finally {
      this.polling = false;
    }
    return moved;
  }

  check(): void {
    const { group, directory } = this;
    if (this.polling) return;
    for (let peer = 0; peer < group.size; peer++) {
      if (peer === this.rank || this.wires.get(peer)?.gone || !(group.hasExited(peer) || directory.hasLeft(peer)))
        continue;
      // What it wrote before it went comes first.
      this.poll();
      const why = 'ended without closing its communicator';
      this.wire(peer).lose(directory.hasLeft(peer) ? { how: 'left', why: 'left' } : { how: 'exited', why });
    }
  }

  asleepAt(rank: number): number {
    return this.directory.asleepAt(rank);
  }

  wake(rank: number): void {
    this.directory.wake(rank);
  }

  hasExited(rank: number): boolean {
    return this.group.hasExited(rank);
  }

  arm(): void {
    this.directory.arm(this.rank);
  }

  block(ms: number): void {
    this.directory.block(this.rank, ms);
  }

  wait(wake: () => void): void {
    if (this.sleeping || this.closed) return;
    this.sleeping = true;
    void this.directory.sleep(this.rank).then(() => {
      this.sleeping = false;
      wake();
    });
  }

  reserve(): number {
    return this.protocol.reserve(this.rank);
  }

  open(route: Route, seats: readonly number[]): Engine {
    return new HeapEngine(this.protocol, route, seats, this.progressThread);
  }

  expose(_: Route, bytes: number): Exposure {
    return exposeInHeap(this.memory, bytes);
  }

  async close(lingerMs: number): Promise<void> {
    this.progressThread?.dismiss();
    const said = this.sayBye(lingerMs, () => this.check());
    if (lingerMs > 0) await said;
    this.directory.markLeft(this.rank);
    // A wait that never ended would keep the heap alive.
    this.closed = true;
    this.wake(this.rank);
  }
}

export async function openThreadLink(group: Group, events: LinkEvents): Promise<Link> {
  const module = await platform.kernels(true);
  const own = group.rank === 0 ? createMemory(true, group.heapBytes) : undefined;
  const first = own && new Heap(module, own, group.size);
  // Sharing the module shares its optimised code too.
  const [world] = await group.exchange(
    first && { module, memory: own, directory: Directory.create(first, group.size) },
  );
  const heap = first ?? new Heap(world!.module, world!.memory, group.size);
  const { memory, directory } = world!;
  const startProgressThread = machine.mayStartThreads() ? platform.startProgressThread : undefined;
  const data = { module: world!.module, memory, directory, rank: group.rank, size: group.size };
  const thread = startProgressThread && new ProgressThread(heap, (offers) => startProgressThread({ ...data, offers }));
  return new ThreadLink(group, heap, new Directory(heap, directory, group.size), thread, events);
}
