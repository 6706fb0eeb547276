/** A heap and a transport as one link. Each peer is reached by one of them, so its notes keep their order. */
import { platform } from '#platform';
import type { Engine } from '../backend/engine.js';
import type { Group } from '../backend/group.js';
import type { Capabilities, Done, EngineMaker, Link, Progress, Route } from '../backend/link.js';
import type { AssembledLink, CarryingMemory, SharedHeap, Streams, Topology, Transport } from '../backend/parts.js';
import type { WindowMaker } from '../backend/windows.js';
import { TransportThread } from './thread/transport-thread.js';

/**
 * How long to poll before sleeping. It is longer than a sleeping rank takes to wake, or two ranks could take turns
 * sleeping for good.
 */
export const SPIN_MS = 0.2;

function progressOf(
  group: Group,
  { isCrowded }: Topology,
  heap?: SharedHeap,
  transport?: Transport,
): Progress | undefined {
  const near = heap?.progress;
  const far = transport?.progress?.block === undefined ? undefined : transport.progress;
  if (transport === undefined || (near === undefined && far === undefined)) return near;
  const hasOwnThread = group.placement !== 'thread';
  const sleep = near?.block.bind(near);
  return {
    // Spinning would keep the event loop from a transport that needs it. Only a heap spins without yielding the core, so
    // without one even crowded ranks poll for long.
    spinMs: hasOwnThread && far !== undefined && !(isCrowded && near !== undefined) ? SPIN_MS : 0,
    giveWay: far?.giveWay ?? (hasOwnThread ? platform.machine.findGiveWay() : undefined),
    poll(): boolean {
      const moved = near?.poll() ?? false;
      return (far?.poll() ?? false) || moved;
    },
    arm: () => near?.arm(),
    block: (ms) => (far === undefined ? near!.block(ms) : far.block!(ms, sleep)),
    wait(wake): void {
      near?.wait(wake);
      far?.wait(wake);
    },
  };
}

/** The backend may have assembled its link with another copy of core than the program's, so all copies share this. */
const THREADS = Symbol.for('tutti.link-threads.1');
const slots = globalThis as { [THREADS]?: WeakMap<Link, TransportThread> };
/** A user's wrapper is not among these, so all of its communicators' traffic passes through the members that it has replaced. */
const threads = (slots[THREADS] ??= new WeakMap());

/** The progress thread that runs a link's transport. */
export const threadOf = (link: Link): TransportThread | undefined => threads.get(link);

/** `outer` passes its traffic on to `inner` unchanged. */
export function shareThread(outer: Link, inner: Link): void {
  if (threads.has(inner)) threads.set(outer, threads.get(inner)!);
}

export class HostLink implements AssembledLink {
  readonly capabilities: Capabilities;
  readonly hosts: Topology['hosts'];
  readonly progress: Progress | undefined;
  readonly engines: EngineMaker | undefined;
  readonly windows: WindowMaker;

  /** With a `heap`, all the ranks of this host share it. Without a `transport`, they are the whole world. */
  constructor(
    private readonly group: Group,
    topology: Topology,
    readonly memory: CarryingMemory,
    private readonly heap: SharedHeap | undefined,
    private readonly transport: Transport | undefined,
    readonly details: Readonly<Record<string, string>>,
  ) {
    const isPolled = transport === undefined || transport.progress?.block !== undefined;
    if (transport instanceof TransportThread) threads.set(this, transport);
    this.capabilities = {
      blocking: isPolled && (heap?.canBlock ?? true) && (group.placement !== 'thread' || group.size === 1),
      backgroundProgress: transport === undefined && heap!.hasProgressThread,
      passiveTarget: transport === undefined,
    };
    this.hosts = topology.hosts;
    this.progress = progressOf(group, topology, heap, transport);
    this.engines = heap && {
      reserve: () => heap.engines.reserve(),
      open: (route, seats): Engine | undefined =>
        this.isWithinHeap(route) ? heap.engines.open(route, seats) : void heap.engines.release(seats[route.rank]),
    };
    this.windows = {
      expose: (route, bytes) => (this.isWithinHeap(route) ? heap!.windows.expose(route, bytes) : undefined),
    };
  }

  private sharesHeap(worldRank: number): boolean {
    return this.heap !== undefined && this.hosts[worldRank] === this.hosts[this.group.rank];
  }

  private isWithinHeap({ members }: Route): boolean {
    return members.every((member) => this.sharesHeap(member));
  }

  private wayTo(worldRank: number): Streams {
    return this.sharesHeap(worldRank) ? this.heap! : this.transport!;
  }

  post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void {
    this.wayTo(to).post(to, context, head, body, done);
  }

  send(route: Route, to: number, key: number, eager: boolean, bytes: Uint8Array, done: Done): void {
    this.wayTo(route.members[to]).send(route, to, key, eager, bytes, done);
  }

  recv(route: Route, from: number, key: number, eager: boolean, into: Uint8Array, done: Done): void {
    this.wayTo(route.members[from]).recv(route, from, key, eager, into, done);
  }

  cancel(route: Route): void {
    this.heap?.cancel(route);
    this.transport?.cancel(route);
  }

  check(): void {
    this.heap?.check?.();
    this.transport?.check?.();
  }

  async close(lingerMs: number): Promise<void> {
    await Promise.all([this.heap?.close(lingerMs), this.transport?.close(lingerMs)]);
  }
}

/** What a link can do, with the help of its progress thread. A collective on a device still needs its rank. */
export function capabilitiesOf(link: Link): Capabilities {
  const gained = threads.has(link) && { backgroundProgress: link.deviceLink === undefined, passiveTarget: true };
  return { ...link.capabilities, ...gained };
}
