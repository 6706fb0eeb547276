/**
 * Drives a worker. UCX's callbacks can come out of any call, so they only queue what is to be done, and `poll` does it:
 * core is never entered from the middle of one of its own calls.
 */
import * as C from '../generated/ucp/index.js';
import { StatusError } from '../generated/runtime/library.js';
import { native } from './native.js';
import type { Worker } from './worker.js';

export type Finished = (status: number) => void;

/** UCX has no event for room at a full peer, and then refuses to arm. After this many refusals, it is polled by timer. */
const EAGER_REFUSALS = 64;
const RETRY_MS = 1;
const LONGEST_BLOCK_MS = 1000;

const sleepOn = (ms: number, descriptor = -1): void => native().block(descriptor, ms);

export class Pump {
  private readonly descriptor: number;
  private readonly watcher: number;
  private tasks: (() => void)[] = [];
  private wake: (() => void) | undefined;
  private refusals = 0;
  private running = false;
  private stopped = false;

  constructor(readonly worker: Worker) {
    this.descriptor = worker.ucp.ucp_worker_get_efd(worker.handle);
    this.watcher = native().startWatcher(this.descriptor, this.woken);
  }

  later(task: () => void): void {
    this.tasks.push(task);
    this.rouse();
  }

  /**
   * Starts an operation, giving it the callback to pass on. Returns its request while it is pending, and otherwise its
   * status, in which case `finished` is not called.
   */
  start(
    begin: (callback: (request: C.ucp_request | null, status: number) => void) => C.ucp_request | null,
    finished: Finished,
  ): C.ucp_request | number {
    let request: C.ucp_request | null;
    try {
      request = begin((ended, status) => {
        // Freeing it lets go of its buffers. It is gone already if the worker is.
        if (ended !== null) this.worker.ucp.ucp_request_free(ended);
        this.later(() => finished(status));
      });
    } catch (error) {
      if (error instanceof StatusError) return error.status;
      throw error;
    }
    if (request !== null) this.rouse();
    return request ?? C.UCS_OK;
  }

  /** As `start`, but `finished` is always called: at once, if the operation is over within its call. */
  run(begin: Parameters<Pump['start']>[0], finished: Finished): C.ucp_request | undefined {
    const outcome = this.start(begin, finished);
    return typeof outcome === 'number' ? void finished(outcome) : outcome;
  }

  /** Lets UCX work, without running what that queues. Returns whether it did anything. */
  progress(): boolean {
    if (this.stopped || this.worker.ucp.ucp_worker_progress(this.worker.handle) === 0) return false;
    this.refusals = 0;
    return true;
  }

  poll(): boolean {
    const moved = this.progress();
    if (this.tasks.length === 0 || this.running) return moved;
    const { tasks } = this;
    this.tasks = [];
    this.running = true;
    try {
      for (const task of tasks) if (!this.stopped) task();
    } finally {
      this.running = false;
    }
    return true;
  }

  /** Takes in whatever has arrived. */
  drain(): void {
    for (let i = 0; i < 10_000 && this.poll(); i++);
  }

  /**
   * Asks UCX to signal its next event on the file descriptor, and returns whether it will. It refuses while it has work
   * to do.
   */
  private arm(): boolean {
    if (this.progress() || this.tasks.length > 0) return false;
    const armed = this.worker.ucp.ucp_worker_arm(this.worker.handle) === C.UCS_OK;
    this.refusals = armed ? 0 : this.refusals + 1;
    return armed;
  }

  /** Blocks until UCX has an event. A caller that must wait for other things too gives its own `sleep`. */
  block(ms: number, sleep = sleepOn): void {
    if (this.stopped) return;
    if (this.arm()) sleep(Math.min(ms, LONGEST_BLOCK_MS), this.descriptor);
    else if (this.refusals > EAGER_REFUSALS) sleep(Math.min(ms, RETRY_MS));
  }

  wait(wake: () => void): void {
    if (this.stopped) return;
    const armed = this.arm();
    this.wake = wake;
    if (armed) native().armWatcher(this.watcher);
    else if (this.refusals > EAGER_REFUSALS) setTimeout(this.woken, RETRY_MS).unref();
    else setImmediate(this.woken);
  }

  /** Wakes a waiting rank after an operation was started outside `progress`, as no event may follow from that. */
  private rouse(): void {
    const { wake } = this;
    this.wake = undefined;
    if (wake !== undefined) queueMicrotask(wake);
  }

  private readonly woken = (): void => {
    const { wake } = this;
    this.wake = undefined;
    if (!this.stopped) wake?.();
  };

  /** Polls, while the event loop turns, until something holds or time is up. */
  async until(holds: () => boolean, ms: number, meanwhile?: () => void): Promise<boolean> {
    for (const start = performance.now(); ;) {
      for (let i = 0; i < 1000 && this.poll(); i++);
      meanwhile?.();
      const waited = performance.now() - start;
      if (holds() || waited >= ms || this.stopped) return holds();
      await new Promise((resolve) => (waited < RETRY_MS ? setImmediate(resolve) : setTimeout(resolve, RETRY_MS)));
    }
  }

  /** Ends the worker too. */
  destroy(): void {
    this.stopped = true;
    native().stopWatcher(this.watcher);
    this.worker.destroy();
  }
}
