import { CU_STREAM_NON_BLOCKING, CUDA_SUCCESS, type CUevent, type CUstream } from '../generated/cuda/index.js';
import { Completion } from './completion.js';
import type { Gpu } from './gpu.js';
import { poller, type Polled } from './poller.js';

/** A stream that does not wait for the default one, and tells when its work is done. */
export class Stream implements Polled {
  readonly handle: CUstream;
  readonly destroy: () => void;
  private readonly marks: { readonly event: CUevent; readonly reached: Completion }[] = [];

  constructor(private readonly gpu: Gpu) {
    const handle = (this.handle = gpu.within(() => gpu.cuda.cuStreamCreate(CU_STREAM_NON_BLOCKING)));
    this.destroy = gpu.own(() => gpu.cuda.cuStreamDestroy(handle));
  }

  /** Settles once all that is on the stream now has finished, or the GPU has failed. Marks settle in order. */
  mark(): Completion {
    const reached = new Completion();
    try {
      this.marks.push({ event: this.record(), reached });
      poller.watch(this);
    } catch (thrown) {
      reached.settle(thrown);
    }
    return reached;
  }

  /** Later work here waits for what is on `other` now. */
  follow(other: Stream): void {
    const { gpu } = this;
    gpu.within(() => {
      // The wait takes the event as it is now, so it can be recorded again at once.
      const event = other.record();
      gpu.giveEvent(event);
      gpu.cuda.cuStreamWaitEvent(this.handle, event, 0);
    });
  }

  poll(): boolean {
    const { gpu, marks } = this;
    let moved = false;
    for (let left = marks.length; left > 0; left--) {
      let error: unknown;
      try {
        if (gpu.cuda.cuEventQuery(marks[0].event) !== CUDA_SUCCESS) break;
      } catch (thrown) {
        error = thrown;
      }
      const { event, reached } = marks.shift()!;
      gpu.giveEvent(event);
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
