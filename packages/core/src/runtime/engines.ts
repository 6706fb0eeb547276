/** The engines of communicators that are not within one heap. Both run a `Pipeline`: one on this thread, and one on the progress thread. */
import { platform } from '#platform';
import type { Engine, Outcome, Statement } from '../backend/engine.js';
import type { CallPlan } from './calls/plan.js';
import { bytesOf, NO_BYTES } from '../data/arrays.js';
import type { TypedArray } from '../data/dtypes.js';
import { Command, type Reply } from '../transport/thread/protocol.js';
import type { TransportThread } from '../transport/thread/transport-thread.js';
import type { Call, CallProgress } from './call.js';
import type { Context } from './context.js';
import { OUTCOMES, statementFrom, statementRecord, type StatementRecord } from './engine-records.js';
import { NoteKind, writeHead } from './notes.js';
import { PipelinedCall, Pipeline } from './pipeline.js';

/** The most input that may travel with the statements of one round, over all ranks. */
const INLINE_BYTES = 128 * 1024;

/** An engine that takes a call while earlier ones are unfinished, and reports their outcomes in order. */
abstract class PipelinedEngine implements Engine {
  readonly inlineBytes: number;
  readonly sharesHeap = false;
  private statements: readonly Statement[] | undefined = undefined;

  constructor(protected readonly context: Context) {
    this.inlineBytes = Math.floor(INLINE_BYTES / context.size);
  }

  /** Whether the engine would move this call's data too, if the call began now. */
  takesWhole({ plan }: Call): boolean {
    return plan.request.memory === undefined && plan.op?.kind !== 'custom' && plan.collective.name !== 'compose';
  }

  abstract begin(call: Call, round: number): void;
  abstract advance(call: Call): Outcome;
  abstract hasArrived(rank: number): boolean;
  abstract halt(): boolean;
  abstract close(): void;

  protected report({ outcome, statements }: CallProgress): Outcome {
    if (statements !== undefined) this.statements = statements;
    return outcome;
  }

  /** Core asks for a statement only after a mismatch, and for the scalars of `preMulSum`, so only those are kept. */
  statement(rank: number): Statement {
    return this.statements![rank];
  }
}

export class LocalEngine extends PipelinedEngine {
  private readonly pipeline = new Pipeline(this.context);

  begin(call: Call, round: number): void {
    const pipelined = new PipelinedCall(call.plan, call.input, call.output, round, call.isWhole);
    call.progress = pipelined;
    this.pipeline.add(pipelined);
  }

  advance(call: Call): Outcome {
    const pipelined = call.progress as PipelinedCall;
    const isWorking = (pipelined.outcome === 'waiting' || !pipelined.isWhole) && this.pipeline.step();
    return isWorking && pipelined.outcome === 'waiting' ? 'working' : this.report(pipelined);
  }

  hasArrived(rank: number): boolean {
    return this.pipeline.arrivals().includes(rank);
  }

  halt(): boolean {
    this.pipeline.halt();
    return true;
  }

  close(): void {
    this.pipeline.close();
  }
}

/** A call that the progress thread has been given. */
interface Handed extends CallProgress {
  /** The copies that stand in for the call's plain arrays, which the progress thread cannot reach. */
  readonly stagedInput: Uint8Array | undefined;
  readonly stagedOutput: Uint8Array | undefined;
}

/** How many plans the progress thread keeps for a communicator. */
const PLAN_SLOTS = 128;

export class ThreadEngine extends PipelinedEngine {
  private readonly slots = new Map<CallPlan, number>();
  private readonly unfinished = new Set<Handed>();
  private arrivals = { ranks: new Set<number>(), at: -Infinity };

  constructor(
    context: Context,
    private readonly thread: TransportThread,
  ) {
    super(context);
    const { route, hosts, notes, id } = context;
    thread.tell(Command.Adopt, id, { route, starts: hosts?.starts });
    thread.onFailure.set(id, (error) => context.fail(error));
    // Statements reach the rank only if they came before the progress thread knew of the communicator, and are passed
    // back to it.
    notes.on([NoteKind.Statements], (from, { kind, replyTo, a, b, c, body }) => {
      thread.open(Command.Deliver, id, writeHead(kind, replyTo, a, b, c), body).add(route.members[from]);
      thread.submit();
    });
  }

