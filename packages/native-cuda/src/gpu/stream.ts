import { CU_STREAM_NON_BLOCKING, CUDA_SUCCESS, type CUevent, type CUstream } from '../generated/cuda/index.js';
import { Completion } from './completion.js';
import type { Gpu } from './gpu.js';
import { poller, type Polled } from './poller.js';

/** A point on a stream. It settles once the stream has reached it, and until then has an event. */
export class Mark extends Completion {
  event!: CUevent;
}

/** A stream that does not wait for the default one, and tells when its work is done. */
export class Stream implements Polled {
  readonly handle: CUstream;
  readonly destroy: () => void;
  private readonly marks: Mark[] = [];

  constructor(private readonly gpu: Gpu) {
    this.handle = gpu.within(() => gpu.cuda.cuStreamCreate(CU_STREAM_NON_BLOCKING));
    this.destroy = gpu.own(() => gpu.cuda.cuStreamDestroy(this.handle));
  }

  /** Settles once all that is on the stream now has finished, or the GPU has failed. Marks settle in order. */
  mark(): Mark {
    const mark = new Mark();
    try {
      mark.event = this.record();
      this.marks.push(mark);
      poller.watch(this);
    } catch (thrown) {
      mark.settle(thrown);
    }
    return mark;
  }

  /** How many marks the stream is not known to have reached. */
  get depth(): number {
    return this.marks.length;
  }

  /** Asks the driver, and settles no mark. */
  isEmpty(): boolean {
    return this.gpu.within(() => this.gpu.cuda.cuStreamQuery(this.handle)) === CUDA_SUCCESS;
  }

  /** Makes later work on this stream wait for a point on another. The context must be current. */
  waitFor(mark: Mark): void {
    if (mark.error !== undefined) throw mark.error;
    if (!mark.settled) this.gpu.cuda.cuStreamWaitEvent(this.handle, mark.event, 0);
  }

  poll(): boolean {
    const { gpu, marks } = this;
    let moved = false;
    // A mark's listener may add marks, or poll this stream itself.
    for (let left = marks.length; left > 0 && marks.length > 0; left--) {
      let error: unknown;
      try {
        if (gpu.cuda.cuEventQuery(marks[0].event) !== CUDA_SUCCESS) break;
      } catch (thrown) {
        error = thrown;
      }
      const reached = marks.shift()!;
      gpu.giveEvent(reached.event);
      if (marks.length === 0) poller.unwatch(this);
      reached.settle(error);
      moved = true;
    }
    return moved;
  }

  private record(): CUevent {
    const { gpu } = this;
    return gpu.within(() => {
      const event = gpu.takeEvent();
      gpu.cuda.cuEventRecord(event, this.handle);
      return event;
    });
  }
}
