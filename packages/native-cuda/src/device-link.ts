/** What core gets of the GPU: the device, and for any set of ranks the fabric that moves data among them. */
import type { Device, Extent, Pending } from '@tutti/core';
import type { DeviceLink, DeviceListener, Fabric, Member } from '@tutti/core/backend';
import { GpuDevice } from './gpu/device.js';
import type { Gpu } from './gpu/gpu.js';
import type { Checkpoint } from './gpu/queue.js';
import type { Libraries } from './libraries.js';
import { Messenger } from './messenger.js';
import { NcclFabric } from './nccl/fabric.js';
import { SameGpuFabric } from './same-gpu/fabric.js';
import type { Topology, Transport } from './setup/topology.js';

const DESCRIPTIONS: Record<Transport, string> = {
  nccl: 'NCCL',
  address: 'within one GPU',
  ipc: 'within one GPU, by CUDA IPC',
  staged: 'staged through the host, as ranks share a GPU',
  encrypted: 'staged through the host, as the network is not trusted',
};

export class GpuLink implements DeviceLink {
  /** The world's transport, in words. */
  readonly transport: string;
  private readonly messenger = new Messenger();
  private readonly nccl: NcclFabric;
  private readonly sameGpu: SameGpuFabric;
  private readonly transports = new WeakMap<readonly number[], Transport>();

  constructor(
    libraries: Libraries,
    private readonly gpu: Gpu,
    readonly device: GpuDevice,
    private readonly topology: Topology,
    placement: Member['placement'],
  ) {
    this.transport = DESCRIPTIONS[topology.transport];
    this.nccl = new NcclFabric(libraries, gpu, this.messenger, topology.keepsToLoopback, placement === 'thread');
    this.sameGpu = new SameGpuFabric(gpu, this.messenger, placement === 'processes' ? topology.pids : undefined);
  }

  refuses(other: Device): string | undefined {
    const { ordinal } = this.device;
    if (!(other instanceof GpuDevice) || other.ordinal === ordinal) return undefined;
    return `is on GPU ${other.ordinal}, but this rank has GPU ${ordinal}. Allocate it with this communicator's device.`;
  }

  fabricAmong(members: readonly number[]): Fabric | undefined {
    let transport = this.transports.get(members);
    if (transport === undefined) this.transports.set(members, (transport = this.topology.among(members)));
    if (transport === 'staged' || transport === 'encrypted') return undefined;
    return transport === 'nccl' ? this.nccl : this.sameGpu;
  }

  checkpoint(): Checkpoint {
    return this.gpu.queue.checkpoint();
  }

  copy(pairs: readonly (readonly [Extent, Extent])[]): Pending {
    return this.gpu.queue.copy(pairs);
  }

  connect(post: (to: number, message: unknown) => void): DeviceListener {
    const { messenger, sameGpu } = this;
    messenger.transmit = post;
    return {
      message: (from, message) => messenger.receive(from, message),
      gone: (rank, { how }) => void (how === 'silent' || sameGpu.gone(rank)),
      async close(lingerMs) {
        await sameGpu.close(lingerMs);
        messenger.transmit = undefined;
      },
    };
  }

  /** Ends NCCL's communicators and the device, and frees the GPU's memory. */
  async close(lingerMs: number): Promise<void> {
    await Promise.all([this.nccl.close(lingerMs), GpuDevice.close(this.device)]);
    this.gpu.release();
  }
}
