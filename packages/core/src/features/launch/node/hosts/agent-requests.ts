/** An agent's part in the search for a rendezvous. */
import { randomInt } from 'node:crypto';
import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import type { Address } from '../../../../backend/network.js';
import { CONNECT_TIMEOUT_MS, dial } from '../../../../membership/node/socket-connection.js';
import { hostIdentity } from '../../../../node/processes.js';
import { outwardAddresses } from '../../../../transport/node/address.js';
import type { Credentials } from '../../../../transport/node/handshake.js';
import { openListener, type Listener } from '../../../../transport/node/listener.js';
import { keyOf } from '../../../../transport/node/token.js';
import type { Requests } from './messages.js';

/** These are below the ports that a system gives to outgoing connections, so none of those takes one before a rank listens. */
const [FIRST_PORT, END_PORT] = [20_000, 29_000];
const MOST_TRIES = 100;

/** Many hosts have the same private address, such as Docker's, so only a listener that has the key counts as reached. */
const credentialsOf = (token: string): Credentials => ({ key: keyOf(token, 'agents'), secure: true });

export class AgentRequests implements Requests {
  private listener: Listener | undefined;
  /** The UDP port of the same number. While no rank listens, it keeps other jobs' agents from choosing this port. */
  private claim: Socket | undefined;

  describe(): ReturnType<Requests['describe']> {
    // The address that ssh came to is on the network that the user has named.
    const named = process.env.SSH_CONNECTION?.split(' ')[2];
    const addresses = outwardAddresses().sort((a, b) => Number(b === named) - Number(a === named));
    return { identity: hostIdentity(), addresses };
  }

  async listen(token: string): Promise<number> {
    this.release();
    for (let tries = 1; ; tries++) {
      const [port, claim] = [randomInt(FIRST_PORT, END_PORT), createSocket('udp4')];
      try {
        await once(claim.bind(port, '127.0.0.1'), 'listening');
        this.listener = await openListener(undefined, port, credentialsOf(token), (_, socket) => socket.resume());
        this.claim?.close();
        this.claim = claim;
        return port;
      } catch (error) {
        claim.close();
        if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE' || tries === MOST_TRIES) throw error;
      }
    }
  }

  async reach(address: Address, token: string): Promise<string | undefined> {
    // `dial` gives up sooner on a host that does not accept. The rest is for a busy one to finish the handshake.
    const dialled = await dial(address, credentialsOf(token), { signal: AbortSignal.timeout(3 * CONNECT_TIMEOUT_MS) });
    if ('reason' in dialled) return dialled.why;
    dialled.connection.close();
    return undefined;
  }

  release(): void {
    this.listener?.close();
    this.listener = undefined;
  }
}
