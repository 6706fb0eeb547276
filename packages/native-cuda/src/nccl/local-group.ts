/**
 * The ranks of one NCCL communicator that this thread drives: one, or after `initAll` all of them.
 *
 * NCCL wants the calls of one thread's ranks in one group, where each send meets its receive. So a rank posts its
 * calls here, and they are issued once their counterparts in this thread are posted too. The communicators do not
 * block: after a group, nothing may touch them or their streams until they have left the state `ncclInProgress`.
 */
import { TuttiError } from '@tutti/core';
import { markReleased, StatusError } from '@tutti/native-runtime';
import { ncclInProgress, ncclRemoteError, ncclSuccess, type ncclComm_t } from '../generated/nccl/index.js';
import { inBackground, inContext } from '../gpu/background.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { whenNcclIdle } from '../gpu/idle.js';
import { poller, type Polled } from '../gpu/poller.js';
import { ncclPath, textOf, type Libraries } from '../libraries.js';
import type { NativeCall } from '../native.js';

export interface Request {
  /** Every rank makes a call of kind `all`. */
  readonly kind: 'all' | 'send' | 'recv';
  readonly peer?: number;
  /** It returns the communicator if it makes it. */
  issue(comm: ncclComm_t | undefined): ncclComm_t | void;
}

/** Yields calls, and goes on once they are on the stream; or yields something to wait for. Its context is current. */
export type Program = Generator<Request[] | Completion, void, void>;

export class LocalRank {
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

/** Before this version, a group in progress lives in its thread's own state: the thread may begin no other meanwhile. */
export const CONCURRENT_GROUPS_SINCE = 22_700;
const GROUPED_ABORTS_SINCE = 22_200;
/** A lost peer shows in NCCL and on the host's link. The link knows which rank it was, so it gets this long to say. */
const REMOTE_ERROR_GRACE_MS = 250;

const inProgress = new Set<LocalGroup>();
const aborting = new Set<LocalGroup>();

export class LocalGroup implements Polled {
  /** Settles once NCCL's communicators are gone, with its error if that ended them. */
  readonly ended = new Completion();
  private readonly ranks = new Map<number, LocalRank>();
  private error: Error | undefined;
  private remoteErrorAt: number | undefined;
  private finalizing = false;
  /** NCCL is destroying or aborting the communicators, which nothing else may touch any more. */
  private released = false;
  private moving = false;

  /** `size` ranks will be added. */
  constructor(
    private readonly libraries: Libraries,
    private readonly size: number,
  ) {}

  add(rank: number, gpu: Gpu): LocalRank {
    const local = new LocalRank(rank, gpu);
    this.ranks.set(rank, local);
    gpu.retain();
    this.ended.finally(() => gpu.release());
    return local;
  }

  /** The rank stays `active`, and NCCL is asked for errors, until its owner says otherwise. */
  run(local: LocalRank, program: Program): Completion {
    if (this.released) return this.ended;
    const launched = (local.launched = new Completion());
    local.program = program;
    local.active = true;
    poller.watch(this);
    this.guarded(() => this.advance());
    return launched;
  }

  /** Once every rank here has left, the communicators are finalized and destroyed. Finalizing lets data that is still in NCCL's buffers reach the peers. */
  leave(local: LocalRank): void {
    local.left = true;
    const ranks = [...this.ranks.values()];
    if (this.released || aborting.has(this) || !ranks.every(({ left }) => left)) return;
    this.finalizing = true;
    for (const one of ranks)
      one.posted = [{ kind: 'all', issue: (comm) => void this.libraries.nccl.ncclCommFinalize(comm!) }];
    poller.watch(this, false);
    this.guarded(() => this.advance());
  }

  get isEnding(): boolean {
    return this.finalizing || this.released || aborting.has(this);
  }

  /** Whether work that has left the stream did so by finishing. If not, the group is about to end. */
  isSound(): boolean {
    if (this.released || aborting.has(this)) return false;
    try {
      this.isReady();
    } catch (thrown) {
      this.abort(this.explain(thrown));
    }
    return this.remoteErrorAt === undefined && !aborting.has(this);
  }

  /** Takes effect at the next poll, so that `comm.abort` returns at once, and all that fail together end together. */
  abort(error?: Error): void {
    if (this.released) return;
    this.error ??= error;
    aborting.add(this);
    poller.watch(this);
  }

