/** A process's search for a live job: at each address of its rendezvous, and at the doors beside its file. */
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import type { Address } from '../../../backend/network.js';
import { invalid, TuttiError } from '../../../errors.js';
import { endedError } from '../../../membership/bootstrap.js';
import type { ToMember, ToNewcomer } from '../protocol.js';
import type { Found, Search } from '../endpoint.js';
import type { Settings } from '../../../membership/settings.js';
import { messageOf } from '../../../wording.js';
import { hostIdentity } from '../../../node/processes.js';
import { mayLeaveHost, tokenNeededError } from '../../../transport/node/token.js';
import { formatAddress, isLoopback, parseRendezvousList, type Rendezvous } from '../../../transport/node/address.js';
import type { Refusal } from '../../../membership/node/client.js';
import { placeProcess, placeNewcomer, type Placing } from '../../../membership/node/environment.js';
import { checkReach, credentialsAt, resolveHost } from '../../../membership/node/rendezvous-address.js';
import { endedRanks, fileOfJob } from '../../../membership/node/rendezvous-file.js';
import { CONNECT_TIMEOUT_MS } from '../../../membership/node/rendezvous.js';
import type { AddedDoors } from './added-addresses.js';
import {
  askForRemoteDoors,
  checkOf,
  forgetDoor,
  hasDoors,
  readDoors,
  spareFileOf,
  type DoorEntry,
} from './listener-files.js';
import { addedDoorsOf } from './provenance.js';
import { ProcessSite, type ProcessJob } from './process-endpoint.js';
import { dialLine } from '../../../membership/node/socket-connection.js';

const LONGEST_PAUSE_MS = 200;
/** How many more doors are tried at a time. A job may have thousands, and one answer is enough. */
const DOORS_A_ROUND = 4;
/** Hosts that have been cut off hold up a start for no longer than this. */
const FORMER_CONNECT_MS = 700;
const WATCH_MS = 25;

interface Target {
  /** What errors call it. */
  readonly name: string;
  readonly address: Address;
  /** The door's entry and its file, where it is known from one. */
  readonly entry?: DoorEntry & { readonly file: string };
  /** A member used to listen there. Anything may by now. */
  readonly isFormer?: boolean;
}

type Knock = Parameters<Search['find']>[0];

export class ProcessSearch implements Search {
  readonly canStart: boolean;
  readonly rank: number | undefined;
  readonly localRank: number | undefined;
  private readonly places: readonly Rendezvous[];
  private readonly placing: Placing | undefined;
  private readonly former: readonly Target[];
  private readonly addedDoors: AddedDoors | undefined;
  /** The doors of added ranks whose hosts have not answered. No job starts while there is one. */
  private readonly unreachable = new Set<string>();
  private why = '';
  private hasTried = false;

  constructor(
    private readonly settings: Settings,
    known: readonly string[],
  ) {
    const { rank, localRank, places, mayStart } = placeNewcomer(settings, process.env);
    [this.rank, this.localRank] = [rank, localRank];
    this.canStart = settings.join === 'auto' && (mayStart || places.length === 0);
    this.placing = this.canStart ? placeProcess(settings, process.env) : undefined;
    const meeting = this.placing?.meeting;
    this.places =
      places.length > 0 || meeting === undefined
        ? places
        : ['job' in meeting ? { path: fileOfJob(meeting.job) } : meeting];
    // A rank that remembers its job waits for the added ranks after the start, and so can meet those that were cut off too.
    this.addedDoors = known.length === 0 ? addedDoorsOf(settings) : undefined;
    // Members on this host hold the job's address, or have entries in a file.
    this.former = parseRendezvousList(this.addedDoors?.read() ?? known, 'joinAddress').flatMap((address) =>
      'host' in address && !isLoopback(address.host) ? [{ name: formatAddress(address), address, isFormer: true }] : [],
    );
    if (!this.canStart && places.length === 0)
      throw invalid(
        "init: `join` needs to know where the job is. Set `rendezvous` or TUTTI_RENDEZVOUS to the job's, or to a member's `joinAddress`.",
      );
  }

