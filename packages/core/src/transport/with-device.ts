/** Puts a device beside a link for host memory. */
import type { Progress } from '../backend/link.js';
import type { AssembledLink, OpenDevice } from '../backend/parts.js';
import { shareThread } from './host-link.js';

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

export function withDevice(host: AssembledLink, device: OpenDevice): AssembledLink {
  const { memory } = host;
  const link: AssembledLink = {
    // A collective on a device needs this thread for its agreement and its launch.
    capabilities: { ...host.capabilities, backgroundProgress: false },
    details: { ...host.details, hostTransport: host.details!.transport, ...device.details },
    deviceLink: device.deviceLink,
    hosts: host.hosts,
    engines: host.engines,
    windows: host.windows,
    progress: host.progress && pollingDevice(host.progress, device),
    memory: {
      heap: memory.heap,
      alloc: (bytes) => device.alloc(bytes),
      free: (block) => device.free(block),
      borrow: (bytes) => memory.borrow(bytes),
      giveBack: (block) => memory.giveBack(block),
      fold: memory.fold.bind(memory),
      carry: memory.carry.bind(memory),
    },
    post: host.post.bind(host),
    send: host.send.bind(host),
    recv: host.recv.bind(host),
    cancel: host.cancel.bind(host),
    check: host.check?.bind(host),
    async close(lingerMs): Promise<void> {
      await Promise.all([host.close(lingerMs), device.close(lingerMs)]);
    },
  };
  shareThread(link, host);
  return link;
}
