/** Rank 0 of a channel among ranks that have one GPU, or a lone rank. `channel.ts` has the protocol. */
import type { DeviceCall } from '@tutti/core/backend';
import { CallMemory } from '../gpu/call-memory.js';
import type { Completion } from '../gpu/completion.js';
import { tableBytes } from '../gpu/kernels.js';
import { poller, type Polled } from '../gpu/poller.js';
import { SameGpuChannel, type Message, type Ready, type Run } from './channel.js';
import { launch, type Buffers } from './collectives.js';
import type { SharedLocation } from './ipc.js';

/** A launch blocks once the driver's queue, of about a thousand, is full. */
const MOST_LAUNCHES = 512;

export class Leader extends SameGpuChannel implements Polled {
  /** For each follower, the buffers that it has lent for calls that are not launched yet. */
  private readonly lent = new Map<number, Ready[]>(this.route.members.slice(1).map((rank) => [rank, []]));
  private readonly unlaunched: Run[] = [];
  private launches = 0;
  private stopped = false;

  receive(from: number, message: Message): void {
    if (message.type !== 'ready') return this.halt().finally(() => this.owner.post(from, { type: 'stopped' }));
    this.lent.get(from)!.push(message);
    this.wake();
  }

  hasLentTo(): boolean {
    return false;
  }

  /**
   * A thread's memory outlives it. CUDA leaves undefined what a kernel finds in the mapped memory of a process that has
   * died, which is why processes share a GPU in this way only when `TUTTI_CUDA_SHARING=direct` asks for it.
   */
  gone(): void {}

  poll(): boolean {
    poller.unwatch(this);
    const lists = [...this.lent.values()];
    const mayLaunch = (run: Run | undefined): boolean =>
      run?.memory.after.recorded.settled === true && lists.every(({ length }) => length > 0);
    let moved = false;
    while (!this.stopped && this.launches < MOST_LAUNCHES && mayLaunch(this.unlaunched[0])) {
      this.attempt(() => this.launch(this.unlaunched.shift()!));
      moved = true;
    }
    return moved;
  }

  protected memoryOf(call: DeviceCall): CallMemory {
    return new CallMemory(this.owner.gpu, call, call.op === undefined ? 0 : tableBytes(this.route.members.length));
  }

  protected start(run: Run): void {
    this.unlaunched.push(run);
    this.after(run.memory.after.recorded, () => (this.lent.size === 0 ? this.poll() : this.wake()));
  }

  protected halt(): Completion {
    this.stopped = true;
    return this.stream.mark();
  }

  /** Launching waits for the next poll, by when a `stop` that came in the same batch as a `ready` has been read too. */
  private wake(): void {
    poller.watch(this);
  }

  private launch(run: Run): void {
    const { stream, owner } = this;
    const { gpu, ipc } = owner;
    const { call, memory } = run;
    const own = { input: memory.input?.address ?? 0, output: memory.output?.address ?? 0, counts: call.counts };
    const followers = [...this.lent].map(([rank, list]): Buffers => {
      const { input, output, counts } = list.shift()!;
      const open = (location: SharedLocation): number => ipc?.open(location, rank) ?? (location as number);
      return { input: open(input), output: open(output), counts };
    });
    stream.waitFor(memory.after.reached!);
    gpu.copier.copy(stream, memory.copyIn);
    const launches = 8 + (call.collective === 'reduceScatter' ? 4 * (followers.length + 1) : 0);
    this.launches += launches;
    let finished: Completion;
    try {
      launch(gpu, stream, memory.scratch, call, [own, ...followers]);
      gpu.copier.copy(stream, memory.copyOut);
    } finally {
      finished = stream.mark();
      ipc?.useUntil(finished);
    }
    this.after(finished, () => {
      this.launches -= launches;
      for (const rank of this.lent.keys()) owner.post(rank, { type: 'done' });
      if (this.unlaunched.length > 0) this.wake();
      this.finish(run);
    });
  }
}
