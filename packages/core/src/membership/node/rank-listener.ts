/**
 * A process's one listener for everything but data. It may listen on several ports. Whoever connects proves the job's key and
 * then sends a request, which is an object with a single property. The property's name is the kind of request, and selects
 * the handler that takes the connection over.
 *
 * While a job starts, rank 0's rendezvous server has the handlers. In a job that accepts joining ranks, the same listener
 * then stays at the job's address, and every other member opens one too.
 */
import type { Address } from '../../backend/network.js';
import { transient, TuttiError } from '../../errors.js';
import { formatAddress, isLoopback } from '../../transport/node/address.js';
import type { Credentials } from '../../transport/node/handshake.js';
import { openListener } from '../../transport/node/listener.js';
import { refuse, type Connection } from '../connection.js';
import { accepted, credentialsAt } from './socket-connection.js';

/** The kinds of request. Each keeps its shape between releases, so that ranks of different releases can be told so. */
export interface Requests {
  /** From a rank that is starting a job. */
  readonly hello: {
    readonly size: number;
    readonly host: string;
    /** The job's name, if its launcher has one for it. */
    readonly job?: string;
    /** A digest of its script and arguments, if the job has no name. */
    readonly commandLine?: string;
    /** The sender was given rank 0 too, but is not the process that runs this listener. */
    readonly isRival?: boolean;
  };
  /** From a rank that wants to join a running job. */
  readonly join: { readonly version: number };
  /** From a member of a running job, which will take the job's address over once this connection closes. */
  readonly standby: object;
}

export type Accepted = Connection<object, object>;

/** `rank` is what the peer claimed in its handshake. */
export type Handlers = {
  -readonly [Kind in keyof Requests]?: (connection: Accepted, request: Requests[Kind], rank: number) => void;
};

export class RankListener {
  /** A kind of request that has no handler here gets the default. */
  handlers: Handlers = {};
  /** When somebody last connected or finished a handshake. */
  lastActivityAt = -Infinity;
  private isClosed = false;
  private readonly closers = new Set<() => void>();
  private readonly jobAddresses = new Set<string>();

  private readonly defaults: Required<Handlers> = {
    hello(connection): void {
      const message =
        'a job is already running at this rendezvous. Join it with `join` or TUTTI_JOIN, or give the new job another.';
      refuse(connection, transient(new TuttiError('ERR_RENDEZVOUS', message)));
    },
    // The rank goes on searching.
    join: (connection) => connection.close(),
    standby: (connection) => {
      const close = (): void => connection.close();
      this.onClose(close);
      void connection.closed.then(() => this.closers.delete(close));
    },
  };

  /** Resolves to the port. Without a `host`, it listens on every interface. Nothing here keeps the process alive. */
  async listen(host: string | undefined, port: number, credentials: Credentials): Promise<number> {
    const noteActivity = (): void => {
      this.lastActivityAt = performance.now();
    };
    const listener = await openListener(
      host,
      port,
      credentials,
      (rank, socket) => {
        noteActivity();
        void this.serve(accepted(socket), rank);
      },
      noteActivity,
    );
    this.onClose(() => listener.close());
    return listener.port;
  }

  /** Listens at an address of the job's rendezvous, whose host has resolved to `ip`, unless it does already. */
  async listenAtJobAddress(address: Address, ip: string, token: string | undefined): Promise<void> {
    if (this.jobAddresses.has(formatAddress(address))) return;
    const credentials = credentialsAt(address.host, token);
    // Debian resolves a host's own name to 127.0.1.1, while other hosts resolve it to a real address.
    await this.listen(credentials.secure && isLoopback(ip) ? undefined : ip, address.port, credentials);
    this.jobAddresses.add(formatAddress(address));
  }

  /** Reads a connection's request, and passes both to the handler of its kind. */
  async serve(connection: Accepted, rank: number): Promise<void> {
    const message = await connection.receive();
    if (message === undefined) return;
    const [[kind, request] = ['']] = Object.entries(message) as [string, unknown][];
    const handlers = { ...this.defaults, ...this.handlers };
    if (Object.hasOwn(handlers, kind) && request instanceof Object)
      return handlers[kind as keyof Requests](connection, request as never, rank);
    const text = 'the job does not understand this request. Install the same release of Tutti for every rank.';
    refuse(connection, new TuttiError('ERR_RENDEZVOUS', text));
  }

  /** Stops listening. A connection that a handler has taken over stays open. */
  close(): void {
    this.isClosed = true;
    for (const close of this.closers) close();
    this.closers.clear();
  }

  private onClose(close: () => void): void {
    if (this.isClosed) close();
    else this.closers.add(close);
  }
}
