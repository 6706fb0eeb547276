/**
 * Drives a worker. Core is entered only from `poll`, and so never from the middle of one of its own calls. What UCX reports
 * at any other time is queued until then.
 */
import { StatusError } from '@tutti/native-runtime';
import * as C from '../generated/ucp/index.js';
import { Inbox } from './inbox.js';
import { native, type Outcome } from './native.js';
import type { Worker } from './worker.js';

export type Finished = (status: number) => void;

/**
 * UCX has no event for room at a full peer, and refuses to arm while it waits for that. After this many refusals, it is
 * polled by a timer.
 */
const EAGER_REFUSALS = 64;
const RETRY_MS = 1;
const LONGEST_BLOCK_MS = 1000;

const sleepOn = (ms: number, descriptor = -1): void => native().block(descriptor, ms);

function statusOf(thrown: unknown): number {
  if (thrown instanceof StatusError) return thrown.status;
  throw thrown;
}

interface Pending {
  readonly request: number;
  readonly finished: Finished;
  readonly over: (() => void) | undefined;
}

export class Pump {
  readonly inbox: Inbox;
  /** Takes the header of the message that is in the inbox. */
  onMessage: ((from: number, serial: number) => void) | undefined;
  /** How many reads from peers' memory are under way. */
  reads = 0;
  isInsideUcx = false;
  private pending: Pending[] = [];
  /** The registration that each pending request uses. */
  private readonly registrations = new Map<number, C.ucp_mem_h>();
  private isPolling = false;
  private readonly descriptor: number;
  private readonly watcher: number;
  private tasks: (() => void)[] = [];
  private wake: (() => void) | undefined;
  private refusals = 0;
  private running = false;
  private stopped = false;

  constructor(readonly worker: Worker) {
    this.inbox = new Inbox(worker, (from, serial) => this.onMessage?.(from, serial));
    this.descriptor = worker.ucp.ucp_worker_get_efd(worker.handle);
    this.watcher = native().startWatcher(this.descriptor, this.woken);
  }

  later(task: () => void): void {
    this.tasks.push(task);
    this.wakeWaiter();
  }

  /**
   * Whether a message may go to core from inside UCX's callback, which saves copying it. Core may then cancel, and could
   * not wait there for a read to end.
   */
  get mayDeliver(): boolean {
    return this.isPolling && this.reads === 0;
  }

  /** Starts a rendezvous, with its memory registered for as long as it takes. Its outcome must go to `follow`. */
  registered(bytes: Uint8Array, start: (registration: number) => Outcome): Outcome {
    const { registrations } = this.worker;
    let memh: C.ucp_mem_h;
    try {
      memh = registrations.acquire(bytes);
    } catch (error) {
      return statusOf(error);
    }
    const outcome = start(Number(memh.address));
    if (outcome > 0) this.registrations.set(outcome, memh);
    else registrations.release(memh);
    return outcome;
  }

  /**
   * When a send or a read ends, calls `over` at once and `finished` later, from `poll`. So only `finished` may enter
   * core.
   */
  follow(outcome: Outcome, finished: Finished, over?: () => void): void {
    if (outcome <= 0) return this.conclude(outcome, finished, over);
    this.pending.push({ request: outcome, finished, over });
    this.wakeWaiter();
  }

  private conclude(status: number, finished: Finished, over: (() => void) | undefined): void {
    over?.();
    this.later(() => finished(status));
  }

  private readonly isStillPending = ({ request, finished, over }: Pending): boolean => {
    const status = this.inbox.messages.test(request);
    if (status === C.UCS_INPROGRESS) return true;
    const memh = this.registrations.get(request);
    if (this.registrations.delete(request)) this.worker.registrations.release(memh!);
    this.conclude(status, finished, over);
    return false;
  };

  /** Starts an operation of the bindings, giving it the callback to pass on. `finished` may be called at once. */
  run(
    begin: (callback: (request: C.ucp_request | null, status: number) => void) => C.ucp_request | null,
    finished: Finished,
  ): void {
    let request: C.ucp_request | null;
    try {
      request = begin((ended, status) => {
        // The request is null if it has already been destroyed with its worker.
        if (ended !== null) this.worker.ucp.ucp_request_free(ended);
        this.later(() => finished(status));
      });
    } catch (error) {
      return finished(statusOf(error));
    }
    if (request === null) finished(C.UCS_OK);
    else this.wakeWaiter();
  }

  /** Lets UCX work, without entering core. Returns whether it did anything. */
  progress(mayEnter = false): boolean {
    if (this.stopped || this.isInsideUcx) return false;
    let events: number;
    this.isInsideUcx = true;
    this.isPolling = mayEnter;
    try {
      events = this.worker.ucp.ucp_worker_progress(this.worker.handle);
    } finally {
      this.isInsideUcx = false;
      this.isPolling = false;
    }
    if (this.pending.length > 0) this.pending = this.pending.filter(this.isStillPending);
    if (events > 0) this.refusals = 0;
    return events > 0;
  }

  poll(): boolean {
    const mayEnter = !this.running && !this.isInsideUcx;
    const moved = this.progress(mayEnter);
    if (this.tasks.length === 0 || !mayEnter) return moved;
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
  private wakeWaiter(): void {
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

  /** Stops the pump and destroys its worker. */
  destroy(): void {
    this.stopped = true;
    native().stopWatcher(this.watcher);
    this.inbox.messages.stop();
    this.worker.destroy();
  }
}
