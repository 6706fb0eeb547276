/** Moves data among ranks that share one GPU, without copying it to the host. A lone rank uses it too, and so needs no NCCL. */
import type { Channel, Extent, Fabric, Pending, Route } from '@tutti/core/backend';
import { inBackground, inContext } from '../gpu/background.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { cudaPath } from '../libraries.js';
import { keyOf, type Messenger } from '../messenger.js';
import type { ChannelOwner, Message, SameGpuChannel } from './channel.js';
import { Follower } from './follower.js';
import { Ipc } from './ipc.js';
import { Leader } from './leader.js';

const TOPIC = 'same-gpu';
const PROCESS_END_MS = 2000;

/** A dying process closes its sockets before the driver has stopped its kernels. This settles once it is gone, or after a timeout. */
function endOfProcess(pid: number): Completion {
  const ended = new Completion();
  const check = (until: number): void => {
    try {
      process.kill(pid, 0);
    } catch {
      return ended.settle();
    }
    if (performance.now() > until) ended.settle();
    else setTimeout(check, 5, until).unref();
  };
  check(performance.now() + PROCESS_END_MS);
  return ended;
}

export class SameGpuFabric implements Fabric {
  readonly library = 'same-gpu';
  readonly isComplete = true;
  readonly packs = true;
  readonly carriesMessages = true;
  private readonly ipc: Ipc | undefined;
  private readonly channels = new Map<string, SameGpuChannel>();
  /** Followers' messages to leaders that have not opened their channel yet, or never will. */
  private readonly early = new Map<string, [number, Message][]>();
  /** For each rank that has gone, a completion that settles once none of its kernels is on the GPU. */
  private readonly departed = new Map<number, Completion>();
  private onEnded: (() => void) | undefined;

  /** `pids` are those of all world ranks, where they are processes that share memory by IPC. */
  constructor(
    private readonly gpu: Gpu,
    private readonly messenger: Messenger,
    private readonly pids: readonly number[] | undefined,
  ) {
    this.ipc = pids && new Ipc(gpu, messenger);
    messenger.listen<[string, Message]>(TOPIC, (from, [key, message]) => {
      const channel = this.channels.get(key);
      if (channel !== undefined) return channel.receive(from, message);
      if (message.type === 'stop') messenger.post(from, TOPIC, [key, { type: 'stopped' }]);
      this.early.set(key, [...(this.early.get(key) ?? []), [from, message]]);
    });
  }

  has(): boolean {
    return true;
  }

  open(route: Route, pair?: string): Channel {
    const key = keyOf(route, pair);
    const owner: ChannelOwner = {
      gpu: this.gpu,
      ipc: this.ipc,
      post: (to, message) => this.messenger.post(to, TOPIC, [key, message]),
      ended: () => {
        this.channels.delete(key);
        this.onEnded?.();
      },
    };
    const channel = new (route.rank === 0 ? Leader : Follower)(owner, route);
    this.channels.set(key, channel);
    for (const [from, message] of this.early.get(key) ?? []) channel.receive(from, message);
    this.early.delete(key);
    for (const [rank, drained] of this.departed) if (drained.settled) channel.gone(rank);
    return channel;
  }

  copy(pairs: readonly (readonly [Extent, Extent])[]): Pending {
    return this.gpu.queue.copy(pairs);
  }

  /** A world rank has closed or ended. The kernels that it launched may still be running. */
  gone(rank: number): void {
    if (this.departed.has(rank)) return;
    const { gpu } = this;
    const drained = new Completion();
    this.departed.set(rank, drained);
    this.ipc?.gone(rank);
    drained.finally(() => this.channels.forEach((channel) => channel.gone(rank)));
    if (![...this.channels.values()].some((channel) => channel.hasLentTo(rank))) return drained.settle();
    if (this.pids !== undefined) return endOfProcess(this.pids[rank]).finally(drained.settle);
    gpu.retain();
    const synchronize = inContext(gpu, [cudaPath(), 'cuCtxSynchronize', 0n]);
    inBackground(synchronize).finally(() => {
      drained.settle();
      gpu.release();
    });
  }

  /** Waits for peers to let go of this rank's memory. If they do not, it is never freed. */
  async close(drainMs: number): Promise<void> {
    let limit: NodeJS.Timeout | undefined;
    const isFree = await new Promise<boolean>((resolve) => {
      limit = setTimeout(() => resolve(false), drainMs);
      this.onEnded = (): void => {
        if (this.channels.size > 0) return;
        if (this.ipc === undefined) resolve(true);
        else this.ipc.close().finally(() => resolve(true));
      };
      this.onEnded();
    });
    clearTimeout(limit);
    if (!isFree) this.gpu.retain();
  }
}
