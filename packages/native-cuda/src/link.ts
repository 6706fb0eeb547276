/** A rank's GPU, as the device of a link that core assembles. */
import { TuttiError } from '@tutti/core';
import type { Group, Link, LinkEvents, Member } from '@tutti/core/backend';
import { assemble, type OpenDevice } from '@tutti/core/internal';
import { GpuLink } from './device-link.js';
import { GpuDevice } from './gpu/device.js';
import { Gpu } from './gpu/gpu.js';
import { PinnedArrays } from './gpu/pinned-arrays.js';
import { poller } from './gpu/poller.js';
import { cudaVersionText, ncclVersionText, openLibraries, textOf } from './libraries.js';
import { chooseGpu } from './setup/choose-gpu.js';
import { Topology } from './setup/topology.js';

/** While the GPU works, a blocked thread polls it this often. */
const NAP_MS = 0.05;

export function probe(self: Member): { refused?: string } {
  try {
    chooseGpu(openLibraries(), self);
  } catch (thrown) {
    return { refused: textOf(thrown) };
  }
  return {};
}

async function openGpu(group: Group, host: Link): Promise<OpenDevice> {
  const libraries = openLibraries();
  const { cuda, cudaVersion, ncclVersion } = libraries;
  const facts = chooseGpu(libraries, group);
  const topology = await Topology.survey(libraries, facts, group);
  let device: GpuDevice;
  const gpu = new Gpu(cuda, facts);
  const pinned = new PinnedArrays(gpu, host.memory);
  try {
    device = new GpuDevice(gpu, pinned);
  } catch (cause) {
    gpu.release();
    const message = `rank ${group.rank} cannot use GPU ${facts.ordinal}, ${facts.name}: ${textOf(cause)}.`;
    throw new TuttiError('ERR_NO_BACKEND', message, { ranks: [group.rank], cause });
  }

  const deviceLink = new GpuLink(libraries, gpu, device, topology, group.placement);

  return {
    deviceLink,
    unused: topology.transport === 'encrypted' ? 'NCCL' : undefined,
    alloc: (bytes) => pinned.alloc(bytes),
    free: (block) => pinned.free(block),
    poll: () => poller.poll(),
    longestSleepMs: () => (poller.isUrgent ? NAP_MS : Infinity),
    details: {
      gpu: `${facts.ordinal}: ${facts.name}`,
      cuda: cudaVersionText(cudaVersion),
      nccl: ncclVersionText(ncclVersion),
      transport: deviceLink.transport,
    },
    close: (drainMs) => deviceLink.close(drainMs),
  };
}

export const open = (group: Group, events: LinkEvents): Promise<Link> =>
  assemble(group, events, { device: openGpu, beside: import.meta.url });
