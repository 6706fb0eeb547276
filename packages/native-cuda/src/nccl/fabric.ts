/** One rank's use of NCCL. */
import type { DType } from '@tutti/core';
import type { Channel, CollectiveName, Fabric, KernelOp, Route } from '@tutti/core/backend';
import type { Gpu } from '../gpu/gpu.js';
import type { Libraries } from '../libraries.js';
import { keyOf, type Messenger } from '../messenger.js';
import { decideInterface } from '../setup/nccl-interface.js';
import { ncclHas } from './calls.js';
import { NcclChannel, type ChannelOwner } from './channel.js';
import { LaunchOrder } from './launch-order.js';
import { LocalGroup } from './local-group.js';

/** The communicators whose ranks all share this thread, by NCCL's unique id. */
const shared = new Map<string, LocalGroup>();

export class NcclFabric implements Fabric, ChannelOwner {
  readonly library = 'nccl';
  readonly packs = true;
  /**
   * Messages go through the host. Two ranks match a message at a moment that the others cannot know, so every collective
   * would need a vote on its turn to keep one order with them.
   */
  readonly carriesMessages = false;
  readonly order = new LaunchOrder();
  lastLaunch: ChannelOwner['lastLaunch'];
  private readonly groups = new Set<LocalGroup>();

  constructor(
    readonly libraries: Libraries,
    readonly gpu: Gpu,
    readonly messenger: Messenger,
    private readonly oneHost: boolean,
    private readonly oneThread: boolean,
  ) {}

  has(collective: CollectiveName, dtype: DType, op: KernelOp | undefined): boolean {
    return ncclHas(this.libraries.ncclVersion, collective, dtype, op);
  }

  open(route: Route): Channel {
    decideInterface(this.oneHost);
    return new NcclChannel(this, route, `nccl ${keyOf(route)}`);
  }

  groupFor(id: string, size: number): LocalGroup {
    const group = shared.get(id) ?? new LocalGroup(this.libraries, this.oneThread ? size : 1);
    if (this.oneThread) shared.set(id, group);
    this.groups.add(group);
    group.ended.finally(() => {
      shared.delete(id);
      this.groups.delete(group);
    });
    return group;
  }

  /** Resolves once NCCL has ended the communicators that are closed. It may wait for the host's other ranks to close theirs. */
  async ended(): Promise<void> {
    await Promise.all(this.ending().map(({ ended }) => new Promise((resolve) => ended.finally(resolve))));
  }

  /** Nobody waits for `ended` any longer. */
  abandon(): void {
    for (const group of this.ending()) group.abandon();
  }

  private ending(): LocalGroup[] {
    return [...this.groups].filter((group) => group.isEnding);
  }
}