  get obstacle(): string {
    if (this.unreachable.size > 0)
      return `Ranks that were added to this job cannot be reached at ${[...this.unreachable].join(', ')}, and may be going on with it. If they have ended, remove ${this.addedDoors!.path}`;
    const where = this.places.map((place) => ('path' in place ? place.path : formatAddress(place))).join(', ');
    return `No job that accepts newcomers answers at ${where}${this.why}. Check that it is running, and was started with \`elastic\`, TUTTI_ELASTIC=1 or --max-restarts`;
  }

  private targets(): Target[] {
    const spare = this.canStart ? spareFileOf(this.places, this.settings.token) : [];
    return [...this.places, ...spare].flatMap((place): Target[] => {
      if ('host' in place) return [{ name: formatAddress(place), address: place }];
      return [...readDoors(place.path)].flatMap(([file, entry]) => {
        const isHere = entry.host === hostIdentity();
        const token = entry.token === undefined ? this.settings.token : undefined;
        if (!isHere && !mayLeaveHost(token))
          throw tokenNeededError(`the job at ${place.path} is on another host`, token);
        if (!isHere && entry.remote.length === 0) askForRemoteDoors(place.path);
        const addresses = isHere ? [{ host: '127.0.0.1', port: entry.port }] : entry.remote;
        return addresses.map((address) => ({ name: place.path, address, entry: { ...entry, file } }));
      });
    });
  }

  find(knock: Knock, signal: AbortSignal, onNone?: () => void): Promise<Found> {
    const over = new AbortController();
    setMaxListeners(0, over.signal);
    const found = new Promise<Found>((resolve, reject) => {
      const abort = (): void => reject(signal.reason as Error);
      signal.addEventListener('abort', abort, { signal: over.signal });
      if (signal.aborted) return abort();
      const take = (door: Found | undefined): void => {
        if (door === undefined || over.signal.aborted) return door?.line.close();
        over.abort();
        resolve(door);
      };
      /** When each address was last tried. It is Infinity while that goes on. */
      const triedAt = new Map<string, number>();
      const tried = new Set<string>();
      const timeOf = ({ address }: Target): number => triedAt.get(formatAddress(address)) ?? -Math.random();
      const look = async (): Promise<void> => {
        for (let pauseMs = 5; !over.signal.aborted; pauseMs = Math.min(1.3 * pauseMs, LONGEST_PAUSE_MS)) {
          const targets = [...this.targets(), ...this.former];
          const hasTriedAll = targets.every(({ address }) => tried.has(formatAddress(address)));
          if (hasTriedAll && this.unreachable.size === 0) onNone?.();
          const idle = targets.map((target) => [timeOf(target), target] as const).filter(([at]) => at < Infinity);
          for (const [, target] of idle.sort(([a], [b]) => a - b).slice(0, DOORS_A_ROUND)) {
            const key = formatAddress(target.address);
            triedAt.set(key, Infinity);
            void this.tryDoor(target, knock, over.signal)
              .then(take, reject)
              .finally(() => (triedAt.set(key, performance.now()), over.signal.aborted || tried.add(key)));
          }
          await sleep(pauseMs, undefined, { ref: false });
        }
      };
      if (this.places.length > 0) look().catch(reject);
      else onNone?.();
    });
    return found.finally(() => over.abort());
  }

