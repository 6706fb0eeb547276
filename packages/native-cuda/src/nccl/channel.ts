/**
 * One communicator's calls on the GPU. It has a stream of its own, so that communicators keep independent orders, and an
 * NCCL communicator that is made at its first call. A new id serves a split, and the survivors of an aborted one, alike.
 * A call is launched as soon as the one before it is on the stream.
 */
import { TuttiError } from '@tutti/core';
import type { Channel, DeviceCall, Route } from '@tutti/core/backend';
import { CallMemory, MOST_WORKSPACE_BYTES } from '../gpu/call-memory.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { markNcclBusy } from '../gpu/idle.js';
import { tableBytes } from '../gpu/kernels.js';
import { Stream } from '../gpu/stream.js';
import type { Libraries } from '../libraries.js';
import type { Messenger } from '../messenger.js';
import { averagesBySum, issueCall } from './calls.js';
import type { LocalGroup, LocalRank, Program } from './local-group.js';
import { Pacer } from './pacer.js';
import { ScheduleRun } from './schedules.js';

export interface Home {
  readonly libraries: Libraries;
  readonly gpu: Gpu;
  readonly messenger: Messenger;
  groupFor(id: string, size: number): LocalGroup;
}

interface Run {
  readonly call: DeviceCall;
  readonly memory: CallMemory;
  readonly schedules: ScheduleRun | undefined;
  readonly done: Completion;
  readonly markIdle: () => void;
}

/** What a call counts for in the pacer, beside the steps of its schedule. */
const STEPS_TO_A_CALL = 4;

export class NcclChannel implements Channel {
  private readonly stream: Stream;
  private readonly pacer: Pacer;
  private place: { readonly group: LocalGroup; readonly local: LocalRank } | undefined;
  /** The calls that have not settled, and those of them that are not on the stream yet. */
  private readonly runs = new Set<Run>();
  private readonly unlaunched: Run[] = [];
  private aborted = false;
  private stopped = false;

  /** NCCL's id arrives under `topic`. */
  constructor(
    private readonly home: Home,
    private readonly route: Route,
    private readonly topic: string,
  ) {
    this.stream = new Stream(home.gpu);
    this.pacer = new Pacer(this.stream);
  }

  run(call: DeviceCall): Completion {
    const { gpu, libraries } = this.home;
    const schedules =
      call.segments && new ScheduleRun(gpu, libraries.nccl, this.pacer, call, this.route.members.length);
    const memory = new CallMemory(gpu, call, schedules?.workspaceBytes ?? (averagesBySum(call) ? tableBytes(1) : 0));
    const run = { call, memory, schedules, done: new Completion(), markIdle: markNcclBusy() };
    this.runs.add(run);
    if (this.unlaunched.push(run) > 1) return run.done;
    if (this.place !== undefined) this.launch(this.program(run));
    else this.shareId((id) => this.launch(this.join(id, this.program(run))));
    return run.done;
  }

  abort(): void {
    this.aborted = true;
    this.home.messenger.forget(this.topic);
    if (this.place === undefined || this.place.group.ended.settled) this.lost();
    else this.place.group.abort();
  }

  async close(): Promise<void> {
    for (const { done } of [...this.runs]) await new Promise((resolve) => done.finally(resolve));
    if (this.place === undefined) return this.stream.destroy();
    const { group, local } = this.place;
    group.ended.finally(this.stream.destroy);
    group.leave(local);
  }

  /** Puts the oldest unlaunched call on the stream, and then the next. */
  private launch(program: Program): void {
    const { group, local } = this.place!;
    group.run(local, program).finally(() => {
      if (group.ended.settled) return this.lost();
      const run = this.unlaunched.shift()!;
      this.stream.mark().finally((error) => {
        // A kernel that meets an error, or an abort, may end as if it had finished.
        if (error !== undefined) group.abort(error);
        else if (group.isSound()) this.finish(run, undefined);
      });
      if (this.unlaunched.length > 0) this.launch(this.program(this.unlaunched[0]));
      const held = [...this.runs].reduce((sum, { memory }) => sum + memory.workspaceBytes, 0);
      if (held < MOST_WORKSPACE_BYTES) run.call.launched?.();
    });
  }

  private finish(run: Run, error: Error | undefined): void {
    if (!this.runs.delete(run)) return;
    if (this.place !== undefined) this.place.local.active = this.runs.size > 0;
    run.memory.release();
    run.markIdle();
    run.done.settle(error);
  }

  /** Where another rank of this thread aborted, its notice is on the way, and says more than this could. */
  private lost(): void {
    const error = this.place?.group.ended.error;
    if (error !== undefined || this.aborted) this.stop(error ?? new TuttiError('ERR_ABORTED', 'the call was aborted.'));
  }

  /** Ends every call, once NCCL can put nothing more on the stream. */
  private stop(error: Error): void {
    if (this.stopped || this.runs.size === 0) return;
    this.stopped = true;
    this.stream.mark().finally(() => {
      this.stopped = false;
      this.unlaunched.length = 0;
      for (const run of [...this.runs]) this.finish(run, error);
    });
  }

  private *program({ call, memory, schedules }: Run): Program {
    const { stream, route } = this;
    const { gpu, libraries } = this.home;
    yield* this.pacer.count(STEPS_TO_A_CALL);
    yield memory.after.recorded;
    stream.waitFor(memory.after.reached!);
    gpu.copier.copy(stream, memory.copyIn);
    if (schedules !== undefined) {
      yield* schedules.program(memory);
    } else {
      yield [
        { kind: 'all', issue: (comm) => issueCall(libraries.nccl, comm!, stream.handle, call, memory, route.rank) },
      ];
      if (averagesBySum(call) && memory.output !== undefined) {
        const [sum, ranks] = [[memory.output.address], route.members.length];
        const { dtype, count: length } = call;
        gpu.kernels.fold(stream, memory.scratch, { dtype, op: 'avg', length, sources: sum, targets: sum, ranks });
      }
    }
    gpu.copier.copy(stream, memory.copyOut);
  }

  private join(id: string, rest: Program): Program {
    const { rank, members } = this.route;
    const { nccl } = this.home.libraries;
    const group = this.home.groupFor(id, members.length);
    this.place = { group, local: group.add(rank, this.home.gpu) };
    group.ended.finally(() => this.lost());
    const internal = Buffer.from(id, 'base64');
    return (function* (): Program {
      yield [
        { kind: 'all', issue: () => nccl.ncclCommInitRankConfig(members.length, { internal }, rank, { blocking: 0 }) },
      ];
      yield* rest;
    })();
  }

  /** Down a binary tree from rank 0, so that no rank opens a connection to every other. */
  private shareId(use: (id: string) => void): void {
    const { route, topic } = this;
    const { messenger, gpu, libraries } = this.home;
    const passOn = (id: string): void => {
      messenger.forget(topic);
      for (const child of route.members.slice(2 * route.rank + 1, 2 * route.rank + 3)) messenger.post(child, topic, id);
      use(id);
    };
    if (route.rank > 0) return messenger.listen<string>(topic, (_, id) => passOn(id));
    let id: string;
    try {
      id = Buffer.from(gpu.within(libraries.nccl.ncclGetUniqueId).internal).toString('base64');
    } catch (thrown) {
      return this.stop(thrown as Error);
    }
    passOn(id);
  }
}