  override takesWhole(call: Call): boolean {
    const { input, output, plan } = call;
    const bytes = this.plainBytes(input) + (output === input ? 0 : this.plainBytes(output));
    return super.takesWhole(call) && (plan.algorithm === 'inline' || this.thread.staging.hasRoom(bytes));
  }

  private plainBytes(array: TypedArray | undefined): number {
    return array === undefined || this.thread.staging.reaches(array) ? 0 : array.byteLength;
  }

  begin(call: Call, round: number): void {
    const { thread, context } = this;
    const { staging } = thread;
    const { isWhole } = call;
    const input = isWhole ? call.input : undefined;
    const output = isWhole ? call.output : undefined;
    const stagedInput = this.plainBytes(input) > 0 ? staging.copyOf(bytesOf(input!)) : undefined;
    let stagedOutput = stagedInput;
    if (output !== input) stagedOutput = this.plainBytes(output) > 0 ? staging.borrow(output!.byteLength) : undefined;
    const handed: Handed = { outcome: 'waiting', statements: undefined, stagedInput, stagedOutput };
    call.progress = handed;
    this.unfinished.add(handed);
    const slot = this.slotOf(call.plan);
    const id = thread.expect(context.id, (reply) => this.ended(handed, reply));
    thread.open(Command.Call, context.id).add(id).add(slot).add(round).add(Number(isWhole));
    thread.attach(stagedInput ?? input);
    thread.attach(stagedOutput ?? output);
    thread.submit();
  }

  /** Returns a plan's slot on the progress thread, after sending the plan there if need be. */
  private slotOf(plan: CallPlan): number {
    const { slots } = this;
    // The descriptor of a `preMulSum` holds its scalar, which may differ from one call to the next.
    let slot = slots.get(plan);
    if (slot !== undefined && plan.kernel !== 'preMulSum') return slot;
    if (slot === undefined && slots.size === PLAN_SLOTS) slots.clear();
    slot ??= slots.size;
    slots.set(plan, slot);
    this.thread.tell(Command.Plan, this.context.id, { slot, blueprint: plan.blueprint, ...statementRecord(plan) });
    return slot;
  }

  private ended(handed: Handed, reply: Reply): void {
    const { context } = this;
    handed.outcome = OUTCOMES[reply.a];
    handed.statements = reply.value<StatementRecord[]>()?.map(statementFrom);
    context.bytesSent += reply.b;
    context.bytesReceived += reply.c;
    context.advance();
  }

  advance(call: Call): Outcome {
    const handed = call.progress as Handed;
    if (handed.outcome === 'waiting') return 'waiting';
    const { stagedOutput = NO_BYTES } = handed;
    if (handed.outcome === 'done' && stagedOutput.length > 0) platform.copy(bytesOf(call.output!), stagedOutput);
    this.release(handed);
    return this.report(handed);
  }

  private release(handed: Handed): void {
    if (!this.unfinished.delete(handed)) return;
    const { stagedInput, stagedOutput } = handed;
    if (stagedInput !== undefined) this.thread.staging.giveBack(stagedInput);
    if (stagedOutput !== undefined && stagedOutput !== stagedInput) this.thread.staging.giveBack(stagedOutput);
  }

  /**
   * A report of a stall asks about each rank in turn, so one answer from the progress thread is reused for a moment.
   */
  hasArrived(rank: number): boolean {
    if (platform.now() > this.arrivals.at + 10) {
      const flags = this.thread.staging.borrow(this.context.size).fill(0);
      this.thread.open(Command.Arrivals, this.context.id);
      this.thread.attach(flags);
      this.thread.submit();
      this.thread.settle();
      this.arrivals = { ranks: new Set([...flags.keys()].filter((one) => flags[one] === 1)), at: platform.now() };
      this.thread.staging.giveBack(flags);
    }
    return this.arrivals.ranks.has(rank);
  }

  /** The link has already cancelled the communicator, so the progress thread has let go of its buffers. */
  halt(): boolean {
    for (const handed of this.unfinished) this.release(handed);
    return true;
  }

  close(): void {
    this.halt();
  }
}
