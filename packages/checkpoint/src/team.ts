/**
 * The ranks that save or load together, and how they wait for each other's disks.
 *
 * A rank that simply worked until it was done would look lost to peers that wait in a collective. So while any rank is
 * working, all of them meet in a short allreduce several times a second. A rank that has really stopped misses that, and
 * is timed out as usual. The same allreduce spreads the news of an error, so that every rank stops and throws it.
 */
import { TuttiError, type Communicator, type ErrorCode } from '@tutti/core';
import { nameRanks, reasonOf } from '@tutti/core/checkpointing';
import { Problem, type Kind } from './problem.js';

/** Awaits one request to the disk, and notes the progress. It throws if the call has been given up meanwhile. */
export type Watch = <T>(request: Promise<T>) => Promise<T>;

export interface TeamSettings {
  readonly where: string;
  readonly folder: string;
  readonly diskTimeoutMs: number;
}

interface Report {
  readonly code: ErrorCode;
  readonly message: string;
  readonly kind?: Kind;
}

const LONGEST_BEAT_MS = 250;
const STOPPED = new Error('Another rank has failed.');
const kinds = new WeakMap<object, Kind | undefined>();

export const kindOf = (error: unknown): Kind | undefined => kinds.get(error as object);

/** Waits for a promise that never rejects, but for no longer than `ms`. */
export async function waitAtMost(promise: Promise<unknown>, ms: number): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise((resolve) => {
    timer = setTimeout(resolve, ms);
  });
  await Promise.race([promise, timeUp]);
  clearTimeout(timer);
}

export class Team {
  readonly rank: number;
  readonly size: number;
  private readonly beatMs: number;

  /** Without `comm`, the team is this rank alone. */
  constructor(
    readonly settings: TeamSettings,
    readonly comm?: Communicator,
    timeoutMs = Infinity,
  ) {
    this.rank = comm?.rank ?? 0;
    this.size = comm?.size ?? 1;
    this.beatMs = Math.min(LONGEST_BEAT_MS, timeoutMs / 8, settings.diskTimeoutMs / 4);
  }

  /** Whether the ranks can still work together after `error`, to clean up or to find out more. */
  survives(error: unknown): boolean {
    return kinds.has(error as object) && kindOf(error) !== 'stall' && this.comm?.error === undefined;
  }

  /** An error that every rank makes alike. */
  error({ code, message, kind }: Report, ranks?: readonly number[], cause?: unknown): TuttiError {
    const error = new TuttiError(code, `${this.settings.where}: ${message}`, { ranks, cause });
    kinds.set(error, kind);
    return error;
  }

  /** The error for ranks that do not see what rank 0 sees. */
  noCommonFolder(ranks: readonly number[]): TuttiError {
    const message =
      `${nameRanks(ranks)} and rank 0 do not see the same folder at ${this.settings.folder}. ` +
      'Give all ranks one folder, which across hosts must be on a shared file system.';
    return this.error(new Problem(message), ranks);
  }

  /** Throws unless every rank's `sight` of the folder is that of rank 0. */
  async checkCommonFolder(sight: unknown): Promise<void> {
    const all = await this.allGather(sight);
    const odd = [...all.keys()].filter((rank) => all[rank] !== all[0]);
    if (odd.length > 0) throw this.noCommonFolder(odd);
  }

  async allGather<T>(value: T): Promise<T[]> {
    return this.comm?.allGatherObject(value) ?? [value];
  }

  /** Gives rank 0 every rank's value. */
  async gather<T>(value: T): Promise<T[] | undefined> {
    return this.comm === undefined ? [value] : this.comm.gatherObject(value, { root: 0 });
  }

  async broadcast<T>(value: T | undefined): Promise<T> {
    return this.comm === undefined ? value! : this.comm.broadcastObject(value, { root: 0 });
  }

  /** Runs `work` on rank 0, and gives every rank its result. */
  async first<T>(work: (watch: Watch) => Promise<T>): Promise<T> {
    return this.broadcast(await this.each(async (watch) => (this.rank === 0 ? work(watch) : undefined)));
  }

  /** Runs `work` on every rank, and resolves to this rank's result once all have finished. If it throws on any, this does on all. */
  async each<T>(work: (watch: Watch) => Promise<T> | T): Promise<T> {
    const { comm, beatMs, settings } = this;
    let outcome: { result: T } | { thrown: unknown } | undefined;
    let isStopped = false;
    // Beats are counted, and not time, since the program may keep this thread from hearing the disk's answer.
    let silentBeats = 0;
    const watch: Watch = async (request) => {
      const result = await request;
      silentBeats = 0;
      if (isStopped || comm?.error !== undefined) throw STOPPED;
      return result;
    };
    const ended = (async (): Promise<void> => {
      try {
        const result = await work(watch);
        outcome ??= { result };
      } catch (thrown) {
        outcome ??= { thrown };
      }
    })();
    try {
      for (;;) {
        if (outcome === undefined) await waitAtMost(ended, beatMs);
        if (silentBeats++ * beatMs > settings.diskTimeoutMs) outcome ??= { thrown: this.stall() };
        const own = Int32Array.of(Number(outcome === undefined), Number(outcome !== undefined && 'thrown' in outcome));
        const [working, failed] = (await comm?.allReduce(own)) ?? own;
        isStopped ||= failed > 0;
        if (working > 0) continue;
        if ('result' in outcome! && failed === 0) return outcome.result;
        throw await this.agreeOnError('thrown' in outcome! ? outcome.thrown : STOPPED);
      }
    } finally {
      isStopped = true;
    }
  }

  private stall(): Problem {
    const { folder, diskTimeoutMs } = this.settings;
    const message = `the disk of ${folder} has not answered rank ${this.rank} for ${diskTimeoutMs} ms. If it is only slow, raise \`diskTimeoutMs\`.`;
    return new Problem(message, 'stall');
  }

  private reportOf(thrown: unknown): Report {
    if (thrown instanceof Problem) return { code: thrown.code, message: thrown.message, kind: thrown.kind };
    const { where, folder } = this.settings;
    const reason = reasonOf(thrown);
    if (thrown instanceof TuttiError)
      return { code: thrown.code, message: reason.replace(`${where}: `, ''), kind: kindOf(thrown) };
    return { code: 'ERR_CHECKPOINT', message: `rank ${this.rank} cannot use ${folder}: ${reason}.` };
  }

  /** The lowest failed rank's error is everyone's. A stall comes before the others, so that nobody turns to that disk again. */
  private async agreeOnError(thrown: unknown): Promise<TuttiError> {
    const reports = await this.allGather(thrown === STOPPED ? undefined : this.reportOf(thrown));
    const ranks = [...reports.keys()].filter((rank) => reports[rank] !== undefined);
    const report = reports.find((one) => one?.kind === 'stall') ?? reports[ranks[0]]!;
    const isOwn = thrown === STOPPED || thrown instanceof Problem;
    return this.error(report, report.kind === 'damage' ? [] : ranks, isOwn ? undefined : thrown);
  }
}
