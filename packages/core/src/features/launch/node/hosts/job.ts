/** Ranks as processes on the hosts that the user has named. */
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { invalid, TuttiError } from '../../../../errors.js';
import { envForRanks } from '../../../../membership/node/taken-rank.js';
import { readSettings } from '../../../../membership/settings.js';
import { INSTALLED_AT, KEEP_EXTERNAL } from '../../../../node/installed.js';
import { mayLeaveHost, randomToken, tokenNeededError } from '../../../../transport/node/token.js';
import { variable } from '../../../../variables.js';
import { messageOf } from '../../../../wording.js';
import type { InitOptions } from '../../../init/init.js';
import type { Host } from '../../hosts.js';
import type { Job, JobSpec } from '../job.js';
import { followThisProcess } from '../process-groups.js';
import { Reaper } from '../reaper.js';
import { RunningRanks } from '../running-ranks.js';
import { RemoteHost } from './remote-host.js';
import { findRendezvous } from './rendezvous.js';

/** The variables that travel to the hosts. The rest of a rank's environment is that of a login there. */
const TRAVELLING = /^((TUTTI|UCX|NCCL)_|(NODE_ENV|NO_COLOR|FORCE_COLOR)$)/;
/** These describe the launcher's own place in another job. */
const STAYING = /^TUTTI_(RANK_TAKEN|RESTARTS|TOKEN)$/;
/** In a job that replaces ranks, this many hosts have an address in the rendezvous. */
const RENDEZVOUS_HOSTS = 3;

function checkSupported({ ssh }: JobSpec): void {
  if (ssh?.trim() === '') throw invalid('the command that reaches a host is empty. Leave it out to use ssh.');
  if (process.platform === 'win32')
    throw new TuttiError(
      'ERR_UNSUPPORTED',
      'starting ranks on other hosts needs a POSIX shell, so use WSL or --nnodes.',
    );
  if (INSTALLED_AT === undefined)
    throw new TuttiError('ERR_UNSUPPORTED', `a bundled Tutti cannot start ranks on other hosts. ${KEEP_EXTERNAL}.`);
}

function hostsError(cause: unknown): TuttiError {
  return new TuttiError('ERR_RENDEZVOUS', messageOf(cause));
}

class JobOnHosts implements Job {
  readonly ended: Promise<void>;
  private readonly id = randomUUID();
  private readonly token = variable('TUTTI_TOKEN') ?? randomToken();
  private readonly env: JobSpec['env'];
  private readonly hosts: RemoteHost[];
  private readonly reaper: Reaper;
  private readonly running = new RunningRanks();
  /** The start, and then each search for a rendezvous. An agent takes part in one search at a time. */
  private lastSearch: Promise<unknown>;
  private isStopped = false;
  private hasFailed = false;

  constructor(
    private readonly spec: JobSpec,
    hosts: readonly Host[],
    private readonly flags: readonly string[],
  ) {
    if (!mayLeaveHost(this.token)) throw tokenNeededError('the ranks are on other hosts', this.token);
    const travelling = Object.entries(envForRanks()).filter(([name]) => TRAVELLING.test(name) && !STAYING.test(name));
    this.env = { ...Object.fromEntries(travelling), ...spec.env };
    const given = { joinTimeoutMs: spec.env.TUTTI_JOIN_TIMEOUT_MS || undefined };
    const { joinTimeoutMs } = readSettings('hosts', given, new Set(['joinTimeoutMs']));
    const folder = process.cwd();
    this.reaper = new Reaper();
    // A module that is a data URL has no file.
    const script = existsSync(spec.script) ? spec.script : undefined;
    const access = { ssh: spec.ssh, folder, script, timeoutMs: joinTimeoutMs, reaper: this.reaper };
    this.hosts = hosts.map((host) => new RemoteHost(host, access, spec));
    for (let rank = 0; rank < spec.ranks; rank++) this.replace(rank);
    const stopFollowing = followThisProcess(this);
    const started = this.start();
    this.lastSearch = started;
    this.running.add(started);
    this.ended = this.running.endedAfter(async (hasFailed) => {
      await Promise.all(this.hosts.map((host) => host.close(hasFailed || this.hasFailed)));
      stopFollowing();
      await this.reaper.dismiss();
    });
  }

