/** A process's doors, and its connections to a larger world. */
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { Address } from '../../../backend/network.js';
import { toRecord, transient, TuttiError } from '../../../errors.js';
import type { Line, MembersLine, ToMember } from '../protocol.js';
import type { Card, Reach, Site } from '../endpoint.js';
import type { Settings } from '../../../membership/settings.js';
import { messageOf } from '../../../wording.js';
import { hostIdentity } from '../../../node/processes.js';
import type { Credentials } from '../../../transport/node/handshake.js';
import { JobNetwork } from '../../../transport/node/job-network.js';
import { openListener } from '../../../transport/node/listener.js';
import { linkCredentials, mayLeaveHost } from '../../../transport/node/token.js';
import { formatAddress, isLoopback, type Rendezvous } from '../../../transport/node/address.js';
import { credentialsAt } from '../../../membership/node/rendezvous-address.js';
import { outwardAddresses } from '../../../membership/node/rendezvous-file.js';
import { checkOf, DoorFile } from './listener-files.js';
import { holdAddress } from './hold-address.js';
import { acceptedLine } from '../../../membership/node/socket-connection.js';

/** How often a member looks whether a newcomer on another host has asked for a door. */
const WATCH_MS = 500;

/** What a rank has learnt from its connection to the rendezvous, or to a member. */
export interface ProcessOrigin {
  readonly places: readonly Rendezvous[];
  /** Files for entries that are this host's own affair. */
  readonly spare?: readonly Rendezvous[];
  readonly token: string | undefined;
  /** The token is one that a rendezvous file has supplied. */
  readonly isTokenMadeUp: boolean;
  readonly spansHosts: boolean;
  readonly network: Settings['network'];
  /** The two ends of that connection, and the host at the far one. */
  readonly route?: { readonly localAddress: string; readonly remoteAddress: string; readonly remoteHost: string };
}

/** What a member tells a newcomer. */
export interface ProcessJob {
  readonly places: readonly Rendezvous[];
  readonly host: string;
  readonly network: Settings['network'];
}

interface ProcessCard extends Card {
  /** Hosts, each with an address at which other hosts have reached it. */
  readonly addresses: [string, string][];
}

/** Besides newcomers, a door hears from members that stand by for it, and from ranks that would start a new job. */
type Caller = Line<ToMember | { readonly type: 'standby' } | { readonly hello: unknown }, object>;

export class ProcessSite implements Site {
  readonly placement = 'processes';
  stirredAt = -Infinity;
  private readonly host = hostIdentity();
  private readonly addresses = new Map<string, string>();
  /** This rank's own address, unless it has come by loopback. */
  private readonly ownAddress: string | undefined;
  private readonly closed = new AbortController();
  private readonly callers = new Set<Caller>();
  private readonly files: DoorFile[];
  private spansHosts: boolean;
  private onLine!: (line: MembersLine) => void;
  private opening: Promise<void> = Promise.resolve();
  private localPort: number | undefined;
  private remote: Address[] = [];

  constructor(private readonly origin: ProcessOrigin) {
    const { route, places, spare = [] } = origin;
    setMaxListeners(0, this.closed.signal);
    this.spansHosts = origin.spansHosts;
    this.files = [...places, ...spare].flatMap((place) => ('path' in place ? [new DoorFile(place.path)] : []));
    if (route === undefined || isLoopback(route.localAddress)) return;
    this.ownAddress = route.localAddress;
    this.addresses.set(route.remoteHost, route.remoteAddress).set(this.host, route.localAddress);
  }

  get job(): ProcessJob {
    return { places: this.origin.places, host: this.host, network: this.origin.network };
  }

  get joinAddress(): string | undefined {
    if (this.localPort === undefined) return undefined;
    const addresses = this.remote.length > 0 ? this.remote : [{ host: '127.0.0.1', port: this.localPort }];
    return addresses.map((address) => `tcp://${formatAddress(address)}`).join(',');
  }

  openDoor(onLine: (line: MembersLine) => void): Promise<void> {
    this.onLine = onLine;
    const open = (): Promise<void> => this.open();
    return (this.opening = this.opening.then(open, open));
  }

