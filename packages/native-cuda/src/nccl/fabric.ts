/** One rank's use of NCCL. */
import type { DType } from '@tutti/core';
import type { Channel, CollectiveName, Extent, Fabric, KernelOp, Pending, Route } from '@tutti/core/backend';
import type { Gpu } from '../gpu/gpu.js';
import type { Libraries } from '../libraries.js';
import { keyOf, type Messenger } from '../messenger.js';
import { decideInterface } from '../setup/nccl-interface.js';
import { ncclHas } from './calls.js';
import { NcclChannel, type Home } from './channel.js';
import { CONCURRENT_GROUPS_SINCE, LocalGroup } from './local-group.js';

/** By unique id, the communicators whose ranks all share this thread. */
const shared = new Map<string, LocalGroup>();

export class NcclFabric implements Fabric, Home {
  readonly library = 'nccl';
  readonly packs = true;
  /** Each pair has its own communicator, and ranks in a ring would deadlock if they could start only one at a time. */
  readonly carriesMessages: boolean;
  private readonly groups = new Set<LocalGroup>();

  constructor(
    readonly libraries: Libraries,
    readonly gpu: Gpu,
    readonly messenger: Messenger,
    private readonly oneHost: boolean,
    private readonly oneThread: boolean,
  ) {
    this.carriesMessages = libraries.ncclVersion >= CONCURRENT_GROUPS_SINCE;
  }

  has(collective: CollectiveName, dtype: DType, op: KernelOp | undefined): boolean {
    return ncclHas(this.libraries.ncclVersion, collective, dtype, op);
  }

  open(route: Route, pair?: string): Channel {
    decideInterface(this.oneHost);
    return new NcclChannel(this, route, `nccl ${keyOf(route, pair)}`);
  }

  copy(pairs: readonly (readonly [Extent, Extent])[]): Pending {
    return this.gpu.queue.copy(pairs);
  }

  groupFor(id: string, size: number): LocalGroup {
    const group = shared.get(id) ?? new LocalGroup(this.libraries, this.oneThread ? size : 1);
    if (this.oneThread) shared.set(id, group);
    this.groups.add(group);
    group.ended.finally(() => (shared.delete(id), this.groups.delete(group)));
    return group;
  }

  /** NCCL may finish finalizing only once the peers have closed too. They get `lingerMs`, and then it is aborted. */
  async close(lingerMs: number): Promise<void> {
    const ending = [...this.groups].filter((group) => group.isEnding);
    const limit = setTimeout(() => ending.forEach((group) => group.abort()), lingerMs);
    await Promise.all(ending.map(({ ended }) => new Promise((resolve) => ended.finally(resolve))));
    clearTimeout(limit);
  }
}
