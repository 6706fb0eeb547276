/** The child processes that are one job's ranks on this host. */
import { spawn, type ChildProcess } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { serialize } from '../../../data/objects/serialize.js';
import type { Command } from '../../../membership/node/environment.js';
import { sweepListenerFiles } from '../../elastic/node/listener-files.js';
import { flagsForHeap } from '../../../node/memory-limit.js';
import { parseRendezvousList } from '../../../transport/node/address.js';
import { markEnded } from '../../../membership/node/rendezvous-file.js';
import { envForRanks } from '../../../membership/node/taken-rank.js';
import { readChannel, type Uncaught } from './channel.js';
import type { Exit, JobSpec, Setup } from './job.js';
import { STREAMS } from './output.js';
import { HAS_GROUPS, ProcessGroups } from './process-groups.js';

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

/** What the ranks of a job have in common, on whichever host they are. */
export interface World {
  readonly size: number;
  readonly token: string | undefined;
  readonly command: Omit<Command, 'records'>;
}

export class RankProcesses {
  readonly groups: ProcessGroups;
  private readonly folder: string | undefined;
  private readonly assignment: Uint8Array | undefined;
  private readonly env: NodeJS.ProcessEnv;
  private readonly words: string[];
  private readonly children = new Map<number, ChildProcess>();
  private rendezvousFile: string | undefined;
  private hasFailed = false;
  private hasFormed = false;
  private worlds = 0;

  constructor(
    private readonly spec: JobSpec,
    flags: readonly string[],
    private readonly setup: Setup,
    world: World,
  ) {
    this.assignment = spec.launched && serialize(spec.launched.assignment);
    const needsFolder = spec.rendezvous === undefined || spec.restarts === true;
    this.folder = needsFolder ? mkdtempSync(join(tmpdir(), 'tutti-job-')) : undefined;
    const command = { ...world.command, records: spec.restarts === true ? this.folder : undefined };
    this.env = {
      ...envForRanks(),
      ...spec.env,
      TUTTI_WORLD_SIZE: String(world.size),
      TUTTI_RENDEZVOUS: spec.rendezvous ?? this.newRendezvous(),
      TUTTI_TOKEN: world.token,
      TUTTI_LAUNCHER_PID: String(process.pid),
      TUTTI_LAUNCHER_SETUP: JSON.stringify({ ...setup, command, channel: this.assignment ? undefined : CHANNEL }),
    };
    this.words = argumentsOf(spec, [...flags, ...flagsForHeap(), ...flagsForLimits(spec)], this.folder);
    this.groups = new ProcessGroups(spec, this.folder);
  }

  /** Returns the URL of a rendezvous file that no earlier world of this job has used. */
  newRendezvous(): string {
    this.rendezvousFile = join(this.folder!, `rendezvous-${this.worlds++}`);
    return pathToFileURL(this.rendezvousFile).href;
  }

  /** Starts a rank, and resolves once its exit has been reported. */
  async run(rank: number, localRank: number, env?: JobSpec['env']): Promise<void> {
    const { spec, assignment, groups } = this;
    // Ranks write straight to a terminal where they can, as a pipe could not do all that a program asks of one.
    const outputs = STREAMS.map((name) => (this.setup.terminals[name] && spec.output.mayBypass ? 'inherit' : 'pipe'));
    const input = spec.input === undefined ? 'inherit' : 'pipe';
    const child = spawn(process.execPath, this.words, {
      env: { ...this.env, ...env, TUTTI_RANK: String(rank), TUTTI_LOCAL_RANK: String(localRank) },
      stdio: [rank === 0 ? input : 'ignore', ...outputs, assignment ? 'ipc' : 'pipe'],
      serialization: 'advanced',
      detached: HAS_GROUPS,
    });
    this.children.set(rank, child);
    if (child.pid !== undefined) groups.started(rank, child.pid);
    child.on('exit', () => groups.exited(rank));
    // A rank need not read all its input.
    if (child.stdin) spec.input!.pipe(child.stdin.on('error', () => undefined));
    relayOutput(child, rank, spec);
    child.on('message', (report) => spec.report?.(rank, report));
    let uncaught: Uncaught | undefined;
    if (assignment) this.send(rank, assignment);
    else {
      readChannel(child.stdio?.[CHANNEL] as Readable | null | undefined, (message) => {
        if ('news' in message) {
          this.hasFormed ||= message.news !== 'timed-out';
          spec.heard?.(rank, message.news);
        } else uncaught = message;
      });
    }
    const exit = await ending(child);
    spec.exited(rank, { ...exit, ...uncaught });
    // The mark tells ranks that are still starting not to wait for this one. Once a world has formed, it would mislead a restart.
    const isReplaced = this.children.get(rank) !== child;
    if (this.rendezvousFile !== undefined && !isReplaced && !this.hasFormed) markEnded(this.rendezvousFile, rank);
    spec.output.end(rank);
    this.hasFailed ||= exit.code !== 0;
  }

  /** If the rank has already died, its exit says more than the error of this would. */
  send(rank: number, message: unknown): void {
    this.children.get(rank)?.send?.(message as object, () => undefined);
  }

  kill(rank: number): void {
    this.children.get(rank)?.kill('SIGKILL');
  }

  /** Cleans up once every rank has ended. `hasFailed` tells of a failure that these ranks' exits do not show. */
  close(hasFailed: boolean): Promise<void> {
    const { folder, spec } = this;
    if (folder !== undefined) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    const rendezvousList = spec.rendezvous === undefined ? [] : parseRendezvousList([spec.rendezvous], 'rendezvous');
    sweepListenerFiles(rendezvousList, this.env.TUTTI_TOKEN);
    return this.groups.close(hasFailed || this.hasFailed);
  }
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
