/**
 * The ranks of one NCCL communicator that this thread drives: one, or after `initAll` all of them.
 *
 * NCCL wants the calls of one thread's ranks in one group, where each send meets its receive. So a rank posts its
 * calls here, and they are issued once their counterparts in this thread are posted too. The communicators do not
 * block: after a group, nothing may touch them or their streams until they have left the state `ncclInProgress`.
 */
import { markReleased } from '@tutti/native-runtime';
import { ncclInProgress, ncclRemoteError, ncclSuccess, type ncclComm_t } from '../generated/nccl/index.js';
import { inContext } from '../gpu/background.js';
import { Completion } from '../gpu/completion.js';
import type { Gpu } from '../gpu/gpu.js';
import { whenNcclIdle } from '../gpu/idle.js';
import { poller, type Polled } from '../gpu/poller.js';
import { ncclPath, type Libraries } from '../libraries.js';
import { native, type NativeCall } from '../native.js';
import { explain } from './errors.js';

export interface Request {
  /** Every rank makes a call of kind `all`. */
  readonly kind: 'all' | 'send' | 'recv';
  readonly peer?: number;
  /** Makes the call. The one that creates the communicator returns it. */
  issue(comm: ncclComm_t | undefined): ncclComm_t | void;
}

/**
 * A program yields calls, and is resumed once they are on the stream, or yields something to wait for. It runs with its
 * GPU's context current.
 */
export type Program = Generator<Request[] | Completion, void, void>;

export class LocalRank {
  comm: ncclComm_t | undefined;
  posted: Request[] = [];
  program: Program | undefined;
  awaited: Completion | undefined;
  /** Settles when the program has put all its work on the stream. */
  launched = new Completion();
  /** The GPU is still at work, so NCCL may yet report an error. */
  active = false;
  left = false;

  constructor(
    readonly rank: number,
    readonly gpu: Gpu,
  ) {}
}

/** Both NCCL and the host's link notice a lost peer. Only the link knows its rank, so it gets this long to report first. */
const REMOTE_ERROR_GRACE_MS = 250;

/** The groups that will be aborted at the next poll. */
const aborting = new Set<LocalGroup>();

