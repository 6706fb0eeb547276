/** The last brief call of a communicator. A loop that makes it again reuses its checks, its operands and its handle. */
import type { Collective } from '../backend/engine.js';
import type { Operands } from '../calls/call.js';
import type { CallPlan } from '../calls/plan.js';
import { NO_OPTIONS, type Given } from '../checks.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Handle } from './handle.js';

/** Every option of every collective. The caller may change its object, so this is a copy. */
function copyOf(options: Given): Given {
  const { out, root, op, dtype, algorithm, reproducible, label } = options;
  return { out, root, op, dtype, algorithm, reproducible, label };
}

/** The lists can change in place, and the other two need a place in the queue. */
function hasOnlyFixed({ counts, sendCounts, recvCounts, signal, timeoutMs }: Given): boolean {
  const hasList = counts !== undefined || sendCounts !== undefined || recvCounts !== undefined;
  return !hasList && signal === undefined && timeoutMs === undefined;
}

function areSame(given: unknown, kept: Given): boolean {
  if ((given as object | null)?.constructor !== Object) return false;
  const options = given as Given;
  for (const name in options) if (options[name] !== kept[name]) return false;
  return (
    options.out === kept.out &&
    options.root === kept.root &&
    options.op === kept.op &&
    options.dtype === kept.dtype &&
    options.algorithm === kept.algorithm &&
    options.reproducible === kept.reproducible &&
    options.label === kept.label &&
    hasOnlyFixed(options)
  );
}

export class Brief implements Operands {
  /** A handle that has settled never changes, so every repetition can return the same one. */
  handle: Handle<unknown> | undefined = undefined;
  /** The arguments that are known to make this call. */
  private data: unknown = undefined;
  private options: Given | undefined = undefined;
  private inputLength = 0;
  private outputLength = 0;

  constructor(
    readonly plan: CallPlan,
    readonly input: TypedArray | undefined,
    readonly output: TypedArray | undefined,
    readonly result: unknown,
  ) {}

  /** The call has passed its checks again, with these options. */
  remember(options: Given): void {
    const { plan, input, output, result } = this;
    const data = plan.collective.name === 'broadcast' ? (input ?? output) : input;
    // A DeviceBuffer may be disposed and an empty array detached, with no change of length to show it.
    const isPlain = result === (output ?? data) || (result === undefined && output === undefined);
    const isEmpty = input?.length === 0 || output?.length === 0;
    if (!isPlain || isEmpty || !hasOnlyFixed(options)) return;
    this.data = data;
    this.options = options === NO_OPTIONS ? options : copyOf(options);
    this.inputLength = input?.length ?? 0;
    this.outputLength = output?.length ?? 0;
  }

  /** Only an array's length can change, and so only that is checked anew. */
  isMadeBy(collective: Collective, data: unknown, given: unknown): boolean {
    const { options, input, output } = this;
    if (options === undefined || data !== this.data || collective !== this.plan.collective) return false;
    if (given === undefined ? options !== NO_OPTIONS : options === NO_OPTIONS || !areSame(given, options)) return false;
    if (input !== undefined && input.length !== this.inputLength) return false;
    return output === input || output === undefined || output.length === this.outputLength;
  }
}
