/** Ranks as child processes. */
import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { serialize } from '../clone.js';
import { flagsForHeap } from '../machine/memory-limit.js';
import { markEnded } from '../rendezvous/meeting-file.js';
import type { Exit, Job, JobSpec } from './job.js';

export const PRELUDE = new URL('./process-prelude.js', import.meta.url).href;
const KILL_AFTER_MS = 2000;
/** A rank's own child may hold its pipes open after it has gone. */
const DRAIN_MS = 500;

/** The parent's flags, such as a TypeScript loader, without those that are about its own program or debugger. */
function inheritedFlags(): string[] {
  const withValue = /^(-e|-p|-pe|--eval|--print|--input-type)$/;
  const own = /^--(eval=|print=|input-type=|inspect|watch|test)/;
  return process.execArgv.filter(
    (flag, i, all) => !withValue.test(flag) && !own.test(flag) && !withValue.test(all[i - 1] ?? ''),
  );
}

export function startProcesses(spec: JobSpec): Job {
  const { count, index } = spec.nodes ?? { count: 1, index: 0 };
  const assignment = spec.assignment === undefined ? undefined : serialize(spec.assignment);
  const folder = spec.rendezvous === undefined ? mkdtempSync(join(tmpdir(), 'tutti-job-')) : undefined;
  const meeting = folder && join(folder, 'rendezvous');
  const shared = {
    ...process.env,
    ...spec.env,
    TUTTI_WORLD_SIZE: String(count * spec.ranks),
    TUTTI_RENDEZVOUS: meeting === undefined ? spec.rendezvous : pathToFileURL(meeting).href,
    // Launchers on several hosts cannot make up the same token.
    TUTTI_TOKEN: process.env.TUTTI_TOKEN?.trim() || (count === 1 ? randomBytes(32).toString('hex') : undefined),
  };
  const flags = [...inheritedFlags(), ...flagsForHeap()];
  const running = new Set<ChildProcess>();
  const killAll = (): void => running.forEach((child) => child.kill('SIGKILL'));
  process.on('exit', killAll);

  const endings = Array.from({ length: spec.ranks }, async (_, localRank) => {
    const rank = index * spec.ranks + localRank;
    const child = spawn(process.execPath, [...flags, '--import', PRELUDE, spec.script, ...spec.args], {
      env: {
        ...shared,
        TUTTI_RANK: String(rank),
        TUTTI_LOCAL_RANK: String(localRank),
        TUTTI_LAUNCHER_PID: String(process.pid),
        TUTTI_LAUNCHER_FD: assignment === undefined ? '3' : undefined,
      },
      stdio: [
        rank === 0 && assignment === undefined ? 'inherit' : 'ignore',
        'pipe',
        'pipe',
        assignment === undefined ? 'pipe' : 'ipc',
      ],
      serialization: 'advanced',
    });
    running.add(child);
    for (const stream of ['stdout', 'stderr'] as const)
      child[stream]?.on('data', (bytes: Buffer) => spec.output(rank, stream, bytes));
    child.on('message', (report) => spec.report?.(rank, report));
    // If the rank has already died, its exit says more than this error would.
    if (assignment !== undefined) child.send?.(assignment, () => undefined);
    let uncaught = '';
    (child.stdio[3] as Readable | null)?.setEncoding('utf8').on('data', (text: string) => (uncaught += text));
    const exit = await ending(child);
    running.delete(child);
    if (meeting !== undefined) markEnded(meeting, rank);
    spec.exited(rank, uncaught === '' ? exit : { ...exit, uncaught });
  });

  let killer: NodeJS.Timeout | undefined;
  return {
    ended: Promise.all(endings).then(() => {
      clearTimeout(killer);
      process.off('exit', killAll);
      if (folder !== undefined) rmSync(folder, { recursive: true, force: true });
    }),
    stop(signal = 'SIGTERM'): void {
      for (const child of running) child.kill(signal);
      if (running.size > 0) killer ??= setTimeout(killAll, KILL_AFTER_MS);
    },
  };
}

function ending(child: ChildProcess): Promise<Exit> {
  return new Promise((resolve) => {
    child.on('error', (error) => resolve({ code: 1, error }));
    child.on('exit', (code, signal) => {
      const timer = setTimeout(() => {
        for (const stream of child.stdio) stream?.destroy();
      }, DRAIN_MS);
      child.on('close', () => {
        clearTimeout(timer);
        resolve({ code, signal });
      });
    });
  });
}
