/** Turns the ranks' reports into the status of their job, which is also what `--json` prints. */
import { RECENT_MS, sizeOf, type Report, type Reports } from '@tutti/core/launcher';
import { findHoldUp, type HoldUp } from './hold-up.js';

/** A waiting rank writes its report five times a second. One this old is from a rank that has gone on to other things. */
const FRESH_MS = 1000;

export interface RankStatus {
  readonly rank: number;
  readonly host: string;
  /** A rank is `unknown` if it could not be heard: it is cut off, or stopped with all of its host's ranks, or in a browser. */
  readonly state: 'waiting' | 'running' | 'stopped' | 'ended' | 'unknown';
  readonly pid?: number;
  /** The call that it waits in, and for how long it has. */
  readonly call?: string;
  readonly callMs?: number;
  readonly waitsFor: readonly number[];
  /** How many calls it has made, and about how long ago the last began. */
  readonly calls?: number;
  readonly quietMs?: number;
  readonly lastCollective?: string;
  /** The share of the last ten seconds that it has spent waiting, and of all its time. */
  readonly waitShare?: number;
  readonly totalWaitShare?: number;
  readonly unmatched?: string;
  readonly failure?: string;
}

export interface JobStatus {
  readonly id: string;
  readonly program?: string;
  readonly backend: string;
  readonly runningMs: number;
  readonly ranks: readonly RankStatus[];
  readonly holdUp?: HoldUp;
}

const isFresh = ({ ageMs, state }: Report): boolean => ageMs < FRESH_MS && state !== 'stopped';
const waitOf = (report: Report | undefined): Report['activity']['wait'] =>
  report !== undefined && isFresh(report) ? report.activity.wait : undefined;

/** How long a rank had waited by a time since its start. Between two of its marks, it is taken to have waited evenly. */
function waitedBy({ waited }: Report['activity'], atMs: number): number {
  const next = waited.findIndex(([markMs]) => markMs >= atMs);
  if (next <= 0) return waited.at(next)![1];
  const [[fromMs, before], [toMs, after]] = [waited[next - 1], waited[next]];
  return before + ((after - before) * (atMs - fromMs)) / (toMs - fromMs);
}

/** The time since a fresh report is unknown, and so is left out. The time since an old one was spent in other things. */
function sharesOf(report: Report): Pick<RankStatus, 'waitShare' | 'totalWaitShare'> {
  const { activity, ageMs } = report;
  const [writtenMs, waitMs] = activity.waited.at(-1)!;
  const endMs = Math.max(1, isFresh(report) ? writtenMs : writtenMs + ageMs);
  const recentMs = Math.min(RECENT_MS, endMs);
  const share = (part: number, whole: number): number => Math.min(1, Math.round((1000 * part) / whole) / 1000);
  return {
    waitShare: share(waitMs - waitedBy(activity, endMs - recentMs), recentMs),
    totalWaitShare: share(waitMs, endMs),
  };
}

/** A rank cannot always see who has come to its collective, but those that wait in it too say so themselves. */
function waitsFor(report: Report, reports: Reports): number[] {
  const { ranks = [], collective } = waitOf(report) ?? {};
  const hasCome = (rank: number): boolean => {
    const other = reports.get(rank)?.activity.wait?.collective;
    return collective !== undefined && other?.[0] === collective[0] && other[1] >= collective[1];
  };
  return ranks.filter((rank) => !hasCome(rank)).sort((a, b) => a - b);
}

function statusOf(report: Report, host: string, reports: Reports): RankStatus {
  const { rank, pid, activity, ageMs } = report;
  const wait = waitOf(report);
  const awake = wait === undefined ? 'running' : 'waiting';
  return {
    rank,
    host,
    state: report.state === 'stopped' ? 'stopped' : awake,
    pid,
    call: wait?.call,
    // A short wait is a sample, and has most likely ended since.
    callMs: wait && (wait.ms < ageMs ? wait.ms : wait.ms + ageMs),
    waitsFor: waitsFor(report, reports),
    calls: activity.calls,
    quietMs: activity.quietMs + ageMs,
    // A rank that has fallen silent may have made more calls since its report.
    lastCollective: isFresh(report) ? activity.lastCollective : undefined,
    ...sharesOf(report),
    unmatched: wait && activity.unmatched,
    failure: activity.failure,
  };
}

export function jobOf(reports: Reports): JobStatus {
  const all = [...reports.values()].sort((a, b) => a.rank - b.rank);
  const [first] = all;
  const hosts = first.hosts.flatMap(([name, count]) => Array<string>(count).fill(name));
  const ended = new Set(all.flatMap(({ activity }) => activity.ended));
  const ranks = Array.from({ length: sizeOf(first) }, (_, rank): RankStatus => {
    const report = reports.get(rank);
    if (report !== undefined) return statusOf(report, hosts[rank], reports);
    return { rank, host: hosts[rank], state: ended.has(rank) ? 'ended' : 'unknown', waitsFor: [] };
  });
  const runningMs = first.activity.waited.at(-1)![0] + first.ageMs;
  const { world: id, program, backend } = first;
  return { id, program, backend, runningMs, ranks, holdUp: findHoldUp(ranks, runningMs) };
}
