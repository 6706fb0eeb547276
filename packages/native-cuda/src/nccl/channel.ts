/**
 * One communicator's calls on the GPU. It has a stream of its own, and an NCCL communicator that is made from a new id
 * at its first call. That serves a split, and the survivors of an aborted communicator, alike.
 *
 * A call asks for its turn (`launch-order.ts`) as soon as the one before it is on the stream. The ranks vote on that turn,
 * unless they know that this is the only communicator of each. They know it from the outcome of one vote until the next
 * split, since only a split of this communicator could give them another.
 */
import { TuttiError } from '@tutti/core';
import type { Channel, DeviceCall, Route } from '@tutti/core/backend';
import { CallMemory, MOST_WORKSPACE_BYTES } from '../gpu/call-memory.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { markNcclBusy } from '../gpu/idle.js';
import { tableBytes } from '../gpu/kernels.js';
import { Stream, type Mark } from '../gpu/stream.js';
import type { Libraries } from '../libraries.js';
import type { Messenger } from '../messenger.js';
import { Ballot } from './ballot.js';
import { averagesBySum, issueCall } from './calls.js';
import type { LaunchOrder, Turn } from './launch-order.js';
import type { LocalGroup, LocalRank, Program } from './local-group.js';
import { Pacer } from './pacer.js';
import { ScheduleRun } from './schedules.js';

/** What the channels of one rank share. */
export interface ChannelOwner {
  readonly libraries: Libraries;
  readonly gpu: Gpu;
  readonly messenger: Messenger;
  readonly order: LaunchOrder;
  /** The end of the call that was launched last, on any channel. */
  lastLaunch: { readonly stream: Stream; readonly end: Mark } | undefined;
  groupFor(id: string, size: number): LocalGroup;
}

interface Run {
  readonly call: DeviceCall;
  readonly memory: CallMemory;
  readonly schedules: ScheduleRun | undefined;
  readonly done: Completion;
  readonly markIdle: () => void;
}

/** How many steps the pacer counts for a call, beside the steps of its schedule. */
const STEPS_TO_A_CALL = 4;

export class NcclChannel implements Channel {
  private readonly stream: Stream;
  private readonly pacer: Pacer;
  private readonly ballot: Ballot;
  private id: string | undefined;
  /** This rank's part of the NCCL communicator, once that is being made. */
  private membership: { readonly group: LocalGroup; readonly local: LocalRank } | undefined;
  /** The calls that have not settled. */
  private readonly runs = new Set<Run>();
  /** Those of them that are not on the stream yet. The first has `turn`, once it has asked for one. */
  private readonly unlaunched: Run[] = [];
  private turn: Turn | undefined;
  /** The count of splits at which every rank said that it has no other communicator. */
  private onlyAtSplits: number | undefined;
  private aborted = false;
  private stopping = false;
  private closed = false;

  /** `name` is the same on all ranks, and no other channel has it. */
  constructor(
    private readonly owner: ChannelOwner,
    private readonly route: Route,
    private readonly name: string,
  ) {
    this.stream = new Stream(owner.gpu);
    this.pacer = new Pacer(this.stream);
    this.ballot = new Ballot(owner.messenger, name, route);
    owner.gpu.retain();
  }

  run(call: DeviceCall): Completion {
    const { gpu, libraries } = this.owner;
    if (this.route.rank === 0)
      this.id ??= Buffer.from(gpu.within(libraries.nccl.ncclGetUniqueId).internal).toString('base64');
    const schedules =
      call.segments && new ScheduleRun(gpu, libraries.nccl, this.pacer, call, this.route.members.length);
    const memory = new CallMemory(gpu, call, schedules?.workspaceBytes ?? (averagesBySum(call) ? tableBytes(1) : 0));
    const run = { call, memory, schedules, done: new Completion(), markIdle: markNcclBusy(this.isOnGpu) };
    this.runs.add(run);
    this.unlaunched.push(run);
    if (this.unlaunched.length === 1) this.askForTurn(run);
    return run.done;
  }

  abort(): void {
    this.aborted = true;
    this.ballot.close();
    // A call that is being launched keeps its turn until NCCL has stopped.
    if (this.turn?.granted.settled === false) this.endTurn();
    if (this.membership === undefined || this.membership.group.ended.settled) this.onGroupEnded();
    else this.membership.group.abort();
  }

  /** It waits for nothing. Calls are left only after a failure, and an abort may take as long as NCCL likes to end them. */
  close(): Promise<void> {
    this.closed = true;
    this.ballot.close();
    if (this.runs.size === 0) this.end();
    return Promise.resolve();
  }

  private readonly isOnGpu = (): boolean =>
    this.membership !== undefined && (this.membership.group.isWorking() || !this.stream.isEmpty());

