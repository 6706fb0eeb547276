/** The connections that a backend gets among processes. */
import type { Socket } from 'node:net';
import type { Acceptor, Address, Ending, Inbound, Network, Outbound, Sink } from '../../backend/network.js';
import type { SharedNetwork } from '../../backend/parts.js';
import { hostIdentity } from '../../node/processes.js';
import { isLoopback } from './address.js';
import { DialledConnection } from './dialled.js';
import type { Credentials } from './handshake.js';
import { openListener } from './listener.js';
import { RawSocket, HAS_DESCRIPTORS } from './raw-socket.js';
import { isSealed, sealed } from './seal.js';

/** Stands for the rendezvous's host, which each rank knows by the address at which it reached it. */
const RENDEZVOUS_HOST = '';
const REDIAL_MS = 50;
const NOTHING = Buffer.alloc(0);

export interface NetworkSetup {
  readonly rank: number;
  readonly credentials: Credentials;
  readonly spansHosts: boolean;
  /** The two ends of this rank's connection to the rendezvous. */
  readonly localAddress: string;
  readonly remoteAddress: string;
  /** Where the others reach this host, in a world that has grown and so has no rendezvous. */
  readonly ownHost?: string;
  /** In a world that has grown: the secret of the seals on this link's addresses, and whether to dial none without one. */
  readonly seals?: { readonly secret: string; readonly areRequired: boolean };
}

/**
 * Where data is encrypted, a rank also listens on loopback for the ranks of its own host, whose data need not be
 * encrypted.
 */
interface OwnAddress extends Address {
  readonly near?: { readonly host: string; readonly port: number };
}

function outbound(socket: Socket, rawSocket: RawSocket | undefined): Outbound {
  return {
    write(pieces, drained): boolean {
      let written = rawSocket?.write(pieces) ?? 0;
      let first = 0;
      for (; first < pieces.length && written >= pieces[first].length; first++) written -= pieces[first].length;
      if (first === pieces.length) return true;
      socket.cork();
      socket.write(pieces[first].subarray(written));
      for (const piece of pieces.slice(first + 1)) socket.write(piece);
      socket.uncork();
      if (socket.writableLength === 0 && !socket.destroyed) return true;
      // A write with a callback costs a tick of its own even when it finishes at once, so only a waiting one gets one.
      socket.write(NOTHING, drained);
      return false;
    },
  };
}

export class JobNetwork implements SharedNetwork {
  private readonly closers = new Set<() => void>();
  private readonly endings: ((ending: Ending, why: string) => void)[] = [];
  private isClosed = false;

  constructor(private readonly setup: NetworkSetup) {}

  get spansHosts(): boolean {
    return this.setup.spansHosts;
  }

  get route(): Network['route'] {
    const { localAddress, remoteAddress } = this.setup;
    return { localAddress, remoteAddress };
  }

  share(onClose: () => void): NetworkSetup {
    if (this.isClosed) queueMicrotask(onClose);
    this.closers.add(onClose);
    return this.setup;
  }

  async listen(acceptor: Acceptor): Promise<OwnAddress> {
    const { seals } = this.setup;
    const address = await this.openListeners(acceptor);
    return seals === undefined ? address : sealed(seals.secret, address);
  }

  private async openListeners(acceptor: Acceptor): Promise<OwnAddress> {
    const { credentials, spansHosts, localAddress } = this.setup;
    const local = isLoopback(localAddress);
    let host: string | undefined = local ? localAddress : '127.0.0.1';
    // A rank that came by loopback to a job that spans hosts cannot know which of its addresses the others will use.
    if (spansHosts) host = local ? undefined : localAddress;
    const address = {
      host: host ?? this.setup.ownHost ?? RENDEZVOUS_HOST,
      port: await this.listenAt(host, credentials, acceptor),
    };
    if (!credentials.secure) return address;
    const port = await this.listenAt('127.0.0.1', { ...credentials, secure: false }, acceptor);
    return { ...address, near: { host: hostIdentity(), port } };
  }

  /** Resolves to the port. */
  private async listenAt(host: string | undefined, credentials: Credentials, acceptor: Acceptor): Promise<number> {
    const listener = await openListener(host, 0, credentials, (rank, socket) => {
      const close = (): void => void socket.destroy();
      this.closers.add(close);
      socket.on('close', () => this.closers.delete(close));
      socket.on('error', (error: NodeJS.ErrnoException) => acceptor.broken(rank, error.code ?? error.message));
      acceptor.accept(rank, outbound(socket, credentials.secure ? undefined : RawSocket.of(socket)));
    });
    this.closers.add(() => listener.close());
    if (this.isClosed) this.close();
    return listener.port;
  }

  dial(address: OwnAddress, sink: Sink, ended: (ending: Ending, why: string) => void): Inbound {
    const { rank, remoteAddress, seals } = this.setup;
    if (seals?.areRequired === true && !isSealed(seals.secret, address)) {
      queueMicrotask(() => ended('broken', 'its address does not come from the job'));
      return {};
    }
    const isNear = address.near?.host === hostIdentity();
    const { port } = isNear ? address.near : address;
    const farHost = address.host === RENDEZVOUS_HOST ? remoteAddress : address.host;
    const host = isNear ? '127.0.0.1' : farHost;
    const credentials = isNear ? { ...this.setup.credentials, secure: false } : this.setup.credentials;
    let connection: DialledConnection;
    let timer: NodeJS.Timeout | undefined;
    const attempt = (): void => {
      connection = new DialledConnection({ host, port }, credentials, rank, sink, {
        ended(reason, why): void {
          if (reason === 'dropped') timer = setTimeout(attempt, REDIAL_MS).unref();
          else if (reason === 'closed') ended(reason, why);
          // From another host, a refusal may be a firewall's.
          else ended(reason !== 'broken' && isLoopback(host) ? 'absent' : 'broken', why);
        },
      });
    };
    attempt();
    this.endings.push(ended);
    this.closers.add(() => {
      clearTimeout(timer);
      connection.destroy();
    });
    return {
      // No destination is kept from one read to the next.
      pull: credentials.secure || !HAS_DESCRIPTORS ? undefined : () => connection.pull(),
      setPaused: (isPaused) => void (isPaused ? connection.socket.pause() : connection.socket.resume()),
    };
  }

  /** Fails every stream that was dialled, so that a backend which is still opening gives up. */
  breakAll(): void {
    for (const ended of this.endings.splice(0)) ended('broken', 'the link was given up');
    this.close();
  }

  close(): void {
    this.isClosed = true;
    for (const close of this.closers) close();
    this.closers.clear();
  }
}