  poll(): boolean {
    if (this.released) return false;
    if (aborting.has(this)) return (LocalGroup.abortAll(this.libraries), true);
    return this.guarded(() => {
      const waited = inProgress.has(this);
      if (!this.isReady()) return false;
      const moved = this.advance();
      if (!this.isEnding && ![...this.ranks.values()].some(({ active }) => active)) poller.unwatch(this);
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
    for (const { comm } of this.ranks.values()) {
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
    const ranks = [...this.ranks.values()];
    for (let moved = false; ; moved = true) {
      if (inProgress.has(this) || aborting.has(this)) return moved;
      if (this.finalizing && ranks.every(({ posted }) => posted.length === 0)) return (this.destroy(), true);
      for (const local of ranks) if (this.resume(local)) moved = true;
      if (inProgress.size > 0 && this.libraries.ncclVersion < CONCURRENT_GROUPS_SINCE) return moved;
      const matched = this.takeMatched(ranks);
      if (matched.length === 0) return moved;
      this.issue(matched);
    }
  }

  private resume(local: LocalRank): boolean {
    let moved = false;
    while (local.program !== undefined && local.posted.length === 0 && local.awaited?.settled !== false) {
      if (local.awaited?.error !== undefined) throw local.awaited.error;
      const next = local.gpu.within(() => local.program!.next());
      local.awaited = next.value instanceof Completion ? next.value : undefined;
      if (Array.isArray(next.value)) local.posted = next.value;
      moved = true;
      if (!next.done) continue;
      local.program = undefined;
      local.launched.settle();
    }
    return moved;
  }

  private takeMatched(ranks: readonly LocalRank[]): [LocalRank, Request][] {
    const all = (): [LocalRank, Request][] =>
      ranks.flatMap((local) => local.posted.splice(0).map((request): [LocalRank, Request] => [local, request]));
    if (ranks.length < this.size) return [];
    if (this.size === 1 || ranks.every(({ posted }) => posted[0]?.kind === 'all')) return all();
    const pairs: [LocalRank, Request][] = [];
    for (const sender of ranks) {
      for (const send of sender.posted.filter(({ kind }) => kind === 'send')) {
        const receiver = this.ranks.get(send.peer!)!;
        const at = receiver.posted.findIndex(({ kind, peer }) => kind === 'recv' && peer === sender.rank);
        if (at < 0) continue;
        pairs.push([sender, send], [receiver, ...receiver.posted.splice(at, 1)] as [LocalRank, Request]);
        sender.posted.splice(sender.posted.indexOf(send), 1);
      }
    }
    return pairs;
  }

  private issue(group: readonly [LocalRank, Request][]): void {
    const { nccl } = this.libraries;
    inProgress.add(this);
    // With no context current, NCCL would make one on GPU 0.
    group[0][0].gpu.within(() => {
      nccl.ncclGroupStart();
      try {
        for (const [local, request] of group)
          local.comm = local.gpu.within(() => request.issue(local.comm)) ?? local.comm;
      } catch (thrown) {
        attempt(nccl.ncclGroupEnd);
        throw thrown;
      }
      nccl.ncclGroupEnd();
    });
    this.isReady();
  }

  /** Destroying frees memory, which waits for the whole GPU and may hold up launches meanwhile. So it waits for a pause. */
  private destroy(): void {
    poller.unwatch(this);
    let left = this.ranks.size;
    const release = (): void => {
      if (--left > 0 || this.released || aborting.has(this)) return;
      inBackground(this.release('ncclCommDestroy')).finally(() => this.end());
    };
    for (const { gpu } of this.ranks.values()) gpu.queue.run().finally(() => whenNcclIdle(release));
  }

  /** The calls that end the communicators, for another thread to make. The bindings take them for ended from now on. */
  private release(symbol: 'ncclCommDestroy' | 'ncclCommAbort'): NativeCall[] {
    this.released = true;
    poller.unwatch(this);
    return [...this.ranks.values()].flatMap(({ gpu, comm }) => {
      if (!comm?.isOpen) return [];
      markReleased(comm);
      return inContext(gpu, [ncclPath(), symbol, comm.address]);
    });
  }

  private end(): void {
    this.released = true;
    inProgress.delete(this);
    poller.unwatch(this);
    this.ended.settle(this.error);
  }

  /**
   * An abort waits for the whole GPU, on which another communicator's kernel may wait for the same lost peer. So aborts go
   * on other threads, and in one group of NCCL's, which stops all their kernels first.
   */
  private static abortAll({ nccl, ncclVersion }: Libraries): void {
    const groups = [...aborting];
    aborting.clear();
    const here = groups.find((group) => inProgress.has(group) && ncclVersion < CONCURRENT_GROUPS_SINCE);
    const elsewhere = groups.filter((group) => group !== here);
    const batches = ncclVersion < GROUPED_ABORTS_SINCE ? elsewhere.map((group) => [group]) : [elsewhere];
    for (const batch of batches.filter(({ length }) => length > 0)) {
      const ranks = batch.flatMap((group) => [...group.ranks.values()]).filter(({ comm }) => comm?.isOpen);
      let calls = batch.flatMap((group) => group.release('ncclCommAbort'));
      if (ranks.length > 1 && ncclVersion >= GROUPED_ABORTS_SINCE)
        calls = inContext(ranks[0].gpu, [ncclPath(), 'ncclGroupStart', 0n], ...calls, [ncclPath(), 'ncclGroupEnd', 0n]);
      inBackground(calls).finally(() => batch.forEach((group) => group.end()));
    }
    if (here === undefined) return;
    for (const { gpu, comm } of here.ranks.values())
      if (comm?.isOpen) attempt(() => gpu.within(() => nccl.ncclCommAbort(comm)));
    here.end();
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
