/** Connections over TCP, between ranks that have both proved the job's key. */
import { lookup } from 'node:dns/promises';
import type { Socket } from 'node:net';
import type { Address } from '../../backend/network.js';
import { isLoopback } from '../../transport/node/address.js';
import { DialledConnection, type CloseReason } from '../../transport/node/dialled.js';
import type { Credentials } from '../../transport/node/handshake.js';
import { keyOf, mayLeaveHost, tokenNeededError } from '../../transport/node/token.js';
import { messageOf } from '../../wording.js';
import { Connection } from '../connection.js';
import { MessageReader, writeMessage } from './framing.js';

/** A listener receives one rank's value in a message, and sends those of all ranks. */
const MAX_ACCEPTED_MESSAGE_BYTES = 64 * 1024;
const MAX_DIALLED_MESSAGE_BYTES = 64 * 1024 * 1024;

/** How long a host has to answer before it is dialled again. */
export const CONNECT_TIMEOUT_MS = 5000;

const isWildcard = (host: string): boolean => host === '0.0.0.0' || host === '::';

/** The credentials of a job's listeners at `host`, both while the job starts and while it runs. */
export function credentialsAt(host: string, token: string | undefined): Credentials {
  return { key: keyOf(token, 'rendezvous'), secure: mayLeaveHost(token) && !isLoopback(host) };
}

export async function resolveHost(host: string): Promise<string[]> {
  if (isWildcard(host)) return ['127.0.0.1'];
  // IPv4 comes first, because `localhost` may name ::1 on a host that has no IPv6.
  return (await lookup(host, { all: true })).sort((a, b) => a.family - b.family).map(({ address }) => address);
}

/** Throws if `host`, which has resolved to `ips`, is beyond loopback and the token is not fit for that. */
export function checkTokenFor(name: string, host: string, ips: readonly string[], token: string | undefined): void {
  if (!mayLeaveHost(token) && (isWildcard(host) || !ips.every(isLoopback)))
    throw tokenNeededError(`the rendezvous at ${name} is beyond loopback`, token);
}

/** Returns a connection that writes to the socket, and the function that takes what the socket reads. */
function connectionOver<In, Out extends object>(
  socket: () => Socket,
  limit: number,
): [Connection<In, Out>, (bytes: Uint8Array) => void] {
  const connection = new Connection<In, Out>({
    send: (message) => void socket().write(writeMessage(message)),
    close: () => socket().destroySoon(),
  });
  const reader = new MessageReader<In>(limit);
  const feed = (bytes: Uint8Array): void => {
    try {
      if (connection.isOpen) for (const message of reader.feed(bytes)) connection.deliver(message);
    } catch (thrown) {
      connection.close(messageOf(thrown));
    }
  };
  return [connection, feed];
}

/** The listener's end of a connection. */
export function accepted<In, Out extends object>(socket: Socket): Connection<In, Out> {
  const [connection, feed] = connectionOver<In, Out>(() => socket, MAX_ACCEPTED_MESSAGE_BYTES);
  socket.setKeepAlive(true, 1000).on('data', feed);
  socket.on('close', () => connection.close());
  return connection;
}

export interface Dialled<In, Out> {
  readonly connection: Connection<In, Out>;
  readonly localAddress: string;
  readonly remoteAddress: string;
}

/** Why a dial has failed. */
export interface Refusal {
  readonly reason: CloseReason | 'silent';
  readonly why: string;
}

export interface DialOptions {
  /** Gives up the dial. It has no effect once that has succeeded. */
  readonly signal: AbortSignal;
  /** The rank to claim in the handshake, for a process that has one. */
  readonly rank?: number;
  /** How long the host has to accept. This does not cover the handshake, over which a busy rank may take long. */
  readonly connectMs?: number;
}

/** Resolves once the listener has proved the key. */
export function dial<In, Out extends object>(
  address: Address,
  credentials: Credentials,
  { signal, rank = 0, connectMs = CONNECT_TIMEOUT_MS }: DialOptions,
): Promise<Dialled<In, Out> | Refusal> {
  return new Promise((resolve) => {
    const settle = (outcome: Dialled<In, Out> | Refusal): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
      resolve(outcome);
    };
    const giveUp = (): void => {
      dialled.destroy();
      settle({ reason: 'silent', why: 'no answer' });
    };
    const timer = setTimeout(() => dialled.socket.connecting && giveUp(), connectMs).unref();
    const [connection, feed] = connectionOver<In, Out>(() => dialled.socket, MAX_DIALLED_MESSAGE_BYTES);
    const sink = { destination: () => undefined, filled: () => undefined, feed };
    const dialled: DialledConnection = new DialledConnection(address, credentials, rank, sink, {
      opened(): void {
        const { localAddress = '', remoteAddress = '' } = dialled.socket;
        settle({ connection, localAddress, remoteAddress });
      },
      ended(reason, why): void {
        settle({ reason, why });
        connection.close(why);
      },
    });
    signal.addEventListener('abort', giveUp);
    if (signal.aborted) giveUp();
  });
}
