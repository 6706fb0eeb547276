/** The joiners that are connected to one member, and wait for a `grow` to admit them. */
import { platform } from '#platform';
import { TuttiError } from '../../errors.js';
import { MAX_RANKS } from '../../limits.js';
import { refuse } from '../../membership/connection.js';
import { PROTOCOL_VERSION } from '../../membership/select-backend.js';
import { within } from '../../membership/timing.js';
import type { Endpoint } from './endpoint.js';
import type { JobName } from './identity.js';
import type { Origin } from './origin.js';
import type { JoinerConnection, JoinRequest, RankInfo } from './protocol.js';

/** A joiner that takes longer to answer a ping is disconnected. If it was only busy, it connects again. */
const PING_MS = 2000;

/** How long a joiner counts as on its way in: between two steps of its handshake, and while it loads the backend. */
const HANDSHAKE_STEP_MS = 50;
const LOADING_MS = 2000;

/** A joiner that has answered a ping. */
export interface LiveJoiner {
  readonly connection: JoinerConnection;
  readonly info: RankInfo;
}

export class JoinQueue {
  /** The joiners that wait, in the order of their arrival. Those that a running `grow` has taken are not among them. */
  private readonly queue = new Set<JoinerConnection>();
  /** Every joiner that is connected, whether it is loading the backend, waiting or being admitted. */
  private readonly connected = new Map<JoinerConnection, Origin | undefined>();
  private loading = 0;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly name: JobName,
    private readonly backend: string,
  ) {}

  get length(): number {
    return this.queue.size;
  }

  /** Whether somebody has connected who is not in the queue yet, but may soon be. */
  get isActive(): boolean {
    return this.loading > 0 || platform.now() < this.endpoint.lastActivityAt + HANDSHAKE_STEP_MS;
  }

  /** Answers a join request, and queues the joiner once it is ready. */
  async accept(connection: JoinerConnection, { version }: JoinRequest): Promise<void> {
    if (version !== PROTOCOL_VERSION) {
      const message = `the job speaks version ${PROTOCOL_VERSION} of the protocol, and this joining rank version ${version}. Install the same release of Tutti for both.`;
      return refuse(connection, new TuttiError('ERR_RENDEZVOUS', message));
    }
    if (this.connected.size >= MAX_RANKS)
      return refuse(
        connection,
        new TuttiError('ERR_RENDEZVOUS', `${MAX_RANKS} joining ranks are already waiting for this job.`),
      );
    this.connected.set(connection, undefined);
    void connection.closed.then(() => {
      this.queue.delete(connection);
      this.connected.delete(connection);
    });
    connection.send({ type: 'job', name: this.name, backend: this.backend, jobInfo: this.endpoint.jobInfo });
    this.loading++;
    await within(LOADING_MS, this.queueWhenReady(connection));
    this.loading--;
  }

  private async queueWhenReady(connection: JoinerConnection): Promise<void> {
    const ready = await connection.receive();
    if (ready?.type !== 'ready' || !connection.isOpen) return connection.close();
    this.connected.set(connection, ready.origin);
    this.queue.add(connection);
  }

  list(): { connection: JoinerConnection; origin: Origin | undefined }[] {
    return [...this.queue].map((connection) => ({ connection, origin: this.connected.get(connection) }));
  }

  /** Empties the queue, and resolves to the joiners that answer a ping. The others are disconnected. */
  async takeLive(): Promise<LiveJoiner[]> {
    const connections = [...this.queue];
    this.queue.clear();
    const infos = await Promise.all(connections.map((connection) => within(PING_MS, ping(connection))));
    return connections.flatMap((connection, i) => {
      if (infos[i] !== undefined) return [{ connection, info: infos[i] }];
      connection.close();
      return [];
    });
  }

  /** Returns a joiner that was taken and has not been admitted. */
  putBack(connection: JoinerConnection): void {
    if (connection.isOpen) this.queue.add(connection);
  }

  close(): void {
    for (const connection of this.connected.keys()) connection.close();
  }
}

async function ping(connection: JoinerConnection): Promise<RankInfo | undefined> {
  connection.send({ type: 'ping' });
  for (;;) {
    // Messages that are left over from an earlier attempt are skipped.
    const message = await connection.receive();
    if (message === undefined || message.type === 'pong') return message?.info;
  }
}
