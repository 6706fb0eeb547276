/** A process's search for a running job: at each address of its rendezvous, and at the listeners listed beside its file. */
import { setMaxListeners } from 'node:events';
import { pathToFileURL } from 'node:url';
import type { Address } from '../../../backend/network.js';
import { invalid, TuttiError } from '../../../errors.js';
import { endedError } from '../../../membership/bootstrap.js';
import { findJoinerRank, findRank, type ProcessRank } from '../../../membership/node/environment.js';
import { endedRanks, resolveRendezvous } from '../../../membership/node/rendezvous-file.js';
import { tries } from '../../../membership/node/rendezvous.js';
import {
  checkTokenFor,
  credentialsAt,
  dial,
  resolveHost,
  type Dialled,
  type Refusal,
} from '../../../membership/node/socket-connection.js';
import type { Settings } from '../../../membership/settings.js';
import { untilAborted } from '../../../membership/timing.js';
import { hostIdentity } from '../../../node/processes.js';
import {
  formatAddress,
  isLoopback,
  nameOfRendezvous,
  parseRendezvousList,
  type Rendezvous,
} from '../../../transport/node/address.js';
import { mayLeaveHost, tokenNeededError } from '../../../transport/node/token.js';
import { messageOf } from '../../../wording.js';
import type { AskToJoin, Endpoint, FoundMember, JobSearch } from '../endpoint.js';
import type { ToJoiner, ToMember } from '../protocol.js';
import type { AddedAddresses } from './added-addresses.js';
import {
  askForRemotePorts,
  hasListenerFiles,
  localFileOf,
  readListenerFiles,
  removeListenerFile,
  tokenDigest,
  type ListenerEntry,
} from './listener-files.js';
import { ProcessEndpoint, type ProcessJobInfo } from './process-endpoint.js';
import { addedAddressesOf } from './provenance.js';

/** How many more listeners are dialled in each round. A job may have thousands, and one answer is enough. */
const DIALS_PER_ROUND = 4;
/** A former member's host that has been cut off holds up a start for no longer than this. */
const FORMER_CONNECT_MS = 700;
/** How often a start checks whether the launcher has seen another rank end. */
const WATCH_MS = 25;

/** An address at which a member may be listening. */
interface Target {
  /** What errors call it. */
  readonly name: string;
  readonly address: Address;
  /** The listener's entry and the path of that, where the address comes from a file. */
  readonly entry?: ListenerEntry & { readonly file: string };
  /** A member used to listen there, but by now any program may. */
  readonly isFormer?: boolean;
}

export class ProcessSearch implements JobSearch {
  readonly canStart: boolean;
  readonly rank: number | undefined;
  readonly localRank: number | undefined;
  private readonly rendezvousList: readonly Rendezvous[];
  /** This process's rank in a start of the job, if it can take part in one. */
  private readonly startingRank: ProcessRank | undefined;
  private readonly former: readonly Target[];
  private readonly addedAddresses: AddedAddresses | undefined;
  /** The addresses of added ranks whose hosts have not answered. No job starts while there is one. */
  private readonly unreachable = new Set<string>();
  /** Why the latest try has failed. */
  private why: string | undefined;
  private hasTriedToStart = false;

  constructor(
    private readonly settings: Settings,
    known: readonly string[],
  ) {
    const { rank, localRank, rendezvousList, mayStart } = findJoinerRank(settings, process.env);
    this.rank = rank;
    this.localRank = localRank;
    this.canStart = settings.join === 'auto' && (mayStart || rendezvousList.length === 0);
    this.startingRank = this.canStart ? findRank(settings, process.env) : undefined;
    const implied = rendezvousList.length === 0 ? this.startingRank?.rendezvous : undefined;
    this.rendezvousList = implied === undefined ? rendezvousList : [resolveRendezvous(implied)];
    // A rank that remembers its job needs no such file. It waits for the added ranks after the start, and so can also start
    // together with those that were cut off.
    this.addedAddresses = known.length === 0 ? addedAddressesOf(settings) : undefined;
    // Loopback addresses are left out, since members on this host hold the job's address or are listed in a file.
    this.former = parseRendezvousList(this.addedAddresses?.read() ?? known, 'joinAddress').flatMap((address) =>
      'host' in address && !isLoopback(address.host) ? [{ name: formatAddress(address), address, isFormer: true }] : [],
    );
    if (!this.canStart && rendezvousList.length === 0)
      throw invalid(
        "init: `join` needs to know where the job is. Set `rendezvous` or TUTTI_RENDEZVOUS to the job's, or to a member's `joinAddress`.",
      );
  }

