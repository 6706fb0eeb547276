/** Ranks as child processes. */
import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { serialize } from '../../../data/objects/serialize.js';
import type { InitOptions } from '../../init/init.js';
import { sweepListenerFiles } from '../../elastic/node/listener-files.js';
import { flagsForHeap } from '../../../node/memory-limit.js';
import { parseRendezvousList } from '../../../transport/node/address.js';
import { markEnded } from '../../../membership/node/rendezvous-file.js';
import { envForRanks } from '../../../membership/node/taken-rank.js';
import { readChannel, type Uncaught } from './channel.js';
import type { Exit, Job, JobSpec, Setup } from './job.js';
import { STREAMS } from './output.js';
import { HAS_GROUPS, ProcessGroups } from './process-groups.js';
import { RunningRanks } from './running-ranks.js';

/** How long to go on reading a rank's pipes after it has exited. A child of the rank may hold them open. */
const DRAIN_MS = 500;
/** The file descriptor of a rank's channel to its launcher, which follows its standard streams. */
const CHANNEL = 3;

/** A rank's command line, after Node itself. */
function argumentsOf(
  { launched, script, args }: JobSpec,
  flags: readonly string[],
  folder: string | undefined,
): string[] {
  if (launched === undefined) return [...flags, script, ...args];
  if (launched.program instanceof URL) return [...flags, fileURLToPath(launched.program)];
  const path = join(folder!, 'rank.cjs');
  writeFileSync(path, launched.program);
  return [...flags, path];
}

function flagsForLimits({ resourceLimits = {} }: JobSpec): string[] {
  const { maxOldGenerationSizeMb: old, maxYoungGenerationSizeMb: young } = resourceLimits;
  return [
    ...(old === undefined ? [] : [`--max-old-space-size=${Math.ceil(old)}`]),
    // V8's young generation is three times the size of a semi-space.
    ...(young === undefined ? [] : [`--max-semi-space-size=${Math.ceil(young / 3)}`]),
  ];
}

