/** The host's link, with a GPU beside it. */
import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { TuttiError } from '@tutti/core';
import type { DeviceLink, Group, Link, LinkEvents, Member, Progress } from '@tutti/core/backend';
import { wasmCpu } from '@tutti/wasm-cpu';
import { addon } from './generated/runtime/addon.js';
import { GpuDevice } from './gpu/device.js';
import { describeGpu, Gpu, type GpuFacts } from './gpu/gpu.js';
import { PinnedArrays } from './gpu/pinned-arrays.js';
import { poller } from './gpu/poller.js';
import { cudaVersionText, ncclVersionText, openLibraries, textOf, type Libraries } from './libraries.js';
import { NcclFabric } from './nccl/fabric.js';

/** The oldest GPUs that the kernels' PTX is for. */
const OLDEST_CAPABILITY = 70;
/** While the GPU works, a blocked thread looks at it this often. */
const NAP_MS = 0.05;

/** Ranks past the last GPU start again at the first, unless the backend was only a guess or the GPU was chosen. */
function ordinalOf({ gpus }: Libraries, self: Member & { automatic?: boolean }): number {
  if (self.gpu < gpus) return self.gpu;
  const has = `this host has ${gpus} GPU${gpus === 1 ? '' : 's'}`;
  if (self.gpu !== self.localRank) throw new Error(`\`gpu\` is ${self.gpu}, but ${has}`);
  if (self.automatic) throw new Error(`${has}, and so not one for each rank. Name the cuda backend to share them`);
  return self.gpu % gpus;
}

export async function probe(self: Member): Promise<{ refused?: string }> {
  try {
    const libraries = openLibraries();
    const { name, capability } = describeGpu(libraries.cuda, ordinalOf(libraries, self));
    if (capability < OLDEST_CAPABILITY)
      return { refused: `the ${name} has compute capability ${(capability / 10).toFixed(1)}, but 7.0 is needed` };
  } catch (thrown) {
    return { refused: textOf(thrown) };
  }
  return wasmCpu.probe(self);
}

/** Equal for ranks that can reach each other by loopback. */
function networkIdentity(): string {
  try {
    return `${hostname()} ${readlinkSync('/proc/self/ns/net')}`;
  } catch {
    return hostname();
  }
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
  const facts = describeGpu(cuda, ordinalOf(libraries, group));
  const ranks = await group.exchange({ ...facts, ncclVersion, network: networkIdentity() });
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

  const least = (of: (rank: GpuFacts & { ncclVersion: number }) => number): number => Math.min(...ranks.map(of));
  const shared = new Set(ranks.map(({ uuid }) => uuid)).size < ranks.length;
  // NCCL would listen on an outward interface, with no authentication, even for a job on one host.
  if (!shared && ranks.every(({ network }) => network === ranks[0].network))
    (addon() as unknown as Environment).setDefault('NCCL_SOCKET_IFNAME', process.env.NCCL_SOCKET_IFNAME ?? 'lo');
  const common = { version: least((rank) => rank.ncclVersion), capability: least((rank) => rank.capability) };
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

/** What `native/addon.cpp` adds to the generated addon. */
interface Environment {
  setDefault(name: string, value: string): void;
}
