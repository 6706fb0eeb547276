/** One rank's hold on a GPU: its primary context, which NCCL and other libraries use too, and all that is made in it. */
import {
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
  CU_EVENT_DISABLE_TIMING,
  type CUcontext,
  type Cuda,
  type CUevent,
} from '../generated/cuda/index.js';
import { Copier } from './copier.js';
import { Kernels } from './kernels.js';
import { DeviceQueue } from './queue.js';
import { whenNcclIdle } from './idle.js';
import { Pool } from './pool.js';

export interface GpuFacts {
  readonly ordinal: number;
  readonly name: string;
  readonly uuid: string;
  readonly busId: string;
  /** The compute capability times ten. */
  readonly capability: number;
  readonly multiprocessors: number;
}

export function describeGpu(cuda: Cuda, ordinal: number): GpuFacts {
  const device = cuda.cuDeviceGet(ordinal);
  const major = cuda.cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  return {
    ordinal,
    name: cuda.cuDeviceGetName(device),
    uuid: Buffer.from(cuda.cuDeviceGetUuid(device).bytes).toString('hex'),
    busId: cuda.cuDeviceGetPCIBusId(device),
    capability: 10 * major + cuda.cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
    multiprocessors: cuda.cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
  };
}

/** The context of the innermost `within`. */
let current: CUcontext | undefined;

export class Gpu {
  readonly copier = new Copier(this);
  pool!: Pool;
  kernels!: Kernels;
  queue!: DeviceQueue;
  private context: CUcontext | undefined;
  private holders = 1;
  /** The clean-up function of each resource that still exists, oldest first. */
  private readonly owned = new Set<() => void>();
  private readonly spareEvents: CUevent[] = [];

  constructor(
    readonly cuda: Cuda,
    readonly facts: GpuFacts,
  ) {}

  /** `release` undoes this, even if it throws. */
  start(): void {
    this.context = this.cuda.cuDevicePrimaryCtxRetain(this.cuda.cuDeviceGet(this.facts.ordinal));
    this.within(() => {
      this.kernels = new Kernels(this);
      this.pool = new Pool(this);
      this.queue = new DeviceQueue(this);
    });
  }

  get contextAddress(): bigint {
    return this.context!.address;
  }

  /** Makes the context current during `run`. The thread may have other GPUs, and other libraries their own contexts. */
  within<T>(run: () => T): T {
    if (current === this.context) return run();
    this.cuda.cuCtxPushCurrent(this.context!);
    const outer = current;
    current = this.context;
    try {
      return run();
    } finally {
      current = outer;
      this.cuda.cuCtxPopCurrent();
    }
  }

  /**
   * Registers a resource's clean-up, and returns a function that runs it early. It runs once, and does not throw even
   * if the GPU has failed.
   */
  own(end: () => void): () => void {
    const once = (): void => {
      if (!this.owned.delete(once)) return;
      try {
        this.within(end);
      } catch {
        // The failure has reached the work that met it, and the context's end frees what is left.
      }
    };
    this.owned.add(once);
    return once;
  }

  takeEvent(): CUevent {
    const spare = this.spareEvents.pop();
    if (spare !== undefined) return spare;
    const event = this.cuda.cuEventCreate(CU_EVENT_DISABLE_TIMING);
    this.own(() => this.cuda.cuEventDestroy(event));
    return event;
  }

  giveEvent(event: CUevent): void {
    this.spareEvents.push(event);
  }

  retain(): void {
    this.holders++;
  }

  /** The last holder's release frees everything, so a holder must have nothing left on any stream. */
  release(): void {
    this.holders--;
    if (this.holders > 0 || this.context === undefined) return;
    whenNcclIdle(() => {
      for (const end of [...this.owned].reverse()) end();
      try {
        this.cuda.cuDevicePrimaryCtxRelease(this.cuda.cuDeviceGet(this.facts.ordinal));
      } catch {
        // A GPU that has failed may refuse this too, and its failure has been reported.
      }
    });
  }
}
