/** A heap and a transport as one link. Each peer is reached by one of them, so its notes keep their order. */
import { platform } from '#platform';
import type { Group } from '../backend/group.js';
import type { Capabilities, Done, Link, Progress, Route } from '../backend/link.js';
import type { CarryingMemory, SharedHeap, Streams, Topology, Transport } from '../backend/parts.js';
import type { Internals } from './internals.js';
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

export class HostLink implements Link {
  readonly capabilities: Capabilities;
  readonly progress: Progress | undefined;
  readonly internals: Internals;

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
    this.capabilities = {
      blocking: isPolled && (heap?.canBlock ?? true) && (group.placement !== 'thread' || group.size === 1),
      backgroundProgress: transport === undefined && heap!.hasProgressThread,
      passiveTarget: transport === undefined,
    };
    this.progress = progressOf(group, topology, heap, transport);
    const thread = transport instanceof TransportThread ? transport : undefined;
    this.internals = { link: this, memory, hosts: topology.hosts, engines: heap?.engines, thread };
  }

  private sharesHeap(worldRank: number): boolean {
    const { hosts } = this.internals;
    return this.heap !== undefined && hosts[worldRank] === hosts[this.group.rank];
  }

  private streamsTo(worldRank: number): Streams {
    return this.sharesHeap(worldRank) ? this.heap! : this.transport!;
  }

  post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void {
    this.streamsTo(to).post(to, context, head, body, done);
  }

  send(route: Route, to: number, key: number, eager: boolean, bytes: Uint8Array, done: Done): void {
    this.streamsTo(route.members[to]).send(route, to, key, eager, bytes, done);
  }

  recv(route: Route, from: number, key: number, eager: boolean, into: Uint8Array, done: Done): void {
    this.streamsTo(route.members[from]).recv(route, from, key, eager, into, done);
  }

  cancel(route: Route): void {
    this.heap?.cancel(route);
    this.transport?.cancel(route);
  }

  check(): void {
    this.heap?.check?.();
    this.transport?.check?.();
  }

  async close(drainMs: number): Promise<void> {
    await Promise.all([this.heap?.close(drainMs), this.transport?.close(drainMs)]);
  }
}
