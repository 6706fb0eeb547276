/** Follows a world until it has finished, failed or stalled, and then ends it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { nameRanks } from '@tutti/core/launcher';
import { ranksOf } from '../suite/scenario.js';
import { invalid } from './options.js';
import type { Attempt, Event, World } from './world.js';

const POLL_MS = 25;
const MAX_COMPLAINTS = 3;
/** Starting threads or processes takes its time, however short a limit the scenarios have. */
const MIN_OPENING_MS = 30_000;

export interface Ending {
  /** How many steps every rank has finished. */
  readonly steps: number;
  /** Why the next step failed. */
  readonly problem?: string;
  readonly refused?: string;
}

/**
 * Describes the failures, naming together the ranks that saw the same one. Only the earliest keeps its stack, as it is
 * most likely the cause.
 */
function problemOf(events: readonly Event[]): string | undefined {
  const seen = new Map<string, { ranks: Set<number>; text: string }>();
  for (const event of events) {
    if (event.kind !== 'failed') continue;
    const message = event.text.replace(/\n\s+at .*/g, '');
    if (!seen.has(message)) seen.set(message, { ranks: new Set(), text: seen.size === 0 ? event.text : message });
    if (event.rank !== undefined) seen.get(message)!.ranks.add(event.rank);
  }
  const lines = [...seen.values()]
    .slice(0, MAX_COMPLAINTS)
    .map(({ ranks, text }) => (ranks.size === 0 ? text : `${nameRanks([...ranks].sort((a, b) => a - b))}: ${text}`));
  return lines.join('\n') || undefined;
}

export async function watch(world: World, { size, names, timeoutMs }: Attempt): Promise<Ending> {
  const ranks = ranksOf({ rank: 0, size });
  try {
    for (let reached = 0, reachedAt = performance.now(); ; await sleep(POLL_MS)) {
      const events = world.events();
      const finished = ranks.map(() => 0);
      for (const event of events) {
        if (event.kind === 'unloadable') throw invalid(event.text);
        if (event.kind === 'refused') return { steps: 0, refused: event.text };
        if (event.kind === 'stepped') finished[event.rank]++;
      }
      const steps = Math.min(...finished);
      const problem = problemOf(events);
      if (problem !== undefined || steps === names.length + 2) return { steps, problem };
      if (steps > reached) {
        reached = steps;
        reachedAt = performance.now();
      }
      const limit = steps === 0 ? Math.max(timeoutMs, MIN_OPENING_MS) : timeoutMs;
      if (performance.now() - reachedAt < limit) continue;
      const late = nameRanks(ranks.filter((rank) => finished[rank] === steps));
      const advice = 'If the backend is only slow, raise --timeout or `timeoutMs`.';
      return { steps, problem: `${late} did not finish within ${limit / 1000} s.\n${advice}` };
    }
  } finally {
    await world.stop();
  }
}
