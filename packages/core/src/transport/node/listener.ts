/** A listener that accepts only the peers that prove the key. A stranger costs bounded memory and time. */
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { createSecureContext, TLSSocket } from 'node:tls';
import { challenge, deriveKey, judge, hasMagic, RESPONSE_BYTES, TLS_OPTIONS, type Credentials } from './handshake.js';

/**
 * The most connections that may be in the handshake, and for how long. A real rank that is dropped for either dials
 * again.
 */
const MAX_UNPROVEN = 256;
const PROVE_WITHIN_MS = 10_000;

export interface Listener {
  readonly port: number;
  /** Stops listening. Peers that have proved the key stay connected. */
  close(): void;
}

/** Without a `host`, listens on every interface. Nothing here keeps the process alive. */
export async function openListener(
  host: string | undefined,
  port: number,
  { key, secure }: Credentials,
  admit: (rank: number, socket: Socket) => void,
  onConnect?: () => void,
): Promise<Listener> {
  const unproven = new Set<Socket>();
  const tls = secure && {
    isServer: true,
    secureContext: createSecureContext(TLS_OPTIONS),
    pskCallback: () => deriveKey(key, 'tls'),
  };

  const server = createServer({ noDelay: true }, (raw) => {
    const socket = tls ? new TLSSocket(raw, tls) : raw;
    // The delay may be this rank's own, so it reads what has arrived before it drops the peer.
    const expire = (): unknown => setImmediate(() => unproven.has(socket) && socket.destroy());
    const timer = setTimeout(expire, PROVE_WITHIN_MS).unref();
    const settle = (): void => {
      clearTimeout(timer);
      unproven.delete(socket);
    };
    raw.unref();
    onConnect?.();
    socket.on('error', () => socket.destroy()).on('close', settle);
    if (unproven.add(socket).size > MAX_UNPROVEN) {
      const [oldest] = unproven;
      unproven.delete(oldest.destroy());
    }

    const challenged = challenge();
    let response = Buffer.alloc(0);
    const read = (bytes: Buffer): void => {
      if (response.length + bytes.length > RESPONSE_BYTES) return void socket.destroy();
      response = Buffer.concat([response, bytes]);
      if (!hasMagic(response)) return void socket.destroy();
      if (response.length < RESPONSE_BYTES) return;
      const { rank, answer } = judge(key, challenged, response);
      if (rank === undefined) return void socket.end(answer);
      settle();
      socket.off('data', read).write(answer);
      admit(rank, socket);
    };
    socket.on('data', read);
    if (tls) socket.once('secure', () => socket.write(challenged));
    else socket.write(challenged);
  });

  await once(server.listen({ host, port, backlog: 4096, exclusive: true }), 'listening');
  // A failed accept, as when strangers have used up the descriptors, must not end the job.
  server.on('error', () => undefined).unref();
  return {
    port: (server.address() as AddressInfo).port,
    close(): void {
      server.close();
      for (const socket of unproven) socket.destroy();
    },
  };
}
