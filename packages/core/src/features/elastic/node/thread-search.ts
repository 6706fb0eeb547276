/** A thread's search for a running job in its own process. */
import { randomUUID } from 'node:crypto';
import type { BroadcastChannel } from 'node:worker_threads';
import { launcherLink } from '../../../membership/node/launcher-link.js';
import type { Settings } from '../../../membership/settings.js';
import type { TicketParts } from '../../../membership/ticket-parts.js';
import { untilAborted } from '../../../membership/timing.js';
import type { AskToJoin, FoundMember, JobSearch } from '../endpoint.js';
import type { MemberConnection } from '../protocol.js';
import { openChannel, THREAD_SCHEME, threadConnection, ThreadEndpoint, type Discovery } from './thread-endpoint.js';
import { ownLiveness } from './thread-liveness.js';

const SEARCH_MS = 100;

export class ThreadSearch implements JobSearch {
  readonly canStart: boolean;
  readonly rank: number | undefined;
  readonly localRank: number | undefined;
  readonly obstacle: string;
  /** A ticket serves one start, and a replacement's ticket has no ports to start with. */
  private isTicketUsed: boolean;

  constructor(
    private readonly job: string,
    private readonly ticket: TicketParts | undefined,
    /** The ticket came from a launcher, which can issue another. */
    private readonly hasLauncher: boolean,
  ) {
    this.canStart = ticket !== undefined;
    this.rank = ticket?.rank;
    this.localRank = ticket?.rank;
    this.isTicketUsed = ticket !== undefined && ticket.size > 1 && ticket.ports.length === 0;
    this.obstacle = `No job that accepts joining ranks answers at ${THREAD_SCHEME}${job}, which only a thread of that job's own process can reach`;
  }

  async find(ask: AskToJoin, signal: AbortSignal, onNone?: () => void): Promise<FoundMember> {
    // A start among threads needs every one of them, so it cannot succeed beside a running job.
    onNone?.();
    for (;;) {
      const connection = await this.connect(signal);
      let hasAnswered = false;
      try {
        const answer = connection.receive().then((accepted) => accepted !== undefined && ask(connection));
        hasAnswered = await untilAborted(signal, answer);
      } finally {
        if (!hasAnswered) connection.close();
      }
      if (hasAnswered) return { connection, makeEndpoint: () => new ThreadEndpoint(this.job) };
    }
  }

  /** Connects to the first member that answers a search. */
  private async connect(signal: AbortSignal): Promise<MemberConnection> {
    const joiner = randomUUID();
    let channel!: BroadcastChannel;
    const answer = new Promise<Extract<Discovery, { member: string }>>((resolve) => {
      channel = openChannel<Discovery>(this.job, (message) => {
        if (message.type === 'answer' && message.joiner === joiner) resolve(message);
      });
    });
    const search = (): void => channel.postMessage({ type: 'search', joiner } satisfies Discovery);
    const timer = setInterval(search, SEARCH_MS).unref();
    search();
    try {
      const { member, liveness } = await untilAborted(signal, answer);
      const connection: MemberConnection = threadConnection(joiner, liveness);
      channel.postMessage({ type: 'connect', joiner, member, liveness: ownLiveness() } satisfies Discovery);
      return connection;
    } finally {
      clearInterval(timer);
      channel.close();
    }
  }

  async nextStart(mayLack: boolean, stop: AbortController): Promise<Partial<Settings> | undefined> {
    if (!this.isTicketUsed) {
      this.isTicketUsed = true;
      return {};
    }
    const ticket = this.hasLauncher ? await launcherLink()?.askForTicket?.(mayLack, stop.signal) : undefined;
    return ticket && { ticket };
  }
}
