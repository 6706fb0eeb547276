/**
 * Keeps a door at the job's address for as long as any member lives on its host. One member listens there. The others
 * stand by, each on a connection to it, and race for the port when that ends.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Address } from '../../../backend/network.js';
import type { Credentials } from '../../../transport/node/handshake.js';
import { mayLeaveHost } from '../../../transport/node/token.js';
import { isLoopback } from '../../../transport/node/address.js';
import { credentialsAt, resolveHost } from '../../../membership/node/rendezvous-address.js';
import { CONNECT_TIMEOUT_MS } from '../../../membership/node/rendezvous.js';
import { dialLine } from '../../../membership/node/socket-connection.js';

const LONGEST_PAUSE_MS = 2000;

/** Resolves once this rank has tried for the port, and goes on until `signal` fires. */
export function holdAddress(
  address: Address,
  token: string | undefined,
  openAt: (host: string | undefined, port: number, credentials: Credentials) => Promise<unknown>,
  signal: AbortSignal,
): Promise<void> {
  const credentials = credentialsAt(address.host, token);

  /** Resolves to whether there is nothing more to try. */
  const take = async (ip: string): Promise<boolean> => {
    if (!mayLeaveHost(token) && !isLoopback(ip)) return true;
    try {
      const host = credentials.secure && isLoopback(ip) ? undefined : ip;
      await openAt(host, address.port, credentials);
      return true;
    } catch (error) {
      // Anything else shows that the address is another host's.
      return (error as NodeJS.ErrnoException).code !== 'EADDRINUSE';
    }
  };

  /** The holder may also be a replacement of rank 0 that has found no job. This message tells it that there is one. */
  const standBy = async (ip: string): Promise<void> => {
    const dialled = await dialLine({ host: ip, port: address.port }, credentials, CONNECT_TIMEOUT_MS, signal);
    if (!('line' in dialled)) return;
    const leave = (): void => dialled.line.close();
    signal.addEventListener('abort', leave);
    dialled.line.send({ type: 'standby' });
    await dialled.line.ended;
    signal.removeEventListener('abort', leave);
  };

  return new Promise((tried) => {
    const keepTrying = async (): Promise<void> => {
      for (let pauseMs = 5; !signal.aborted; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
        // A cluster's DNS may learn a name later.
        const [ip] = await resolveHost(address.host).catch(() => []);
        if (ip !== undefined && (await take(ip))) return;
        tried();
        const since = performance.now();
        if (ip !== undefined) await standBy(ip);
        if (performance.now() > since + pauseMs) pauseMs = 1;
        await sleep(pauseMs, undefined, { ref: false });
      }
    };
    void keepTrying().finally(tried);
    // A name server may be slow, and only a newcomer needs its answer.
    if (!isLoopback(address.host)) tried();
  });
}