export class LocalGroup implements Polled {
  /** Settles once NCCL's communicators are gone, with its error if that ended them. */
  readonly ended = new Completion();
  private readonly ranks = new Map<number, LocalRank>();
  private error: Error | undefined;
  private remoteErrorAt: number | undefined;
  private finalizing = false;
  /** NCCL has yet to finish the last group of calls. */
  private inProgress = false;
  /** Present once another thread destroys or aborts the communicators, which nothing else may touch any more. */
  private haveEnded: (() => boolean) | undefined;
  private abandoned = false;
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
    const launched = new Completion();
    local.launched = launched;
    local.program = program;
    local.active = true;
    poller.watch(this);
    this.guarded(() => this.advance());
    return launched;
  }

  /**
   * Once every rank here has left, the communicators are finalized and destroyed. Finalizing lets the data that is still in
   * NCCL's buffers reach the peers.
   */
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

  private get released(): boolean {
    return this.haveEnded !== undefined;
  }

  /** Whether NCCL is at work on another thread, so that the streams may not be touched. It needs no poll to change. */
  isWorking(): boolean {
    if (aborting.has(this)) LocalGroup.abortAll();
    if (this.haveEnded !== undefined) return !this.haveEnded();
    const { nccl } = this.libraries;
    return [...this.ranks.values()].some(({ comm }) => comm && nccl.ncclCommGetAsyncError(comm) === ncclInProgress);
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
      this.abort(explain(this.libraries.nccl, thrown));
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

  /** Aborts the communicators unless they are being destroyed, and stops keeping the process alive for their end. */
  abandon(): void {
    this.abandoned = true;
    if (this.released) return poller.watch(this, false);
    aborting.add(this);
    LocalGroup.abortAll();
  }

  poll(): boolean {
    if (this.haveEnded !== undefined) {
      if (!this.haveEnded()) return false;
      poller.unwatch(this);
      this.ended.settle(this.error);
      return true;
    }
    if (aborting.has(this)) {
      LocalGroup.abortAll();
      return true;
    }
    return this.guarded(() => {
      const waited = this.inProgress;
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
      this.abort(explain(this.libraries.nccl, thrown));
      return true;
    } finally {
      this.moving = false;
    }
  }

  /** Whether the communicators may be given another call. It throws NCCL's asynchronous error. */
  private isReady(): boolean {
    const { nccl } = this.libraries;
    let ready = true;
    for (const { comm } of this.ranks.values()) {
      const state = comm === undefined ? ncclSuccess : nccl.ncclCommGetAsyncError(comm);
      if (state === ncclSuccess) continue;
      ready = false;
      if (state === ncclInProgress) continue;
      if (state === ncclRemoteError) this.remoteErrorAt ??= performance.now();
      const isInGrace = state === ncclRemoteError && performance.now() < this.remoteErrorAt! + REMOTE_ERROR_GRACE_MS;
      if (!isInGrace) throw nccl.errorOf('NCCL', state);
    }
    if (ready) this.inProgress = false;
    return ready;
  }

  private advance(): boolean {
    const ranks = [...this.ranks.values()];
    for (let moved = false; ; moved = true) {
      if (this.inProgress || this.released || aborting.has(this)) return moved;
      if (this.finalizing && ranks.every(({ posted }) => posted.length === 0)) {
        this.destroy();
        return true;
      }
      for (const local of ranks) if (this.resume(local)) moved = true;
      if (this.released) return true;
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
    this.inProgress = true;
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

  /**
   * Destroying frees memory, which waits for the whole GPU and may hold up launches meanwhile, so it is put off until the
   * GPU is idle. It also waits until the host's other processes have finalized, so it runs on another thread.
   */
  private destroy(): void {
    poller.unwatch(this);
    let busyRanks = this.ranks.size;
    const onIdle = (): void => {
      busyRanks--;
      if (busyRanks > 0 || this.released || aborting.has(this)) return;
      this.haveEnded = native().callInBackground(this.handOver('ncclCommDestroy'));
      poller.watch(this, false);
    };
    for (const { gpu } of this.ranks.values()) gpu.queue.run().finally(() => whenNcclIdle(onIdle));
  }

  /** Returns the calls that end the communicators, for another thread to make. The bindings take them for ended from now on. */
  private handOver(symbol: 'ncclCommDestroy' | 'ncclCommAbort'): NativeCall[] {
    return [...this.ranks.values()].flatMap(({ gpu, comm }) => {
      if (!comm?.isOpen) return [];
      markReleased(comm);
      return inContext(gpu, [ncclPath(), symbol, comm.address]);
    });
  }

  /**
   * An abort waits for the whole GPU, on which another communicator's kernel may wait for the same lost peer. So aborts run
   * on another thread, and in one group of NCCL's, which stops all their kernels first.
   */
  private static abortAll(): void {
    const groups = [...aborting];
    aborting.clear();
    const ranks = groups.flatMap((group) => [...group.ranks.values()]).filter(({ comm }) => comm?.isOpen);
    let calls = groups.flatMap((group) => group.handOver('ncclCommAbort'));
    if (ranks.length > 1)
      calls = inContext(ranks[0].gpu, [ncclPath(), 'ncclGroupStart', 0n], ...calls, [ncclPath(), 'ncclGroupEnd', 0n]);
    const haveEnded = native().callInBackground(calls);
    for (const group of groups) {
      group.haveEnded = haveEnded;
      poller.watch(group, !group.abandoned);
    }
  }
}

/** Makes a call whose failure is secondary to the one that is being reported. */
function attempt(run: () => unknown): void {
  try {
    run();
  } catch {
    // Nothing more can be done for it.
  }
}
