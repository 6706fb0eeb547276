import type { EngineCall, Outcome, Packing, Statement } from '../backend/engine.js';
import type { CallPlan } from './calls/plan.js';
import { PreMulSum } from './calls/pre-mul-sum.js';
import { scalarOf } from './calls/scales.js';
import type { Given } from '../checks.js';
import { changedWhilePending, newArray } from '../data/arrays.js';
import { copyArray } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { lengthOf } from '../data/getters.js';
import type { Elements } from '../data/region.js';
import type { Stopping, Work } from '../data/work.js';
import { fillWith } from '../data/ops/identity.js';
import type { Reduction } from '../data/ops/reduction.js';
import { needsEventLoop, refuseWaitSync } from './blocking.js';
import { Failure, type Handle } from './handle.js';
import { Operation, type Scope } from './operation.js';
import type { Queue } from './queue.js';

/** A composed call's work also has a queue, which holds the calls that it is made of. */
type CallWork = Work & { readonly queue?: Queue };

/** The rare properties of a call, kept in an object of their own so that an ordinary call stays small. */
export interface Special {
  /** The input overlaps the output in some way other than as the same block, so the call reads a copy. */
  readonly copiesInput?: boolean;
  /** The record that `exclusiveScan` gives rank 0. */
  readonly identity?: Uint8Array;
  /** The call reduces one number, which is its result. */
  readonly scalar?: boolean;
  /** For a composed call: its work, its name, and the op and buffers that its body uses. */
  readonly compose?: (call: Call) => CallWork;
  readonly where?: string;
  /** The composed call moves little data, so it may wait briefly for its peers before it returns a handle. */
  readonly short?: boolean;
  /** The body is core's own, and may start before the ranks have agreed on the call. */
  readonly startsEarly?: boolean;
  /** The call may begin while the calls before it are still on the device. */
  readonly runsAhead?: boolean;
  readonly op?: Reduction;
  readonly reads?: readonly Elements[];
  readonly writes?: readonly Elements[];
}

export interface Operands extends Pick<EngineCall, 'input' | 'output'> {
  readonly plan: CallPlan;
  readonly packing?: Packing;
}

/** The state of one call in an engine that runs several at once. */
export interface CallProgress {
  outcome: Outcome;
  statements: readonly Statement[] | undefined;
}

/** For each communicator, the last pending call that waits for a device's promises. */
const lastInEventLoop = new Map<object, Call>();

/** One collective in a communicator's order. */
export class Call extends Operation implements EngineCall {
  readonly plan: CallPlan;
  next: Call | undefined = undefined;
  begun = false;
  /** The number of its agreement round, once it has begun. */
  round = 0;
  /** Whether the engine runs the whole call, and so moves its data too. */
  isWhole = false;
  progress: CallProgress | undefined = undefined;
  /** Whether the call's body is running ahead of the ranks' agreement on the call. */
  isEarly = false;
  work: CallWork | undefined = undefined;
  /** After a failure, what a device must finish before the handle may settle. */
  private stopping: Stopping | undefined = undefined;
  private readonly length: number;

  constructor(
    scope: Scope,
    public operands: Operands,
    result: unknown,
    options: Given,
    readonly special: Special | undefined,
  ) {
    super(
      scope,
      special?.where ?? operands.plan.collective.name,
      options,
      scope.parent === undefined ? scope.context.timeoutMs : Infinity,
    );
    this.plan = operands.plan;
    this.result = result;
    this.length = this.measure();
  }

  get input(): TypedArray | undefined {
    return this.operands.input;
  }

  get output(): TypedArray | undefined {
    return this.operands.output;
  }

  get packing(): Packing | undefined {
    return this.operands.packing;
  }

  /** Whether all the call's rounds have begun and none needs this thread, so that the next call may begin too. */
  get isHandedOver(): boolean {
    return this.isWhole || (this.special?.startsEarly === true && this.work?.queue?.isHandedOver === true);
  }

  describe(): string {
    return this.plan.describe();
  }

  /** Only the running call knows. Beyond a small world, a rank that has come may still be hidden behind one that has not. */
  override waitsFor(): number[] {
    const { engine, route, queue } = this.scope.context;
    return this === queue.head && this.begun
      ? [...route.members.keys()].filter((rank) => !engine.hasArrived(rank))
      : [];
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    const { input, output } = this.operands;
    if (input !== undefined && input !== output) visit(input, false);
    if (output !== undefined) visit(output, true);
    if (this.special === undefined) return;
    for (const array of this.special.reads ?? []) visit(array as TypedArray, false);
    for (const array of this.special.writes ?? []) visit(array as TypedArray, true);
  }

  /**
   * Runs when the call reaches the head of the queue: reads a `preMulSum` scalar, and copies an input that overlaps.
   */
  prepare(): void {
    const { plan, input, output } = this.operands;
    this.checkIntact();
    if (plan.kernel === 'preMulSum') (plan.op as PreMulSum).readScalar(scalarOf(plan));
    if (this.special?.copiesInput && input !== undefined) {
      const copy = newArray(this.where, plan.type, input.length, input);
      copyArray(copy, input);
      this.operands = { plan, input: copy, output };
    }
  }

  /**
   * Throws if a buffer was transferred or resized. Typed arrays ignore access to memory that is gone, so the call would
   * otherwise move nothing and succeed.
   */
  checkIntact(): void {
    if (this.measure() !== this.length) throw changedWhilePending();
  }

  private measure(): number {
    const { input, output } = this.operands;
    return (input === undefined ? 0 : lengthOf(input)) + (output === undefined ? 0 : lengthOf(output));
  }

  finish(): void {
    const { special } = this;
    if (special?.identity !== undefined) fillWith(this.output!, special.identity);
    if (special?.scalar) this.result = this.output![0];
    // A body that returns a failure has ended in step with the other ranks, so the communicator goes on working.
    if (special?.compose !== undefined && this.result instanceof Failure) return this.fail(this.result);
    this.succeed();
  }

  /** Delays the rejection of this call, and of the composed calls around it, until a device has stopped. */
  delayFailure(stopping: Stopping | void): void {
    if (stopping === undefined) return;
    const earlier = this.stopping;
    this.stopping = earlier ? { after: (stopped) => earlier.after(() => stopping.after(stopped)) } : stopping;
    this.parent?.delayFailure(stopping);
  }

  override fail(failure: Failure): void {
    if (this.stopping === undefined) super.fail(failure);
    else this.stopping.after(() => super.fail(failure));
  }

  override toHandle<T>(): Handle<T> {
    const handle = super.toHandle<T>();
    if (lastInEventLoop.size === 0) return handle;
    const ahead = lastInEventLoop.get(this.scope.context);
    return ahead === undefined ? handle : refuseWaitSync(handle, () => !ahead.settled);
  }

  protected override hold(): void {
    const { special } = this;
    const op = special?.op ?? this.plan.op;
    if (op instanceof PreMulSum) op.beginUse();
    else if (special === undefined) return;
    const { context, parent } = this.scope;
    const lists = [op instanceof PreMulSum ? [op.region] : [], special?.reads ?? [], special?.writes ?? []];
    const waits = lists.some((list) => list.some((one) => needsEventLoop(context, one)));
    if (parent === undefined && waits) lastInEventLoop.set(context, this);
  }

  protected override letGo(): void {
    const op = this.special?.op ?? this.plan.op;
    if (op instanceof PreMulSum) op.endUse();
    if (lastInEventLoop.size > 0 && lastInEventLoop.get(this.scope.context) === this)
      lastInEventLoop.delete(this.scope.context);
  }
}