export function startProcesses(spec: JobSpec, flags: readonly string[], setup: Setup): Job {
  const { count, index } = spec.nodes ?? { count: 1, index: 0 };
  const assignment = spec.launched && serialize(spec.launched.assignment);
  const needsFolder = spec.rendezvous === undefined || spec.restarts === true;
  const folder = needsFolder ? mkdtempSync(join(tmpdir(), 'tutti-job-')) : undefined;
  let rendezvousFile = spec.rendezvous === undefined ? join(folder!, 'rendezvous') : undefined;
  const launcher = {
    id: randomUUID(),
    part: index,
    parts: count,
    records: spec.restarts === true ? folder : undefined,
  };
  // Launchers on several hosts cannot make up the same token. The user's own file gets one that joining ranks can read too.
  const makesToken = count === 1 && spec.joins !== true && !/^\s*file:/i.test(spec.rendezvous ?? '');
  const shared = {
    ...envForRanks(),
    ...spec.env,
    TUTTI_WORLD_SIZE: String(count * spec.ranks),
    TUTTI_RENDEZVOUS: rendezvousFile === undefined ? spec.rendezvous : pathToFileURL(rendezvousFile).href,
    TUTTI_TOKEN: process.env.TUTTI_TOKEN?.trim() || (makesToken ? randomBytes(32).toString('hex') : undefined),
    TUTTI_LAUNCHER_PID: String(process.pid),
    TUTTI_LAUNCHER_SETUP: JSON.stringify({ ...setup, command: launcher, channel: assignment ? undefined : CHANNEL }),
  };
  const command = argumentsOf(spec, [...flags, ...flagsForHeap(), ...flagsForLimits(spec)], folder);
  // Ranks write straight to a terminal where they can, as a pipe could not do all that a program asks of one.
  const outputs = STREAMS.map((name) => (setup.terminals[name] && !spec.output.isTagged ? 'inherit' : 'pipe'));
  const groups = new ProcessGroups(spec, folder);

  const children = new Map<number, ChildProcess>();
  const running = new RunningRanks();
  let hasFailed = false;
  let hasFormed = false;
  let worlds = 0;

  const run = async (localRank: number, env?: JobSpec['env']): Promise<void> => {
    const rank = index * spec.ranks + localRank;
    const child = spawn(process.execPath, command, {
      env: { ...shared, ...env, TUTTI_RANK: String(rank), TUTTI_LOCAL_RANK: String(localRank) },
      stdio: [rank === 0 ? 'inherit' : 'ignore', ...outputs, assignment ? 'ipc' : 'pipe'],
      serialization: 'advanced',
      detached: HAS_GROUPS,
    });
    children.set(rank, child);
    if (child.pid !== undefined) groups.started(rank, child.pid);
    child.on('exit', () => groups.exited(rank));
    relayOutput(child, rank, spec);
    child.on('message', (report) => spec.report?.(rank, report));
    // If the rank has already died, its exit says more than this error would.
    if (assignment) child.send?.(assignment, () => undefined);
    let uncaught: Uncaught | undefined;
    if (!assignment) {
      readChannel(child.stdio?.[CHANNEL] as Readable | null | undefined, (message) => {
        if ('news' in message) {
          hasFormed ||= message.news !== 'timed-out';
          spec.heard?.(rank, message.news);
        } else uncaught = message;
      });
    }
    const exit = await ending(child);
    spec.exited(rank, { ...exit, ...uncaught });
    // The mark tells ranks that are still starting not to wait for this one. Once a world has formed, it would mislead a restart.
    const isReplaced = children.get(rank) !== child;
    if (rendezvousFile !== undefined && !isReplaced && !hasFormed) markEnded(rendezvousFile, rank);
    spec.output.end(rank);
    hasFailed ||= exit.code !== 0;
  };
  for (let localRank = 0; localRank < spec.ranks; localRank++) running.add(run(localRank));

  const close = (): Promise<void> => {
    if (folder !== undefined) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    const rendezvousList = spec.rendezvous === undefined ? [] : parseRendezvousList([spec.rendezvous], 'rendezvous');
    sweepListenerFiles(rendezvousList, shared.TUTTI_TOKEN);
    return groups.close(hasFailed);
  };
  return {
    ended: running.ended
      .catch((error: unknown) => {
        hasFailed = true;
        throw error;
      })
      .finally(close),
    replace: (rank, env) => (groups.isStopped ? undefined : running.add(run(rank - index * spec.ranks, env))),
    send: (rank, message) => void children.get(rank)!.send?.(message as object, () => undefined),
    kill: (rank) => void children.get(rank)?.kill('SIGKILL'),
    regroup(): InitOptions[] {
      rendezvousFile = join(folder!, `rendezvous-${++worlds}`);
      const rendezvous = pathToFileURL(rendezvousFile).href;
      return Array.from({ length: spec.ranks }, () => ({ rendezvous }));
    },
    stop: () => groups.stop(),
    interrupt: (signal) => groups.interrupt(signal),
    signal: (signal) => groups.signal(signal),
  };
}

/**
 * Passes on a rank's output, pausing the rank's pipes for a slow reader. Once the rank has exited, the pipes
 * are read to their end without a pause.
 */
function relayOutput(child: ChildProcess, rank: number, { output }: JobSpec): void {
  for (const name of STREAMS) {
    const pipe = child[name];
    child.on('exit', () => pipe?.resume());
    pipe?.on('data', (bytes: Buffer) => {
      if (child.exitCode === null && child.signalCode === null) pipe.pause();
      output.add(rank, name, bytes, () => pipe.resume());
    });
  }
}

/** Windows has no signals, and gives this exit code to a process that Ctrl-C has ended. */
const WINDOWS_CTRL_C_EXIT = 0xc000013a;

function ending(child: ChildProcess): Promise<Exit> {
  return new Promise((resolve) => {
    child.on('error', (error) => resolve({ code: 1, error }));
    child.on('exit', (code, signal) => {
      const end = (): void => {
        clearTimeout(timer);
        child.stdio.forEach((stream) => stream?.destroy());
        resolve(code === WINDOWS_CTRL_C_EXIT ? { code: null, signal: 'SIGINT' } : { code, signal });
      };
      // The immediate lets the event loop poll the pipes once more, in case it has been too busy to read them.
      // `close` alone is not enough: Deno can leave a killed child's IPC channel connected, and then never emits it.
      const timer = setTimeout(() => setImmediate(end), DRAIN_MS);
      child.on('close', end);
    });
  });
}
