/** Puts a device beside a link for host memory. */
import type { Link, Progress } from '../backend/link.js';
import type { CarryingMemory, OpenDevice } from '../backend/parts.js';
import type { HostLink } from './host-link.js';
import type { Internals } from './internals.js';

/** Lets `waitSync` see the device's work end. */
function pollingDevice(progress: Progress, device: OpenDevice): Progress {
  return {
    spinMs: progress.spinMs,
    giveWay: progress.giveWay,
    poll(): boolean {
      const moved = device.poll();
      return progress.poll() || moved;
    },
    arm: () => progress.arm(),
    block: (ms) => progress.block(Math.min(ms, device.longestSleepMs())),
    wait: (wake) => progress.wait(wake),
  };
}

export function withDevice(host: HostLink, device: OpenDevice): Link {
  const memory: CarryingMemory = {
    heap: host.memory.heap,
    alloc: (bytes) => device.alloc(bytes),
    free: (block) => device.free(block),
    borrow: (bytes) => host.memory.borrow(bytes),
    giveBack: (block) => host.memory.giveBack(block),
    fold: host.memory.fold.bind(host.memory),
    carry: host.memory.carry.bind(host.memory),
  };
  const link = {
    // A collective on a device needs this thread for its agreement and its launch.
    capabilities: { ...host.capabilities, backgroundProgress: false },
    details: { ...host.details, hostTransport: host.details.transport, ...device.details },
    deviceLink: device.deviceLink,
    progress: host.progress && pollingDevice(host.progress, device),
    memory,
    post: host.post.bind(host),
    send: host.send.bind(host),
    recv: host.recv.bind(host),
    cancel: host.cancel.bind(host),
    check: host.check.bind(host),
    async close(drainMs: number): Promise<void> {
      await Promise.all([host.close(drainMs), device.close(drainMs)]);
    },
  };
  return Object.assign(link, { internals: { ...host.internals, link, memory } satisfies Internals });
}