  get obstacle(): string {
    if (this.unreachable.size > 0)
      return `Ranks that were added to this job cannot be reached at ${[...this.unreachable].join(', ')}, and may be going on with it. If they have ended, remove ${this.addedAddresses!.path}`;
    const where = this.rendezvousList.map(nameOfRendezvous).join(', ');
    const why = this.why === undefined ? '' : ` (${this.why})`;
    return `No job that accepts joining ranks answers at ${where}${why}. Check that it is running, and was started with \`elastic\`, TUTTI_ELASTIC=1 or --max-restarts`;
  }

  private targets(): Target[] {
    const localFiles = this.canStart ? localFileOf(this.rendezvousList, this.settings.token) : [];
    const current = [...this.rendezvousList, ...localFiles].flatMap((one) =>
      'host' in one ? [{ name: formatAddress(one), address: one }] : this.targetsListedAt(one.path),
    );
    return [...current, ...this.former];
  }

  private targetsListedAt(path: string): Target[] {
    return [...readListenerFiles(path)].flatMap(([file, entry]) => {
      const isHere = entry.host === hostIdentity();
      const token = entry.token === undefined ? this.settings.token : undefined;
      if (!isHere && !mayLeaveHost(token)) throw tokenNeededError(`the job at ${path} is on another host`, token);
      if (!isHere && entry.remote.length === 0) askForRemotePorts(path);
      const addresses = isHere ? [{ host: '127.0.0.1', port: entry.port }] : entry.remote;
      return addresses.map((address) => ({ name: path, address, entry: { ...entry, file } }));
    });
  }

  async find(ask: AskToJoin, signal: AbortSignal, onNone?: () => void): Promise<FoundMember> {
    signal.throwIfAborted();
    const over = new AbortController();
    setMaxListeners(0, over.signal);
    const found = new Promise<FoundMember>((resolve, reject) => {
      const tryTarget = async (target: Target): Promise<void> => {
        const member = await this.askAt(target, ask, over.signal);
        if (member === undefined || over.signal.aborted) return member?.connection.close();
        over.abort();
        resolve(member);
      };
      if (this.rendezvousList.length === 0) onNone?.();
      else this.tryInRounds((target) => tryTarget(target).catch(reject), over.signal, onNone).catch(reject);
    });
    signal.addEventListener('abort', () => over.abort(signal.reason), { signal: over.signal });
    return untilAborted(signal, found).finally(() => over.abort());
  }

  /** Each round starts on the targets that have waited longest for a try. A slow target does not hold up the next round. */
  private async tryInRounds(
    tryTarget: (target: Target) => Promise<void>,
    signal: AbortSignal,
    onNone?: () => void,
  ): Promise<never> {
    const lastTriedAt = new Map<string, number>();
    const pending = new Set<string>();
    const nextRound = tries(signal);
    for (;;) {
      await nextRound.next();
      const targets = this.targets().map((target) => {
        const key = formatAddress(target.address);
        // Those that have never been tried come first, in a random order, so that joiners spread over the members.
        return { target, key, order: lastTriedAt.get(key) ?? -Math.random() };
      });
      if (targets.every(({ key }) => lastTriedAt.has(key)) && this.unreachable.size === 0) onNone?.();
      const idle = targets.filter(({ key }) => !pending.has(key)).sort((a, b) => a.order - b.order);
      for (const { target, key } of idle.slice(0, DIALS_PER_ROUND)) {
        pending.add(key);
        void tryTarget(target).then(() => {
          pending.delete(key);
          lastTriedAt.set(key, performance.now());
        });
      }
    }
  }

