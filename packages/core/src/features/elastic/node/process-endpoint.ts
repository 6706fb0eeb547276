/** Where joiners find a process, and its connections to the other processes of a larger world. */
import { setMaxListeners } from 'node:events';
import type { Address } from '../../../backend/network.js';
import type { Route } from '../../../membership/node/process-bootstrap.js';
import { RankListener } from '../../../membership/node/rank-listener.js';
import { credentialsAt } from '../../../membership/node/socket-connection.js';
import type { Settings } from '../../../membership/settings.js';
import { hostIdentity } from '../../../node/processes.js';
import { formatAddress, isLoopback, outwardAddresses, type Rendezvous } from '../../../transport/node/address.js';
import { JobNetwork } from '../../../transport/node/job-network.js';
import { isSealed, sealed } from '../../../transport/node/seal.js';
import { linkCredentials, mayLeaveHost } from '../../../transport/node/token.js';
import { messageOf } from '../../../wording.js';
import type { Endpoint, EndpointInfo, LinkNetwork, OnJoin } from '../endpoint.js';
import type { JoinerConnection } from '../protocol.js';
import { holdAddress } from './hold-address.js';
import { ListenerFile, tokenDigest } from './listener-files.js';

/** How often a member checks whether a joiner on another host has asked for a port that it can reach. */
const WATCH_MS = 500;

/** What a rank has learnt from its connection to the rendezvous, or to a member. */
export interface EndpointSetup {
  readonly rendezvousList: readonly Rendezvous[];
  /** Further files in which to list this rank's listener. Other hosts are not told of them. */
  readonly localFiles?: readonly Rendezvous[];
  readonly token: string | undefined;
  /** The token is one that a rendezvous file has supplied. */
  readonly isTokenMadeUp: boolean;
  /** The secret of the job's seals. */
  readonly secret: string;
  readonly spansHosts: boolean;
  readonly network: Settings['network'];
  readonly route?: Route;
  /** The listener that served the rendezvous, on rank 0. */
  readonly listener?: RankListener;
}

/** What a member tells a joiner of the job. A gateway keeps it from its visitors. */
export interface ProcessJobInfo {
  readonly secret: string;
  readonly rendezvousList: readonly Rendezvous[];
  readonly host: string;
  readonly network: Settings['network'];
}

interface ProcessInfo extends EndpointInfo {
  /** Hosts, each with an address at which other hosts have reached it. */
  readonly addresses: [string, string][];
}

export class ProcessEndpoint implements Endpoint {
  readonly placement = 'processes';
  private readonly listener: RankListener;
  private readonly host = hostIdentity();
  /** By host, an address at which other hosts have reached it. */
  private readonly addresses = new Map<string, string>();
  /** This rank's own address, unless it has come by loopback. */
  private readonly ownAddress: string | undefined;
  private readonly closed = new AbortController();
  private readonly files: ListenerFile[];
  private spansHosts: boolean;
  /** From then on, only sealed addresses are dialled. Until then, a user's backend may make addresses of its own. */
  private hasMetVisitor = false;
  private opening: Promise<void> = Promise.resolve();
  private localPort: number | undefined;
  /** Where other hosts can connect. It stays empty for as long as the job needs only loopback. */
  private remote: Address[] = [];

  constructor(private readonly setup: EndpointSetup) {
    const { route, rendezvousList, localFiles = [] } = setup;
    setMaxListeners(0, this.closed.signal);
    this.listener = setup.listener ?? new RankListener();
    this.spansHosts = setup.spansHosts;
    this.files = [...rendezvousList, ...localFiles].flatMap((one) =>
      'path' in one ? [new ListenerFile(one.path)] : [],
    );
    if (route === undefined || isLoopback(route.localAddress)) return;
    this.ownAddress = route.localAddress;
    this.addresses.set(route.remoteHost, route.remoteAddress).set(this.host, route.localAddress);
  }

  get jobInfo(): ProcessJobInfo {
    const { rendezvousList, network, secret } = this.setup;
    return { rendezvousList, host: this.host, network, secret };
  }

