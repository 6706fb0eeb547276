/**
 * Runs a call on a passive device's buffers whose algorithm works only on arrays, such as one on a shared heap. The rank
 * copies its input to the host, makes the very call that its peers make on their arrays, and copies the output back.
 */
import { platform } from '#platform';
import { viewAs } from '../data/arrays.js';
import type { TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { Scratch } from '../data/scratch.js';
import type { Steps, Work } from '../data/work.js';
import { inChunks } from '../device/regions.js';
import type { Call } from '../runtime/call.js';
import type { CallPlan } from '../runtime/calls/plan.js';
import { Composition } from '../runtime/composition.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import type { Queue } from '../runtime/queue.js';
import { Job } from './job.js';

/** Starts the call on arrays. */
type Submit = (scope: Scope, plan: CallPlan, input?: TypedArray, output?: TypedArray) => Handle<unknown>;

function planOnHost({ plan, scope, where }: Call): CallPlan {
  const { collective, type, count, op, root, reproducible, label, forced } = plan.request;
  const options = { reproducible, label, algorithm: forced };
  return scope.context.planner.planAfresh(where, collective, type, count, op, root, options, plan.request);
}

/** The work of a call that has no round of its own, since the ranks agree on the call inside it. */
export class HostCopies implements Work {
  /** Holds the inner call, once that has been made. */
  queue: Queue | undefined;
  private readonly job: Job;
  private readonly scratches: Scratch[] = [];

  constructor(
    private readonly call: Call,
    input: Elements | undefined,
    output: Elements | undefined,
    submit: Submit,
  ) {
    this.job = new Job(call.scope.context, call, this.run(input, output, submit));
  }

  advance(): 'waiting' | 'working' | 'done' {
    if (Number.isNaN(this.call.startedAt)) this.call.startedAt = platform.now();
    return this.job.advance();
  }

  cancel(): void {
    this.call.delayFailure(this.job.cancel());
  }

  private arrayFor(elements: Elements | undefined): TypedArray | undefined {
    if (!(elements instanceof Region)) return elements;
    const scratch = new Scratch(this.call.where, this.call.scope.context.memory);
    this.scratches.push(scratch);
    return viewAs(elements.type, scratch.take(elements.byteLength));
  }

  private *run(input: Elements | undefined, output: Elements | undefined, submit: Submit): Steps {
    const { call } = this;
    try {
      const from = this.arrayFor(input);
      const to = output === input ? from : this.arrayFor(output);
      if (input instanceof Region) yield* inChunks(input, 'load', 0, from!);
      const inner = new Composition(call.scope.context, call, function* (scope) {
        yield submit(scope, planOnHost(call), from, to);
        return call.result;
      });
      this.queue = inner.queue;
      yield inner;
      if (output instanceof Region) yield* inChunks(output, 'store', 0, to!);
    } finally {
      for (const scratch of this.scratches) scratch.release();
    }
  }
}
