/** A job's status as text for a terminal. */
import { nameRanks } from '@tutti/core/launcher';
import { isStuck } from './hold-up.js';
import type { JobStatus, RankStatus } from './job.js';

const HEADINGS = ['RANK', 'HOST', 'PID', 'WAITING', 'IN ALL', 'NOW'];
/** Under the table, at most this many ranks get a line about a failure or an unmatched message. */
const MOST_REMARKS = 4;
const MOST_NAMED = 60;

/**
 * Labels, paths and messages are the program's. Control characters in them could move the cursor, and format characters
 * could reorder a line, so both are written as JSON would escape them.
 */
export const harmless = (text: string): string =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) =>
    character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
  );

function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

const percent = (share: number | undefined): string => (share === undefined ? '-' : `${Math.round(100 * share)}%`);
const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

function named(ranks: readonly number[]): string {
  const names = nameRanks(ranks);
  return names.length > MOST_NAMED ? `${ranks.length} ranks` : names;
}

function doing({ state, call, callMs, waitsFor, quietMs, lastCollective }: RankStatus): string {
  if (state === 'unknown') return 'no answer';
  if (state === 'ended' || state === 'stopped') return state;
  if (state === 'waiting')
    return `has waited ${duration(callMs!)}${waitsFor.length === 0 ? '' : ` for ${named(waitsFor)}`} in ${call}`;
  if (quietMs! >= 1000) return `running, with no call for ${duration(quietMs!)}`;
  return lastCollective === undefined ? 'running' : `running, after ${lastCollective}`;
}

function verdict({ ranks, holdUp }: JobStatus): string {
  if (holdUp === undefined)
    return ranks.some(isStuck) ? 'Ranks are waiting, but for no one rank.' : 'No rank holds the others up.';
  const culprits = holdUp.ranks.map((rank) => ranks[rank]);
  const isOne = culprits.length === 1;
  const subject = `R${nameRanks(holdUp.ranks).slice(1)}`;
  if (holdUp.why === 'deadlock') return `${subject} are waiting for each other.`;
  const claim = `${subject} ${isOne ? 'holds' : 'hold'} the others up`;
  if (holdUp.why === 'absent') return isOne ? `${claim}: ${doing(culprits[0])}.` : `${claim}.`;
  const median = (some: readonly RankStatus[]): string => {
    const shares = some.flatMap(({ waitShare }) => waitShare ?? []).sort((a, b) => a - b);
    return percent(shares[shares.length >> 1]);
  };
  const others = median(ranks.filter((one) => !culprits.includes(one)));
  return `${claim}: ${isOne ? 'it waits' : 'they wait'} ${median(culprits)} of the time, and the others ${others}.`;
}

function remarks(ranks: readonly RankStatus[]): string[] {
  const failures = new Map(ranks.flatMap(({ failure, rank }) => (failure ? [[failure, rank] as const] : [])).reverse());
  return [
    ...[...failures].map(([failure, rank]) => `Rank ${rank}'s communicator has failed: ${failure}`),
    ...ranks.filter((one) => isStuck(one) && one.unmatched).map(({ rank, unmatched }) => `Rank ${rank} ${unmatched}.`),
  ].slice(0, MOST_REMARKS);
}

function table(ranks: readonly RankStatus[]): string[] {
  const rowOf = (one: RankStatus): string[] => [
    String(one.rank),
    harmless(one.host),
    String(one.pid ?? '-'),
    percent(one.waitShare),
    percent(one.totalWaitShare),
    doing(one),
  ];
  const rows = [HEADINGS, ...ranks.map(rowOf)];
  const widths = HEADINGS.map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  return rows.map(([rank, host, ...rest]) => {
    const numbers = rest.slice(0, -1).map((cell, i) => cell.padStart(widths[i + 2]));
    return [rank.padStart(widths[0]), host.padEnd(widths[1]), ...numbers, rest.at(-1)].join('  ');
  });
}

/** If the table would make more than `mostLines`, it keeps the ranks that hold the job up and the first of the rest. */
export function linesOf(job: JobStatus, mostLines = Infinity): string[] {
  const { program = 'A job', ranks, backend, runningMs, holdUp } = job;
  const hosts = counted(new Set(ranks.map(({ host }) => host)).size, 'host');
  const title = `${program}: ${counted(ranks.length, 'rank')} on ${hosts}, with ${backend}, for ${duration(runningMs)}`;
  const ending = [...remarks(ranks), verdict(job)];
  const room = mostLines - ending.length - 2;
  if (ranks.length <= room) return [title, ...table(ranks), ...ending].map(harmless);
  const kept = new Set([...(holdUp?.ranks ?? []), ...ranks.keys()]);
  const shown = [...kept].slice(0, Math.max(1, room - 1)).sort((a, b) => a - b);
  const more = `and ${ranks.length - shown.length} more`;
  return [title, ...table(shown.map((rank) => ranks[rank])), more, ...ending].map(harmless);
}