  get joinAddress(): string | undefined {
    if (this.localPort === undefined) return undefined;
    const addresses = this.remote.length > 0 ? this.remote : [{ host: '127.0.0.1', port: this.localPort }];
    return addresses.map((address) => `tcp://${formatAddress(address)}`).join(',');
  }

  get lastActivityAt(): number {
    return this.listener.lastActivityAt;
  }

  private get mayListenRemotely(): boolean {
    return mayLeaveHost(this.setup.token) && !this.setup.isTokenMadeUp;
  }

  private get isWantedRemotely(): boolean {
    return (
      this.spansHosts ||
      this.setup.rendezvousList.some((one) => 'host' in one && !isLoopback(one.host)) ||
      this.files.some((file) => file.isWantedRemotely)
    );
  }

  listen(onJoin: OnJoin): Promise<void> {
    this.listener.handlers.join = (connection, request) => onJoin(connection as JoinerConnection, request);
    return this.openPortsInTurn();
  }

  private openPortsInTurn(): Promise<void> {
    const open = (): Promise<void> => this.openPorts();
    this.opening = this.opening.then(open, open);
    return this.opening;
  }

  /** Opens whichever ports the job needs by now and this rank does not have yet, and lists them in the job's files. */
  private async openPorts(): Promise<void> {
    const { token, isTokenMadeUp, rendezvousList } = this.setup;
    const { signal } = this.closed;
    const isFirst = this.localPort === undefined;
    const opensRemote = this.mayListenRemotely && this.remote.length === 0 && this.isWantedRemotely;
    if (signal.aborted || !(isFirst || opensRemote)) return;

    const openPort = (host: string | undefined): Promise<number> =>
      this.listener.listen(host, 0, credentialsAt(host ?? '::', token));
    this.localPort ??= await openPort('127.0.0.1');
    if (opensRemote) {
      const port = await openPort(this.ownAddress);
      const known = this.addresses.get(this.host);
      this.remote = (known === undefined ? outwardAddresses() : [known]).map((host) => ({ host, port }));
    }
    if (isFirst) {
      const addresses = rendezvousList.filter((one) => 'host' in one);
      await Promise.all(addresses.map((address) => holdAddress(this.listener, address, token, signal)));
    }
    if (signal.aborted) return;
    const entry = { host: this.host, port: this.localPort, remote: this.remote, tokenDigest: tokenDigest(token) };
    for (const file of this.files) file.write(isTokenMadeUp ? { ...entry, token } : entry);
    if (isFirst && this.mayListenRemotely && this.files.length > 0) this.watchForRemoteJoiners();
  }

  private watchForRemoteJoiners(): void {
    const timer = setInterval(() => {
      if (this.isWantedRemotely) clearInterval(timer);
      this.openPortsInTurn().catch((thrown) => process.emitWarning(messageOf(thrown), 'TuttiWarning'));
    }, WATCH_MS).unref();
    this.closed.signal.addEventListener('abort', () => clearInterval(timer));
  }

  close(): void {
    this.closed.abort();
    this.localPort = undefined;
    this.listener.handlers = {};
    this.listener.close();
    for (const file of this.files) file.remove();
  }

  info(isVisitor?: true): ProcessInfo {
    return sealed(this.setup.secret, { host: this.host, addresses: [...this.addresses], isVisitor });
  }

  networkFor(given: readonly ProcessInfo[], rank: number, run: string): LinkNetwork {
    const { secret } = this.setup;
    const endpoints = given.filter((info) => isSealed(secret, info));
    this.hasMetVisitor ||= endpoints.some(({ isVisitor }) => isVisitor);
    const spansHosts = endpoints.some(({ host }) => host !== this.host);
    // A rank that came by loopback learns from the others at which address they have reached its host.
    const reachedAt = new Map(endpoints.flatMap(({ addresses }) => addresses)).get(this.host);
    const network = new JobNetwork({
      rank,
      credentials: linkCredentials(this.setup.token, run, spansHosts, this.setup.network === 'trusted'),
      spansHosts,
      localAddress: this.ownAddress ?? '127.0.0.1',
      remoteAddress: reachedAt ?? '127.0.0.1',
      ownHost: reachedAt,
      seals: { secret: `${secret} ${run}`, areRequired: this.hasMetVisitor },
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
