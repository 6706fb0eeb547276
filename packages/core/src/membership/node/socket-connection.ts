/** Lines over TCP, behind the handshake of the rendezvous. */
import type { Socket } from 'node:net';
import type { Address } from '../../backend/network.js';
import { Line } from '../../features/elastic/protocol.js';
import { DialledConnection } from '../../transport/node/dialled.js';
import type { Credentials } from '../../transport/node/handshake.js';
import type { Refusal } from './client.js';
import { MAX_CLIENT_MESSAGE_BYTES, MAX_SERVER_MESSAGE_BYTES, MessageReader, writeMessage } from './protocol.js';

function lineOver<In, Out extends object>(
  socket: () => Socket,
  limit: number,
): [Line<In, Out>, (bytes: Uint8Array) => void] {
  const line = new Line<In, Out>({
    send: (message) => void socket().write(writeMessage(message)),
    close: () => socket().destroySoon(),
  });
  const reader = new MessageReader<In>(limit);
  const feed = (bytes: Uint8Array): void => {
    try {
      for (const message of reader.feed(bytes)) line.deliver(message);
    } catch {
      line.close();
    }
  };
  return [line, feed];
}

/** A member's end. */
export function acceptedLine<In, Out extends object>(socket: Socket): Line<In, Out> {
  const [line, feed] = lineOver<In, Out>(() => socket, MAX_CLIENT_MESSAGE_BYTES);
  socket.setKeepAlive(true, 1000).on('data', feed);
  socket.on('close', () => line.close());
  return line;
}

export interface Dialled<In, Out> {
  readonly line: Line<In, Out>;
  readonly localAddress: string;
  readonly remoteAddress: string;
}

/**
 * Resolves once the other end has proved the key. A busy member may take long over that, so only the connecting has a
 * timeout. `signal` gives up, and has no effect afterwards.
 */
export function dialLine<In, Out extends object>(
  address: Address,
  credentials: Credentials,
  connectMs: number,
  signal: AbortSignal,
): Promise<Dialled<In, Out> | Refusal> {
  return new Promise((resolve) => {
    const settle = (outcome: Dialled<In, Out> | Refusal): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
      resolve(outcome);
    };
    const giveUp = (): void => (connection.destroy(), settle({ reason: 'silent', why: 'no answer' }));
    const timer = setTimeout(() => connection.socket.connecting && giveUp(), connectMs).unref();
    const [line, feed] = lineOver<In, Out>(() => connection.socket, MAX_SERVER_MESSAGE_BYTES);
    const sink = { destination: () => undefined, filled: () => undefined, feed };
    const connection: DialledConnection = new DialledConnection(address, credentials, 0, sink, {
      opened(): void {
        const { localAddress = '', remoteAddress = '' } = connection.socket;
        settle({ line, localAddress, remoteAddress });
      },
      ended: (reason, why) => (settle({ reason, why }), line.close()),
    });
    signal.addEventListener('abort', giveUp);
    if (signal.aborted) giveUp();
  });
}
