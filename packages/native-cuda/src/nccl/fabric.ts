/** One rank's use of NCCL. */
import type { DType } from '@tutti/core';
import type { Channel, CollectiveName, Extent, Fabric, KernelOp, Link, Pending, Route } from '@tutti/core/backend';
import { addressOf } from '../gpu/device.js';
import type { Gpu } from '../gpu/gpu.js';
import { BYTES_OF } from '../gpu/kernels.js';
import type { Libraries } from '../libraries.js';
import { ncclHas, type Common } from './calls.js';
import { NcclChannel, type Home } from './channel.js';
import { Clique } from './clique.js';

/** By unique id, the cliques whose ranks all share this thread. */
const shared = new Map<string, Clique>();

export class NcclFabric implements Fabric, Home {
  readonly library = 'nccl';
  private readonly cliques = new Set<Clique>();

  constructor(
    readonly libraries: Libraries,
    readonly gpu: Gpu,
    readonly host: Link,
    private readonly common: Common,
    private readonly oneThread: boolean,
  ) {}

  has(collective: CollectiveName, dtype: DType, op: KernelOp | undefined): boolean {
    return ncclHas(this.common, collective, dtype, op);
  }

  open(route: Route): Channel {
    return new NcclChannel(this, route);
  }

  copy(pairs: readonly (readonly [Extent, Extent])[]): Pending {
    const { cuda, lane } = this.gpu;
    return lane.run(() => {
      for (const [from, to] of pairs) {
        const bytes = from.length * BYTES_OF[from.dtype];
        if (bytes > 0) cuda.cuMemcpyDtoDAsync(addressOf(to), addressOf(from), bytes, lane.stream.handle);
      }
    });
  }

  cliqueFor(id: Uint8Array, size: number): Clique {
    const key = Buffer.from(id).toString('hex');
    const clique = shared.get(key) ?? new Clique(this.libraries, this.oneThread ? size : 1);
    if (this.oneThread) shared.set(key, clique);
    this.cliques.add(clique);
    clique.ended.finally(() => (shared.delete(key), this.cliques.delete(clique)));
    return clique;
  }

  /** NCCL may finish finalizing only once the peers have closed too. They get `lingerMs`, and then it is aborted. */
  async close(lingerMs: number): Promise<void> {
    const ending = [...this.cliques].filter((clique) => clique.isEnding);
    const limit = setTimeout(() => ending.forEach((clique) => clique.abort()), lingerMs);
    await Promise.all(ending.map(({ ended }) => new Promise((resolve) => ended.finally(resolve))));
    clearTimeout(limit);
  }
}
