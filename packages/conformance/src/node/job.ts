/** A world in threads or processes of its own, which can be ended even if the backend never returns. */
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Output, startJob, type Exit } from '@tutti/core/launcher';
import { logEvent, readEvents } from './event-log.js';
import { describe } from './ranks.js';
import type { Attempt, Event, World } from './world.js';

export interface Assignment {
  readonly attempt: Attempt;
  readonly module: string;
  readonly exportName: string | undefined;
  /** The folder of the world's events. */
  readonly log: string;
}

/** The launcher gives ranks a loader of TypeScript only if their program is TypeScript, so the program has two names. */
const programFor = (module: string): string =>
  fileURLToPath(
    new URL(/\.([cm]?ts|tsx)$/i.test(module) ? '../../bin/rank-program.mts' : 'rank-program.js', import.meta.url),
  );

function describeExit({ code, signal, error, uncaught }: Exit): string {
  if (error !== undefined) return describe(error);
  return uncaught ?? (signal ? `was killed by ${signal}` : `ended with code ${code}`);
}

export function startInJob(attempt: Attempt, module: string, exportName: string | undefined): World {
  const folder = mkdtempSync(join(tmpdir(), 'tutti-conformance-'));
  const [file, log] = ['assignment.json', 'events'].map((name) => join(folder, name));
  const tidy = (): void => rmSync(folder, { recursive: true, force: true });
  process.once('exit', tidy);
  writeFileSync(file, JSON.stringify({ attempt, module, exportName, log } satisfies Assignment));
  mkdirSync(log);
  const sharesThread = attempt.mode === 'thread';
  const output = new Output();
  const job = startJob({
    script: programFor(module),
    args: [file],
    ranks: sharesThread ? 1 : attempt.size,
    mode: attempt.mode === 'threads' ? 'threads' : 'processes',
    env: {},
    output,
    graceMs: 1000,
    exited(rank, exit) {
      const event: Event = { kind: 'failed', rank: sharesThread ? undefined : rank, text: describeExit(exit) };
      logEvent(log, 'launcher', event);
    },
  });
  return {
    events: () => readEvents(log),
    async stop() {
      job.stop();
      await job.ended;
      await output.flushed();
      process.off('exit', tidy);
      tidy();
    },
  };
}
