/**
 * The ranks of one NCCL communicator that this thread drives: one, or after `initAll` all of them.
 *
 * NCCL wants the calls of one thread's ranks in one group, where each send meets its receive. So a rank posts its
 * calls here, and they are issued once their counterparts in this thread are posted too. The communicators do not
 * block: after a group, nothing may touch them or their streams until they have left the state `ncclInProgress`.
 */
import { TuttiError } from '@tutti/core';
import { ncclInProgress, ncclRemoteError, ncclSuccess, type ncclComm_t } from '../generated/nccl/index.js';
import { StatusError } from '../generated/runtime/library.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { poller, type Polled } from '../gpu/poller.js';
import { textOf, type Libraries } from '../libraries.js';

export interface Request {
  /** Every rank makes a call of kind `all`. */
  readonly kind: 'all' | 'send' | 'recv';
  readonly peer?: number;
  /** It returns the communicator if it makes it. */
  issue(comm: ncclComm_t | undefined): ncclComm_t | void;
}

/** Yields calls, and goes on once they are on the stream; or yields something to wait for. Its context is current. */
export type Program = Generator<Request[] | Completion, void, void>;

export class Seat {
  comm: ncclComm_t | undefined;
  posted: Request[] = [];
  program: Program | undefined;
  awaited: Completion | undefined;
  /** Settles when the program has put all its work on the stream, or with the reason why it never will. */
  launched = new Completion();
  /** The GPU is still at work, so NCCL may yet report an error. */
  active = false;
  left = false;

  constructor(
    readonly rank: number,
    readonly gpu: Gpu,
  ) {}
}

/** Before this version, a thread may begin no group while its last one is in progress. */
const CONCURRENT_GROUPS_SINCE = 21_900;
const GROUPED_ABORTS_SINCE = 22_200;
/** A lost peer shows in NCCL and on the host's link. The link knows which rank it was, so it gets this long to say. */
const REMOTE_ERROR_GRACE_MS = 250;

const inProgress = new Set<Clique>();
const doomed = new Set<Clique>();

export class Clique implements Polled {
  /** Settles once NCCL's communicators are gone, with its error if that ended them. */
  readonly ended = new Completion();
  private readonly seats = new Map<number, Seat>();
  private error: Error | undefined;
  private remoteErrorAt: number | undefined;
  private finalizing = false;
  private moving = false;

  /** `size` ranks will take a seat. */
  constructor(
    private readonly libraries: Libraries,
    private readonly size: number,
  ) {}

  seat(rank: number, gpu: Gpu): Seat {
    const seat = new Seat(rank, gpu);
    this.seats.set(rank, seat);
    gpu.retain();
    this.ended.finally(() => gpu.release());
    return seat;
  }

  /** The seat stays `active`, and NCCL is asked for errors, until its owner says otherwise. */
  run(seat: Seat, program: Program): Completion {
    if (this.ended.settled) return this.ended;
    const launched = (seat.launched = new Completion());
    seat.program = program;
    seat.active = true;
    poller.watch(this);
    this.guarded(() => this.advance());
    return launched;
  }

  /** The last to leave begins the end. Finalizing lets data that is still in NCCL's buffers reach the peers. */
  leave(seat: Seat): void {
    seat.left = true;
    const seats = [...this.seats.values()];
    if (this.ended.settled || doomed.has(this) || !seats.every(({ left }) => left)) return;
    this.finalizing = true;
    for (const one of seats)
      one.posted = [{ kind: 'all', issue: (comm) => void this.libraries.nccl.ncclCommFinalize(comm!) }];
    poller.watch(this, false);
    this.guarded(() => this.advance());
  }

  get isEnding(): boolean {
    return this.finalizing || doomed.has(this);
  }

  /** Whether work that has left the stream did so by finishing. If not, the clique is about to end. */
  isSound(): boolean {
    if (this.ended.settled || doomed.has(this)) return false;
    try {
      this.isReady();
    } catch (thrown) {
      this.abort(this.explain(thrown));
    }
    return this.remoteErrorAt === undefined && !doomed.has(this);
  }

  /** Takes effect at the next poll, so that `comm.abort` returns at once, and all that fail together end together. */
  abort(error?: Error): void {
    if (this.ended.settled) return;
    this.error ??= error;
    doomed.add(this);
    poller.watch(this);
  }

  poll(): boolean {
    if (this.ended.settled) return false;
    if (doomed.has(this)) return (Clique.abortDoomed(this.libraries), true);
    return this.guarded(() => {
      const waited = inProgress.has(this);
      if (!this.isReady()) return false;
      const moved = this.advance();
      if (!this.isEnding && ![...this.seats.values()].some(({ active }) => active)) poller.unwatch(this);
      return moved || waited;
    });
  }

  private guarded(run: () => boolean): boolean {
    if (this.moving) return false;
    this.moving = true;
    try {
      return run();
    } catch (thrown) {
      this.abort(this.explain(thrown));
      return true;
    } finally {
      this.moving = false;
    }
  }

