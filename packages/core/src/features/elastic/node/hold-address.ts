/**
 * Keeps a listener at the job's address for as long as any member lives on its host. One member listens there. The others
 * stand by, each on a connection to that one, and race for the port when their connections close.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Address } from '../../../backend/network.js';
import type { RankListener, Requests } from '../../../membership/node/rank-listener.js';
import { credentialsAt, dial, resolveHost } from '../../../membership/node/socket-connection.js';
import { isLoopback } from '../../../transport/node/address.js';
import { mayLeaveHost } from '../../../transport/node/token.js';

const LONGEST_PAUSE_MS = 2000;

/** Resolves once this rank has tried for the port, and goes on trying until `signal` fires. */
export function holdAddress(
  listener: RankListener,
  address: Address,
  token: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  /** Resolves to whether there is nothing more to try. */
  const take = async (ip: string): Promise<boolean> => {
    if (!mayLeaveHost(token) && !isLoopback(ip)) return true;
    try {
      await listener.listenAtJobAddress(address, ip, token);
      return true;
    } catch (error) {
      // Any other error shows that the address is another host's.
      return (error as NodeJS.ErrnoException).code !== 'EADDRINUSE';
    }
  };

  /** The holder may also be a replacement of rank 0 that has found no job. The request tells it that there is one. */
  const standBy = async (ip: string): Promise<void> => {
    const credentials = credentialsAt(address.host, token);
    const dialled = await dial<never, Pick<Requests, 'standby'>>({ ...address, host: ip }, credentials, { signal });
    if (!('connection' in dialled)) return;
    const { connection } = dialled;
    connection.send({ standby: {} });
    await connection.closeOnAbort(signal, connection.closed);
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
        // After a long standby, the holder has just gone and the port is free.
        if (performance.now() > since + pauseMs) pauseMs = 1;
        await sleep(pauseMs, undefined, { ref: false });
      }
    };
    void keepTrying().finally(tried);
    // A name server may be slow, and this rank's own start does not need its answer.
    if (!isLoopback(address.host)) tried();
  });
}
