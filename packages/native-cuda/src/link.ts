/** The host's link, with a GPU beside it. */
import { TuttiError } from '@tutti/core';
import type { DeviceLink, Group, Link, LinkEvents, Member, Progress } from '@tutti/core/backend';
import { wasmCpu } from '@tutti/wasm-cpu';
import { GpuDevice } from './gpu/device.js';
import { Gpu } from './gpu/gpu.js';
import { PinnedArrays } from './gpu/pinned-arrays.js';
import { poller } from './gpu/poller.js';
import { cudaVersionText, ncclVersionText, openLibraries, textOf } from './libraries.js';
import { NcclFabric } from './nccl/fabric.js';
import { chooseGpu } from './setup/choose-gpu.js';
import { decideInterface } from './setup/nccl-interface.js';
import { Topology } from './setup/topology.js';

/** While the GPU works, a blocked thread looks at it this often. */
const NAP_MS = 0.05;

export async function probe(self: Member): Promise<{ refused?: string }> {
  try {
    chooseGpu(openLibraries(), self);
  } catch (thrown) {
    return { refused: textOf(thrown) };
  }
  return wasmCpu.probe(self);
}

/** `base` with some members replaced. The others are read from it, and its methods keep it as their receiver. */
function overlay<T extends object>(base: T, replaced: Partial<T>): T {
  const all: Record<string, unknown> = { ...replaced };
  for (let level: object = base; level !== Object.prototype; level = Object.getPrototypeOf(level) as object) {
    for (const name of Object.getOwnPropertyNames(level)) {
      if (name in all) continue;
      const value: unknown = Reflect.get(base, name);
      if (typeof value === 'function') all[name] = value.bind(base);
      else Object.defineProperty(all, name, { get: () => Reflect.get(base, name) as unknown });
    }
  }
  return all as T;
}

/** Lets `waitSync` see the GPU's work end, which wakes nobody. */
function withGpu(progress: Progress): Progress {
  return overlay(progress, {
    poll: () => (poller.poll() ? (progress.poll(), true) : progress.poll()),
    block: (ms) => progress.block(poller.isUrgent ? Math.min(ms, NAP_MS) : ms),
  });
}

function refuses(own: GpuDevice, other: unknown): string | undefined {
  if (!(other instanceof GpuDevice) || other.ordinal === own.ordinal) return undefined;
  return `is on GPU ${other.ordinal}, but this rank has GPU ${own.ordinal}. Allocate it with this communicator's device.`;
}

export async function open(group: Group, events: LinkEvents): Promise<Link> {
  const libraries = openLibraries();
  const { cuda, cudaVersion, ncclVersion } = libraries;
  const facts = chooseGpu(libraries, group);
  const topology = await Topology.survey(libraries, facts, group);
  const host = await wasmCpu.open(group, events);
  let device: GpuDevice;
  const gpu = new Gpu(cuda, facts);
  const pinned = new PinnedArrays(gpu, host.memory);
  try {
    device = new GpuDevice(gpu, pinned);
  } catch (cause) {
    gpu.release();
    await host.close(0);
    const message = `rank ${group.rank} cannot use GPU ${facts.ordinal}, ${facts.name}: ${textOf(cause)}.`;
    throw new TuttiError('ERR_NO_BACKEND', message, { ranks: [group.rank], cause });
  }

  const shared = topology.transport !== 'nccl' && group.size > 1;
  if (!shared) decideInterface(topology.oneHost);
  const common = { version: ncclVersion, capability: 0 };
  const fabric = shared ? undefined : new NcclFabric(libraries, gpu, host, common, group.placement === 'thread');
  const deviceLink: DeviceLink = { device, fabric, refuses: (other) => refuses(device, other) };

  return overlay(host, {
    deviceLink,
    // A collective on the GPU needs this thread for its agreement and its launch.
    capabilities: { ...host.capabilities, backgroundProgress: false },
    memory: overlay(host.memory, { alloc: (bytes) => pinned.alloc(bytes), free: (block) => pinned.free(block) }),
    progress: host.progress && withGpu(host.progress),
    details: {
      ...host.details,
      gpu: `${facts.ordinal}: ${facts.name}`,
      cuda: cudaVersionText(cudaVersion),
      nccl: ncclVersionText(ncclVersion),
      transport: shared ? 'staged through the host, as ranks share a GPU' : 'NCCL',
    },
    async close(lingerMs) {
      await Promise.all([host.close(lingerMs), fabric?.close(lingerMs), GpuDevice.close(device)]);
      gpu.release();
    },
  });
}