  private explain(thrown: unknown): Error {
    const last =
      thrown instanceof StatusError &&
      thrown.statusName.startsWith('nccl') &&
      this.libraries.nccl.ncclGetLastError(null);
    return last
      ? new TuttiError('ERR_NATIVE', `${textOf(thrown)}. NCCL last said: ${last}`, { cause: thrown })
      : (thrown as Error);
  }

  /** Throws NCCL's asynchronous error. */
  private isReady(): boolean {
    const { nccl } = this.libraries;
    let ready = true;
    for (const { comm } of this.seats.values()) {
      const state = comm === undefined ? ncclSuccess : nccl.ncclCommGetAsyncError(comm);
      if (state === ncclSuccess) continue;
      ready = false;
      if (state === ncclInProgress) continue;
      const now = performance.now();
      if (state !== ncclRemoteError || now > (this.remoteErrorAt ??= now) + REMOTE_ERROR_GRACE_MS)
        throw nccl.errorOf('NCCL', state);
    }
    if (ready) inProgress.delete(this);
    return ready;
  }

  private advance(): boolean {
    const seats = [...this.seats.values()];
    for (let moved = false; ; moved = true) {
      if (inProgress.has(this) || doomed.has(this)) return moved;
      if (this.finalizing && seats.every(({ posted }) => posted.length === 0)) return (this.destroy(), true);
      for (const seat of seats) if (this.resume(seat)) moved = true;
      if (inProgress.size > 0 && this.libraries.ncclVersion < CONCURRENT_GROUPS_SINCE) return moved;
      const group = this.takeMatched(seats);
      if (group.length === 0) return moved;
      this.issue(group);
    }
  }

  private resume(seat: Seat): boolean {
    let moved = false;
    while (seat.program !== undefined && seat.posted.length === 0 && seat.awaited?.settled !== false) {
      if (seat.awaited?.error !== undefined) throw seat.awaited.error;
      const next = seat.gpu.within(() => seat.program!.next());
      seat.awaited = next.value instanceof Completion ? next.value : undefined;
      if (Array.isArray(next.value)) seat.posted = next.value;
      moved = true;
      if (!next.done) continue;
      seat.program = undefined;
      seat.launched.settle();
    }
    return moved;
  }

  private takeMatched(seats: readonly Seat[]): [Seat, Request][] {
    const all = (): [Seat, Request][] =>
      seats.flatMap((seat) => seat.posted.splice(0).map((request): [Seat, Request] => [seat, request]));
    if (seats.length < this.size) return [];
    if (this.size === 1 || seats.every(({ posted }) => posted[0]?.kind === 'all')) return all();
    const pairs: [Seat, Request][] = [];
    for (const sender of seats) {
      for (const send of sender.posted.filter(({ kind }) => kind === 'send')) {
        const receiver = this.seats.get(send.peer!)!;
        const at = receiver.posted.findIndex(({ kind, peer }) => kind === 'recv' && peer === sender.rank);
        if (at < 0) continue;
        pairs.push([sender, send], [receiver, ...receiver.posted.splice(at, 1)] as [Seat, Request]);
        sender.posted.splice(sender.posted.indexOf(send), 1);
      }
    }
    return pairs;
  }

  private issue(group: readonly [Seat, Request][]): void {
    const { nccl } = this.libraries;
    inProgress.add(this);
    // With no context current, NCCL would make one on GPU 0.
    group[0][0].gpu.within(() => {
      nccl.ncclGroupStart();
      try {
        for (const [seat, request] of group) seat.comm = seat.gpu.within(() => request.issue(seat.comm)) ?? seat.comm;
      } catch (thrown) {
        attempt(nccl.ncclGroupEnd);
        throw thrown;
      }
      nccl.ncclGroupEnd();
    });
    this.isReady();
  }

  private destroy(): void {
    for (const { gpu, comm } of this.seats.values())
      attempt(() => gpu.within(() => this.libraries.nccl.ncclCommDestroy(comm!)));
    this.end();
  }

  private end(): void {
    inProgress.delete(this);
    poller.unwatch(this);
    this.ended.settle(this.error);
  }

  /** Aborting one may wait for the whole GPU, on which another's kernel waits for the same lost peer. A group stops all first. */
  private static abortDoomed({ nccl, ncclVersion }: Libraries): void {
    const cliques = [...doomed];
    doomed.clear();
    const seats = cliques.flatMap(({ seats }) => [...seats.values()]).filter(({ comm }) => comm?.isOpen);
    const abortEach = (): void => {
      for (const { gpu, comm } of seats) attempt(() => gpu.within(() => nccl.ncclCommAbort(comm!)));
    };
    if (seats.length < 2 || ncclVersion < GROUPED_ABORTS_SINCE) abortEach();
    else attempt(() => seats[0].gpu.within(() => (nccl.ncclGroupStart(), abortEach(), nccl.ncclGroupEnd())));
    for (const clique of cliques) clique.end();
  }
}

/** For calls on the way out, whose failure is secondary to the one that is reported. */
function attempt(run: () => unknown): void {
  try {
    run();
  } catch {
    // Nothing more can be done for it.
  }
}