  private async tryDoor(target: Target, knock: Knock, signal: AbortSignal): Promise<Found | undefined> {
    const { name, address, entry } = target;
    const token = this.settings.token ?? entry?.token;
    const ips = await resolveHost(address.host).catch((thrown) => ((this.why = ` (${messageOf(thrown)})`), []));
    checkReach(name, address.host, ips, token);
    for (const host of ips) {
      this.why ||= ' (a member that computes without awaiting does not answer meanwhile)';
      const credentials = credentialsAt(address.host, token);
      const dialled = await dialLine<ToNewcomer, ToMember>(
        { ...address, host },
        credentials,
        target.isFormer === true ? FORMER_CONNECT_MS : CONNECT_TIMEOUT_MS,
        signal,
      );
      const isUnreachable = 'reason' in dialled && (dialled.reason === 'silent' || dialled.reason === 'broken');
      if (isUnreachable && target.isFormer === true && this.addedDoors !== undefined) this.unreachable.add(name);
      else this.unreachable.delete(name);
      if (!('line' in dialled)) {
        if (!signal.aborted && target.isFormer !== true) this.wasRefused(target, token, dialled);
        continue;
      }
      const { line, localAddress, remoteAddress } = dialled;
      const leave = (): void => line.close();
      signal.addEventListener('abort', leave);
      const hasAnswered = await knock(line).finally(() => signal.removeEventListener('abort', leave));
      if (!hasAnswered) return void line.close();
      return {
        line,
        siteIn: (job) => {
          const { places, host: remoteHost, network } = job as ProcessJob;
          if (network !== this.settings.network) {
            const message = `the job at ${name} takes the network for ${network}, and this newcomer for ${this.settings.network}. Give it the job's \`network\` or TUTTI_NETWORK.`;
            throw new TuttiError('ERR_RENDEZVOUS', message);
          }
          // This host may see the job's file under another name, or not at all.
          const isOwn = ({ path }: { path: string }): boolean => path === name || target.isFormer === true;
          const own = this.places.filter((place) => 'path' in place && isOwn(place));
          const others = places.filter((place) => 'host' in place || (!isOwn(place) && hasDoors(place.path)));
          const route = { localAddress, remoteAddress, remoteHost };
          const isTokenMadeUp = entry?.token !== undefined;
          const spare = this.canStart ? [] : spareFileOf(places, token);
          return new ProcessSite({
            places: [...own, ...others],
            spare,
            token,
            isTokenMadeUp,
            spansHosts: false,
            network,
            route,
          });
        },
      };
    }
    return undefined;
  }

  private wasRefused({ name, entry }: Target, token: string | undefined, { reason, why }: Refusal): void {
    this.why = ` (${why})`;
    if (reason === 'refused' && entry?.host === hostIdentity()) forgetDoor(entry.file);
    // A rank that can start the job learns of a wrong token there. Another address of its list may be another job's.
    if (reason !== 'denied' || this.canStart || entry?.check === checkOf(token)) return;
    const message = `the job at ${name} turned this newcomer away: their tokens differ. Give it the job's TUTTI_TOKEN.`;
    throw new TuttiError('ERR_RENDEZVOUS', message);
  }

  /** The ranks that are left meet under a name of their own, so they start only if each of them knows the same. */
  nextStart(mayLack: boolean, stop: AbortController): Promise<Partial<Settings> | undefined> {
    const { placing } = this;
    if (placing === undefined || !('path' in placing.meeting)) return Promise.resolve({});
    const { path } = placing.meeting;
    const ended = [...new Set(endedRanks(path))].sort((a, b) => a - b);
    const isFirst = !this.hasTried;
    this.hasTried = true;
    if (ended.length === 0 || !mayLack) return Promise.resolve(ended.length === 0 || isFirst ? {} : undefined);
    const timer = setInterval(() => {
      const more = endedRanks(path).filter((rank) => !ended.includes(rank));
      if (more.length > 0) stop.abort(endedError(more));
    }, WATCH_MS).unref();
    stop.signal.addEventListener('abort', () => clearInterval(timer));
    return Promise.resolve({
      rank: placing.rank - ended.filter((rank) => rank < placing.rank).length,
      size: placing.size - ended.length,
      rendezvous: [pathToFileURL(`${path}.without-${ended.length}`).href, pathToFileURL(path).href],
    });
  }
}
