/** A thread's search for a live job in its process. */
import { randomUUID } from 'node:crypto';
import type { NewcomersLine } from '../protocol.js';
import type { Found, Search } from '../endpoint.js';
import { untilAborted } from '../../../membership/timing.js';
import type { Settings } from '../../../membership/settings.js';
import type { TicketParts } from '../../../membership/ticket-parts.js';
import { launcherLink } from '../../../membership/node/launcher-link.js';
import { ownLife } from './thread-liveness.js';
import { openChannel, THREAD_SCHEME, threadLine, ThreadSite, type Call } from './thread-endpoint.js';

const SEEK_MS = 100;

export class ThreadSearch implements Search {
  readonly canStart: boolean;
  readonly rank: number | undefined;
  readonly localRank: number | undefined;
  readonly obstacle: string;
  /** A ticket serves one start, and a replacement's has no ports to start with. */
  private isTicketUsed: boolean;

  constructor(
    private readonly job: string,
    private readonly ticket: TicketParts | undefined,
    private readonly isLaunchers: boolean,
  ) {
    this.canStart = ticket !== undefined;
    this.rank = this.localRank = ticket?.rank;
    this.isTicketUsed = ticket !== undefined && ticket.size > 1 && ticket.ports.length === 0;
    this.obstacle = `No job that accepts newcomers answers at ${THREAD_SCHEME}${job}, which only a thread of that job's own process can reach`;
  }

  async find(
    knock: (line: NewcomersLine) => Promise<boolean>,
    signal: AbortSignal,
    onNone?: () => void,
  ): Promise<Found> {
    // A start among threads needs every one of them, so it cannot succeed beside a live job.
    onNone?.();
    for (;;) {
      const line = await this.visit(signal);
      try {
        const hasAnswered = line.receive().then((greeting) => greeting !== undefined && knock(line));
        if (await untilAborted(signal, hasAnswered)) return { line, siteIn: () => new ThreadSite(this.job) };
      } catch (thrown) {
        line.close();
        throw thrown;
      }
      line.close();
    }
  }

  /** Opens a line to the first member that offers its door. */
  private async visit(signal: AbortSignal): Promise<NewcomersLine> {
    const newcomer = randomUUID();
    let take: (call: Call) => void;
    const offer = new Promise<Extract<Call, { door: string }>>(
      (resolve) =>
        (take = (call): void => (call.type === 'offer' && call.newcomer === newcomer ? resolve(call) : undefined)),
    );
    const channel = openChannel<Call>(this.job, take!);
    const seek = (): void => channel.postMessage({ type: 'seek', newcomer } satisfies Call);
    const timer = setInterval(seek, SEEK_MS).unref();
    seek();
    try {
      const { door, life } = await untilAborted(signal, offer);
      const line: NewcomersLine = threadLine(newcomer, life);
      channel.postMessage({ type: 'visit', newcomer, door, life: ownLife() } satisfies Call);
      return line;
    } finally {
      clearInterval(timer);
      channel.close();
    }
  }

  async nextStart(mayLack: boolean, stop: AbortController): Promise<Partial<Settings> | undefined> {
    if (!this.isTicketUsed) return ((this.isTicketUsed = true), {});
    const ticket = this.isLaunchers ? await launcherLink()?.askForTicket?.(mayLack, stop.signal) : undefined;
    return ticket && { ticket };
  }
}
