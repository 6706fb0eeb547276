/**
 * One communicator's calls on the GPU. It has a stream of its own, so that communicators keep independent orders, and an
 * NCCL communicator that is made at its first call. A new id serves a split, and the survivors of an aborted one, alike.
 */
import { TuttiError } from '@tutti/core';
import type { Channel, DeviceCall, Link, Route } from '@tutti/core/backend';
import { NCCL_UNIQUE_ID_BYTES } from '../generated/nccl/index.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { breakLull } from '../gpu/lull.js';
import { Stream } from '../gpu/stream.js';
import type { Libraries } from '../libraries.js';
import { issueCall } from './calls.js';
import type { Clique, Program, Seat } from './clique.js';
import { ScheduleRun } from './schedules.js';

export interface Home {
  readonly libraries: Libraries;
  readonly gpu: Gpu;
  readonly host: Link;
  cliqueFor(id: Uint8Array, size: number): Clique;
}

/** The host's link carries nothing else of this communicator's order meanwhile, so a schedule's first key is free. */
const ID_KEY = 0;

export class NcclChannel implements Channel {
  private readonly stream: Stream;
  private place: { readonly clique: Clique; readonly seat: Seat } | undefined;
  /** Ends the running call, once NCCL can put nothing more of it on the stream. */
  private stop: ((error: Error) => void) | undefined;
  private running: Completion | undefined;
  private aborted = false;

  constructor(
    private readonly home: Home,
    private readonly route: Route,
  ) {
    this.stream = new Stream(home.gpu);
  }

  run(call: DeviceCall): Completion {
    const { stream, route } = this;
    const { gpu, libraries } = this.home;
    const schedules = call.segments && new ScheduleRun(gpu, libraries.nccl, stream, call, route.members.length);
    const workspace = schedules && gpu.pool.take(schedules.workspaceBytes);
    const program = schedules ? schedules.program(workspace!.address) : this.whole(call);
    const done = (this.running = new Completion());
    const restoreLull = breakLull();
    const finish = (error: Error | undefined): void => {
      if (done.settled) return;
      if (this.place !== undefined) this.place.seat.active = false;
      this.stop = undefined;
      if (workspace !== undefined) gpu.pool.give(workspace);
      restoreLull();
      done.settle(error);
    };
    let stopped = false;
    this.stop = (error): void => {
      if (!stopped) stream.mark().finally(() => finish(error));
      stopped = true;
    };
    const launch = (all: Program): void => {
      const { clique, seat } = this.place!;
      clique.run(seat, all).finally(() => {
        if (clique.ended.settled) return this.lost();
        stream.mark().finally((error) => {
          // A kernel that meets an error, or an abort, may end as if it had finished.
          if (error !== undefined) clique.abort(error);
          else if (clique.isSound()) finish(undefined);
        });
      });
    };
    if (this.place !== undefined) launch(this.inTurn(program));
    else this.shareId((id) => launch(this.join(id, this.inTurn(program))));
    return done;
  }

  abort(): void {
    this.aborted = true;
    if (this.place === undefined || this.place.clique.ended.settled) this.lost();
    else this.place.clique.abort();
  }

  async close(): Promise<void> {
    await new Promise<void>((resolve) => (this.running ? this.running.finally(() => resolve()) : resolve()));
    if (this.place === undefined) return this.stream.destroy();
    const { clique, seat } = this.place;
    clique.ended.finally(this.stream.destroy);
    clique.leave(seat);
  }

  /** Where another rank of this thread aborted, its notice is on the way, and says more than this could. */
  private lost(): void {
    const error = this.place?.clique.ended.error;
    if (error !== undefined || this.aborted)
      this.stop?.(error ?? new TuttiError('ERR_ABORTED', 'the call was aborted.'));
  }

  private *whole(call: DeviceCall): Program {
    const { nccl } = this.home.libraries;
    yield [{ kind: 'all', issue: (comm) => issueCall(nccl, comm!, this.stream.handle, call, this.route.rank) }];
  }

  /** Orders the program after all that the device has been given. */
  private *inTurn(program: Program): Program {
    const { lane } = this.home.gpu;
    yield lane.inTurn(() => {});
    this.stream.follow(lane.stream);
    yield* program;
  }

  private join(id: Uint8Array, rest: Program): Program {
    const { rank, members } = this.route;
    const { nccl } = this.home.libraries;
    const clique = this.home.cliqueFor(id, members.length);
    this.place = { clique, seat: clique.seat(rank, this.home.gpu) };
    clique.ended.finally(() => this.lost());
    return (function* (): Program {
      yield [
        {
          kind: 'all',
          issue: () => nccl.ncclCommInitRankConfig(members.length, { internal: id }, rank, { blocking: 0 }),
        },
      ];
      yield* rest;
    })();
  }

  /** Down a binary tree from rank 0, so that no rank opens a connection to every other. */
  private shareId(use: (id: Uint8Array) => void): void {
    const { route } = this;
    const { host, gpu, libraries } = this.home;
    const failed = (error: Error | undefined): boolean => {
      if (error !== undefined && this.place !== undefined) this.place.clique.abort(error);
      else if (error !== undefined) this.stop?.(error);
      return error !== undefined;
    };
    const passOn = (id: Uint8Array): void => {
      for (const child of [2 * route.rank + 1, 2 * route.rank + 2])
        if (child < route.members.length) host.send(route, child, ID_KEY, true, id, failed);
      use(id);
    };
    const id = new Uint8Array(NCCL_UNIQUE_ID_BYTES);
    if (route.rank > 0)
      return host.recv(route, (route.rank - 1) >> 1, ID_KEY, true, id, (error) => failed(error) || passOn(id));
    try {
      id.set(gpu.within(libraries.nccl.ncclGetUniqueId).internal);
    } catch (thrown) {
      return void failed(thrown as Error);
    }
    passOn(id);
  }
}
