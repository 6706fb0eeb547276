/** Gives core the GPU as a device, and for any set of ranks the fabric that moves data among them. */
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
    if (transport === undefined) {
      transport = this.topology.among(members);
      this.transports.set(members, transport);
    }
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
      gone(rank, { how }) {
        // A rank that is only silent may still launch kernels.
        if (how !== 'silent') sameGpu.gone(rank);
      },
      async close(drainMs) {
        await sameGpu.close(drainMs);
        messenger.transmit = undefined;
      },
    };
  }

  /**
   * Ends NCCL's communicators and the device, and frees the GPU's memory. It resolves within `drainMs` whatever NCCL does.
   * The memory is then freed when NCCL has finished, if the thread lives that long.
   */
  async close(drainMs: number): Promise<void> {
    const released = Promise.all([this.nccl.ended(), GpuDevice.close(this.device)]).then(() => this.gpu.release());
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise((resolve) => {
      timer = setTimeout(resolve, drainMs);
    });
    await Promise.race([released, timeout]);
    clearTimeout(timer);
    this.nccl.abandon();
  }
}