  /** It first waits until the device's work before the call is on its stream, so that no turn is held for that. */
  private askForTurn(run: Run): void {
    run.memory.after.recorded.finally(() => {
      if (this.aborted || !this.runs.has(run)) return;
      const { order } = this.owner;
      const { splits, isOnly = false } = run.call.siblings ?? {};
      const turn = order.propose(this.name);
      this.turn = turn;
      turn.granted.finally(() => this.launch(run));
      if (splits !== undefined && splits === this.onlyAtSplits) return order.decide(turn, turn.stamp);
      const id = this.membership === undefined ? this.id : undefined;
      this.ballot.cast({ stamp: turn.stamp, isOnly, id }, (outcome) => {
        this.id ??= outcome.id;
        this.onlyAtSplits = outcome.isOnly ? splits : undefined;
        order.decide(turn, outcome.stamp);
      });
    });
  }

  private endTurn(): void {
    const { turn } = this;
    this.turn = undefined;
    if (turn !== undefined) this.owner.order.end(turn);
  }

  private launch(run: Run): void {
    const { group, local } = this.membership ?? this.join();
    group.run(local, this.program(run, local.comm === undefined)).finally(() => {
      if (group.ended.settled) return this.onGroupEnded();
      const end = this.stream.mark();
      this.owner.lastLaunch = { stream: this.stream, end };
      end.finally((error) => {
        // A kernel that meets an error, or an abort, may end as if it had finished.
        if (error !== undefined) group.abort(error);
        else if (group.isSound()) this.finish(run, undefined);
      });
      this.unlaunched.shift();
      const [next] = this.unlaunched;
      this.endTurn();
      if (next !== undefined) this.askForTurn(next);
      const held = [...this.runs].reduce((sum, { memory }) => sum + memory.workspaceBytes, 0);
      if (held < MOST_WORKSPACE_BYTES) run.call.launched?.();
    });
  }

  private join(): NonNullable<NcclChannel['membership']> {
    const group = this.owner.groupFor(this.id!, this.route.members.length);
    this.membership = { group, local: group.add(this.route.rank, this.owner.gpu) };
    group.ended.finally(() => this.onGroupEnded());
    return this.membership;
  }

  private *program({ call, memory, schedules }: Run, isFirst: boolean): Program {
    const { stream } = this;
    const { rank, members } = this.route;
    const { gpu, libraries, lastLaunch } = this.owner;
    const { nccl } = libraries;
    if (isFirst) {
      const id = { internal: Buffer.from(this.id!, 'base64') };
      yield [{ kind: 'all', issue: () => nccl.ncclCommInitRankConfig(members.length, id, rank, { blocking: 0 }) }];
    }
    yield* this.pacer.count(STEPS_TO_A_CALL);
    // This yield throws if the device's earlier work has failed.
    yield memory.after.recorded;
    stream.waitFor(memory.after.reached!);
    if (lastLaunch !== undefined && lastLaunch.stream !== stream) stream.waitFor(lastLaunch.end);
    gpu.copier.copy(stream, memory.copyIn);
    if (schedules !== undefined) {
      yield* schedules.program(memory);
    } else {
      yield [{ kind: 'all', issue: (comm) => issueCall(nccl, comm!, stream.handle, call, memory, rank) }];
      if (averagesBySum(call) && memory.output !== undefined) {
        const { dtype, count: length } = call;
        const sum = [memory.output.address];
        const division = { dtype, op: 'avg', length, sources: sum, targets: sum, ranks: members.length } as const;
        gpu.kernels.fold(stream, memory.scratch, division);
      }
    }
    gpu.copier.copy(stream, memory.copyOut);
  }

  private finish(run: Run, error: Error | undefined): void {
    if (!this.runs.delete(run)) return;
    if (this.membership !== undefined) this.membership.local.active = this.runs.size > 0;
    run.memory.release();
    run.markIdle();
    if (this.closed && this.runs.size === 0) this.end();
    run.done.settle(error);
  }

  /** If another rank of this thread aborted the group, this waits for that rank's notice, which names the cause. */
  private onGroupEnded(): void {
    const error = this.membership?.group.ended.error;
    if (error !== undefined || this.aborted) this.stop(error ?? new TuttiError('ERR_ABORTED', 'the call was aborted.'));
  }

  /** Ends every call once the stream is empty. NCCL can put nothing more on it. */
  private stop(error: Error): void {
    if (this.stopping || this.runs.size === 0) return;
    this.stopping = true;
    this.stream.mark().finally(() => {
      this.stopping = false;
      this.unlaunched.length = 0;
      this.endTurn();
      for (const run of [...this.runs]) this.finish(run, error);
    });
  }

  private end(): void {
    const release = (): void => {
      this.stream.destroy();
      this.owner.gpu.release();
    };
    if (this.membership === undefined) return release();
    const { group, local } = this.membership;
    group.ended.finally(release);
    group.leave(local);
  }
}
