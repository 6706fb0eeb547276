/** Any rank but the first of a channel among ranks that have one GPU. `channel.ts` has the protocol. */
import type { DeviceCall } from '@tutti/core/backend';
import { CallMemory, type Location } from '../gpu/call-memory.js';
import { Completion } from '../gpu/completion.js';
import { SameGpuChannel, type Message, type Run } from './channel.js';
import type { SharedLocation } from './ipc.js';

export class Follower extends SameGpuChannel {
  private readonly leader = this.route.members[0];
  /** The calls whose buffers are not lent yet, each with whether its buffers are ready. They are lent in order. */
  private readonly unlent = new Map<Run, boolean>();
  private readonly lent: Run[] = [];
  private readonly leaderStopped = new Completion();

  receive(_: number, { type }: Message): void {
    if (type === 'stopped') return this.leaderStopped.settle();
    if (this.error !== undefined) return;
    const run = this.lent.shift()!;
    if (run.memory.copyOut.length === 0) return this.finish(run);
    this.attempt(() => this.owner.gpu.copier.copy(this.stream, run.memory.copyOut));
    this.after(this.stream.mark(), () => this.finish(run));
  }

  hasLentTo(rank: number): boolean {
    return rank === this.leader && this.lent.length > 0 && !this.leaderStopped.settled;
  }

  gone(rank: number): void {
    if (rank === this.leader) this.leaderStopped.settle();
  }

  protected memoryOf(call: DeviceCall): CallMemory {
    // CUDA cannot export every kind of allocation, and another library could free its own while it is mapped.
    return new CallMemory(this.owner.gpu, call, 0, this.owner.ipc !== undefined);
  }

  protected start(run: Run): void {
    const { stream } = this;
    const { after, copyIn } = run.memory;
    const lend = (): void => {
      this.unlent.set(run, true);
      this.attempt(() => this.lendInOrder());
    };
    this.unlent.set(run, false);
    this.after(after.recorded, () => {
      if (copyIn.length === 0) return this.after(after.reached!, lend);
      this.attempt(() => {
        stream.waitFor(after.reached!);
        this.owner.gpu.copier.copy(stream, copyIn);
      });
      this.after(stream.mark(), lend);
    });
  }

  protected halt(): Completion {
    if (this.lent.length === 0) return this.stream.mark();
    const halted = new Completion();
    this.leaderStopped.finally(() => this.stream.mark().finally(halted.settle));
    if (!this.leaderStopped.settled) this.owner.post(this.leader, { type: 'stop' });
    return halted;
  }

  private lendInOrder(): void {
    const { owner, leader } = this;
    const share = (location: Location | undefined): SharedLocation =>
      location === undefined ? 0 : (owner.ipc?.share(location, leader) ?? location.address);
    for (const [run, isReady] of this.unlent) {
      if (!isReady) return;
      const [input, output] = [share(run.memory.input), share(run.memory.output)];
      this.unlent.delete(run);
      this.lent.push(run);
      owner.post(leader, { type: 'ready', input, output, counts: run.call.counts });
    }
  }
}
