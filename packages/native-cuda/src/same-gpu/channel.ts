/**
 * Calls among ranks that have one GPU. One kernel fills a GPU, so rank 0 leads: each follower lends it its buffers with
 * `ready`, and it launches the whole call and answers `done`. No kernel waits for another, so none can be left stuck.
 *
 * Lent memory is neither reused nor freed until the leader is known to have finished with it. A follower that fails asks with `stop`,
 * and the leader answers `stopped` once its stream is empty, and launches nothing more.
 */
import { TuttiError } from '@tutti/core';
import type { Channel, DeviceCall, Route } from '@tutti/core/backend';
import { MOST_WORKSPACE_BYTES, type CallMemory } from '../gpu/call-memory.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { Stream } from '../gpu/stream.js';
import type { Ipc, SharedLocation } from './ipc.js';

export interface Ready {
  readonly type: 'ready';
  readonly input: SharedLocation;
  readonly output: SharedLocation;
  readonly counts: readonly number[] | undefined;
}

export type Message = Ready | { readonly type: 'done' | 'stop' | 'stopped' };

/** What a channel needs of its fabric. */
export interface ChannelOwner {
  readonly gpu: Gpu;
  /** Absent where the ranks have one address space. */
  readonly ipc: Ipc | undefined;
  post(to: number, message: Message): void;
  /** The channel has closed, and holds no memory. */
  ended(): void;
}

export interface Run {
  readonly call: DeviceCall;
  readonly memory: CallMemory;
  readonly done: Completion;
}

export abstract class SameGpuChannel implements Channel {
  protected readonly stream: Stream;
  /** The calls that have not settled, oldest first. */
  protected readonly runs: Run[] = [];
  protected error: Error | undefined;
  private closed = false;

  constructor(
    protected readonly owner: ChannelOwner,
    protected readonly route: Route,
  ) {
    this.stream = new Stream(owner.gpu);
    owner.gpu.retain();
  }

  /** `from` is a world rank. */
  abstract receive(from: number, message: Message): void;
  /** Whether a world rank's kernels may be using this rank's memory. */
  abstract hasLentTo(rank: number): boolean;
  /** A world rank has ended or closed, and none of its kernels is on the GPU any more. */
  abstract gone(rank: number): void;
  protected abstract memoryOf(call: DeviceCall): CallMemory;
  protected abstract start(run: Run): void;
  /** Settles once no rank's kernel can touch this rank's memory. */
  protected abstract halt(): Completion;

  run(call: DeviceCall): Completion {
    const run = { call, memory: this.memoryOf(call), done: new Completion() };
    this.runs.push(run);
    this.start(run);
    if (this.runs.reduce((sum, { memory }) => sum + memory.workspaceBytes, 0) < MOST_WORKSPACE_BYTES) call.launched?.();
    return run.done;
  }

  abort(): void {
    this.fail(new TuttiError('ERR_ABORTED', 'the call was aborted.'));
  }

  /** After a failure, the memory of a call that a silent leader may yet run stays held, and the GPU with it. */
  close(): Promise<void> {
    this.closed = true;
    if (this.runs.length === 0) this.end();
    return Promise.resolve();
  }

  protected fail(error: unknown): void {
    if (this.error !== undefined) return;
    this.error = error as Error;
    this.halt().finally(() => [...this.runs].forEach((run) => this.finish(run, this.error)));
  }

  /** Runs launches with the context current. What they throw fails the channel. */
  protected attempt(launches: () => void): void {
    try {
      this.owner.gpu.within(launches);
    } catch (thrown) {
      this.fail(thrown);
    }
  }

  /** Calls `then` once `step` has succeeded, unless the channel has failed by then. */
  protected after(step: Completion, then: () => void): void {
    step.finally((error) => (error !== undefined ? this.fail(error) : this.error === undefined && then()));
  }

  protected finish(run: Run, error?: Error): void {
    this.runs.splice(this.runs.indexOf(run), 1);
    run.memory.release();
    if (this.closed && this.runs.length === 0) this.end();
    run.done.settle(error);
  }

  private end(): void {
    this.stream.mark().finally(() => {
      this.stream.destroy();
      this.owner.ended();
      this.owner.gpu.release();
    });
  }
}
