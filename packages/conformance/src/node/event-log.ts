/**
 * The events of a world, in files, where they outlast a rank that crashes or hangs. Each writer has a file of its own,
 * because appends from several writers can overwrite each other, as they do on NFS and under Wine.
 */
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Event } from './world.js';

interface Line {
  readonly time: number;
  readonly event: Event;
}

export function logEvent(folder: string, writer: string, event: Event): void {
  const line: Line = { time: performance.timeOrigin + performance.now(), event };
  appendFileSync(join(folder, writer), `${JSON.stringify(line)}\n`);
}

/** Returns every writer's events, earliest first. A line that is still being written is left out. */
export function readEvents(folder: string): Event[] {
  return readdirSync(folder)
    .flatMap((writer) => readFileSync(join(folder, writer), 'utf8').split('\n').slice(0, -1))
    .map((text) => JSON.parse(text) as Line)
    .sort((a, b) => a.time - b.time)
    .map(({ event }) => event);
}