  /** No rank starts until every host is known to be fit, and the error names all that are not. */
  private async start(): Promise<void> {
    const { spec, hosts, token, env, flags } = this;
    const { script, args, ranks, resourceLimits, restarts, graceMs } = spec;
    let { rendezvous } = spec;
    try {
      const problems = await Promise.all(
        hosts.map(async ({ name, connection }) =>
          (await connection.opened) ? [] : [`\n  ${name} ${await connection.closed}`],
        ),
      );
      if (problems.flat().length > 0) throw new Error(`the job cannot start on every host.${problems.flat().join('')}`);
      // A pool's ranks get their rendezvous from `regroup`.
      if (spec.launched?.isPool !== true)
        rendezvous ??= await findRendezvous(hosts, restarts ? RENDEZVOUS_HOSTS : 1, token);
    } catch (error) {
      if (!this.isStopped) throw hostsError(error);
    }
    if (this.isStopped) return;
    const common = {
      spec: { script, args, ranks, env, resourceLimits, rendezvous, restarts, graceMs },
      launched: spec.launched && { assignment: spec.launched.assignment, isPool: spec.launched.isPool },
      terminals: spec.output.terminals,
      flags,
    };
    for (const [part, host] of hosts.entries())
      host.begin({
        ...common,
        world: { size: ranks, token, command: { id: this.id, part, parts: hosts.length, isShared: true } },
      });
  }

  private hostOf(rank: number): RemoteHost {
    return this.hosts.findLast(({ host }) => host.firstRank <= rank)!;
  }

  replace(rank: number, env?: JobSpec['env']): void {
    if (this.isStopped) return;
    const { spec } = this;
    this.running.add(
      new Promise((resolve) => {
        this.hostOf(rank).run(rank, env, (exit) => {
          this.hasFailed ||= exit.code !== 0;
          spec.exited(rank, exit);
          spec.output.end(rank);
          resolve();
        });
      }),
    );
  }

  readonly send = (rank: number, message: unknown): void => this.hostOf(rank).send({ type: 'send', rank, message });

  readonly kill = (rank: number): void => {
    this.hostOf(rank).cancel('SIGKILL', rank);
    this.hostOf(rank).send({ type: 'kill', rank });
  };

  /** Each world has a port of its own, so that a rank cannot meet one that has yet to leave the last. */
  readonly regroup = (): Promise<InitOptions[]> => {
    const search = async (): Promise<InitOptions[]> => {
      await Promise.all(this.hosts.map((host) => host.reconnected));
      const rendezvous = await findRendezvous(this.hosts, 1, this.token).catch((error) =>
        Promise.reject(hostsError(error)),
      );
      return Array<InitOptions>(this.spec.ranks).fill({ rendezvous });
    };
    const options = this.lastSearch.then(search);
    this.lastSearch = options.catch(() => undefined);
    return options;
  };

  stop(): void {
    this.end('stop', 'SIGTERM');
  }

  interrupt(signal: NodeJS.Signals): void {
    this.end('interrupt', signal);
  }

  private end(type: 'stop' | 'interrupt', signal: NodeJS.Signals): void {
    this.isStopped = true;
    for (const host of this.hosts) {
      host.cancel(signal);
      host.send({ type, signal });
      if (!host.connection.isOpen) host.connection.destroy('was given up.');
    }
  }

  signal(signal: NodeJS.Signals): void {
    for (const host of this.hosts) host.send({ type: 'signal', signal });
  }

  killAll(): void {
    for (const { connection } of this.hosts) connection.destroy('was given up.');
  }
}

/** `flags` are those of the Node that the user started. */
export function startOnHosts(spec: JobSpec, hosts: readonly Host[], flags: readonly string[]): Job {
  checkSupported(spec);
  return new JobOnHosts(spec, hosts, flags);
}