  private async open(): Promise<void> {
    const { token, isTokenMadeUp, places } = this.origin;
    const { signal } = this.closed;
    const isFirst = this.localPort === undefined;
    const mayBeRemote = mayLeaveHost(token) && !isTokenMadeUp;
    const isWantedRemotely = (): boolean =>
      this.spansHosts ||
      places.some((place) => 'host' in place && !isLoopback(place.host)) ||
      this.files.some((file) => file.isWantedRemotely);
    const opensRemote = mayBeRemote && this.remote.length === 0 && isWantedRemotely();
    if (signal.aborted || !(isFirst || opensRemote)) return;

    this.localPort ??= await this.listen('127.0.0.1');
    if (opensRemote) {
      const [port, known] = [await this.listen(this.ownAddress), this.addresses.get(this.host)];
      this.remote = (known === undefined ? outwardAddresses() : [known]).map((host) => ({ host, port }));
    }
    if (isFirst) {
      const held = places.map((place) => 'host' in place && holdAddress(place, token, this.openAt, signal));
      await Promise.all(held.filter((one) => one !== false));
    }
    if (signal.aborted) return;
    const entry = { host: this.host, port: this.localPort, remote: this.remote, check: checkOf(token) };
    for (const file of this.files) file.write(isTokenMadeUp ? { ...entry, token } : entry);
    if (!isFirst || !mayBeRemote || this.files.length === 0) return;
    const reopen = (): void => {
      if (isWantedRemotely()) clearInterval(timer);
      this.openDoor(this.onLine).catch((thrown) => process.emitWarning(messageOf(thrown), 'TuttiWarning'));
    };
    const timer = setInterval(reopen, WATCH_MS).unref();
    signal.addEventListener('abort', () => clearInterval(timer));
  }

  private listen(host: string | undefined): Promise<number> {
    return this.openAt(host, 0, credentialsAt(host ?? '::', this.origin.token));
  }

  private readonly openAt = async (
    host: string | undefined,
    port: number,
    credentials: Credentials,
  ): Promise<number> => {
    const { signal } = this.closed;
    const stir = (): void => void (this.stirredAt = performance.now());
    const listener = await openListener(host, port, credentials, (_, socket) => (stir(), this.admit(socket)), stir);
    if (signal.aborted) listener.close();
    else signal.addEventListener('abort', () => listener.close());
    return listener.port;
  };

  private readonly admit = (socket: Socket): void => {
    const caller: Caller = acceptedLine(socket);
    this.callers.add(caller);
    void caller.ended.then(() => this.callers.delete(caller));
    void caller.receive().then((first) => {
      if (first === undefined || ('type' in first && first.type === 'standby')) return;
      if ('hello' in first) {
        const message =
          'a job is already running at this rendezvous. Join it with `join` or TUTTI_JOIN, or give the new job another.';
        caller.send({ error: toRecord(transient(new TuttiError('ERR_RENDEZVOUS', message))) });
        return caller.close();
      }
      caller.deliver(first);
      this.onLine(caller as MembersLine);
    });
  };

  closeDoor(): void {
    this.closed.abort();
    this.localPort = undefined;
    for (const caller of this.callers) caller.close();
    for (const file of this.files) file.remove();
  }

  card(): ProcessCard {
    return { host: this.host, addresses: [...this.addresses] };
  }

  reach(cards: readonly ProcessCard[], rank: number, run: string): Reach {
    const spansHosts = cards.some(({ host }) => host !== this.host);
    // A rank that came by loopback learns from the others at which address they have reached its host.
    const reachedAt = new Map(cards.flatMap(({ addresses }) => addresses)).get(this.host);
    const network = new JobNetwork({
      rank,
      credentials: linkCredentials(this.origin.token, run, spansHosts, this.origin.network === 'trusted'),
      spansHosts,
      localAddress: this.ownAddress ?? '127.0.0.1',
      remoteAddress: reachedAt ?? '127.0.0.1',
      ownHost: reachedAt,
    });
    return {
      network,
      hasExited: () => false,
      finish: (isOpen): void => {
        if (!isOpen) return network.breakAll();
        this.spansHosts ||= spansHosts;
        if (reachedAt !== undefined && !this.addresses.has(this.host)) this.addresses.set(this.host, reachedAt);
      },
      close: () => network.close(),
    };
  }
}