  private async askAt(target: Target, ask: AskToJoin, signal: AbortSignal): Promise<FoundMember | undefined> {
    const { name, address, entry, isFormer = false } = target;
    const token = this.settings.token ?? entry?.token;
    const ips = await resolveHost(address.host).catch((thrown: unknown) => {
      this.why = messageOf(thrown);
      return [];
    });
    checkTokenFor(name, address.host, ips, token);
    for (const host of ips) {
      this.why ??= 'a member that computes without awaiting does not answer meanwhile';
      const options = { signal, connectMs: isFormer ? FORMER_CONNECT_MS : undefined };
      const dialled = await dial<ToJoiner, ToMember>({ ...address, host }, credentialsAt(address.host, token), options);
      const isUnreachable = 'reason' in dialled && (dialled.reason === 'silent' || dialled.reason === 'broken');
      if (isUnreachable && isFormer && this.addedAddresses !== undefined) this.unreachable.add(name);
      else this.unreachable.delete(name);
      if ('reason' in dialled) {
        if (!signal.aborted && !isFormer) this.noteRefusal(target, token, dialled);
        continue;
      }
      const { connection } = dialled;
      if (await connection.closeOnAbort(signal, ask(connection)))
        return { connection, makeEndpoint: (job) => this.makeEndpoint(target, dialled, job as ProcessJobInfo) };
      connection.close();
      break;
    }
    return undefined;
  }

  private noteRefusal({ name, entry }: Target, token: string | undefined, { reason, why }: Refusal): void {
    this.why = why;
    if (reason === 'refused' && entry?.host === hostIdentity()) removeListenerFile(entry.file);
    // A rank that can start the job learns of a wrong token in that start. Another address of its list may be another job's.
    if (reason !== 'denied' || this.canStart || entry?.tokenDigest === tokenDigest(token)) return;
    const message = `the job at ${name} turned this joining rank away: their tokens differ. Give it the job's TUTTI_TOKEN.`;
    throw new TuttiError('ERR_RENDEZVOUS', message);
  }

  private makeEndpoint(target: Target, dialled: Dialled<ToJoiner, ToMember>, job: ProcessJobInfo): Endpoint {
    const { name, entry } = target;
    const { network } = this.settings;
    if (job.network !== network) {
      const message = `the job at ${name} takes the network for ${job.network}, and this joining rank for ${network}. Give it the job's \`network\` or TUTTI_NETWORK.`;
      throw new TuttiError('ERR_RENDEZVOUS', message);
    }
    const token = this.settings.token ?? entry?.token;
    // This host may see the job's file under another name, or not at all.
    const isOwnFile = (path: string): boolean => path === name || target.isFormer === true;
    const ownFiles = this.rendezvousList.filter((one) => 'path' in one && isOwnFile(one.path));
    const others = job.rendezvousList.filter(
      (one) => 'host' in one || (!isOwnFile(one.path) && hasListenerFiles(one.path)),
    );
    return new ProcessEndpoint({
      rendezvousList: [...ownFiles, ...others],
      localFiles: this.canStart ? [] : localFileOf(job.rendezvousList, token),
      token,
      isTokenMadeUp: entry?.token !== undefined,
      secret: job.secret,
      spansHosts: false,
      network,
      route: { localAddress: dialled.localAddress, remoteAddress: dialled.remoteAddress, remoteHost: job.host },
    });
  }

  /**
   * A start without the ranks that have ended uses a file whose name says how many those are. So the others find each other
   * there only if they agree on that number.
   */
  nextStart(mayLack: boolean, stop: AbortController): Promise<Partial<Settings> | undefined> {
    const own = this.startingRank;
    if (own === undefined || !('path' in own.rendezvous)) return Promise.resolve({});
    const { path } = own.rendezvous;
    const ended = [...new Set(endedRanks(path))].sort((a, b) => a - b);
    const isFirst = !this.hasTriedToStart;
    this.hasTriedToStart = true;
    if (ended.length === 0 || !mayLack) return Promise.resolve(ended.length === 0 || isFirst ? {} : undefined);
    const timer = setInterval(() => {
      const more = endedRanks(path).filter((rank) => !ended.includes(rank));
      if (more.length > 0) stop.abort(endedError(more));
    }, WATCH_MS).unref();
    stop.signal.addEventListener('abort', () => clearInterval(timer));
    return Promise.resolve({
      rank: own.rank - ended.filter((rank) => rank < own.rank).length,
      size: own.size - ended.length,
      rendezvous: [pathToFileURL(`${path}.without-${ended.length}`).href, pathToFileURL(path).href],
    });
  }
}
