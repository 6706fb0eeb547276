/** The bootstrap among processes. It finds the rendezvous, and keeps to the join's timeout and signal throughout. */
import { toRecord, TuttiError } from '../../errors.js';
import { hostIdentity } from '../../node/processes.js';
import type { Rendezvous } from '../../transport/node/address.js';
import { JobNetwork } from '../../transport/node/job-network.js';
import { keyOf, linkCredentials } from '../../transport/node/token.js';
import { messageOf } from '../../wording.js';
import { abortedError, endedError, type Bootstrap } from '../bootstrap.js';
import { absentError, ExchangeClient, hubError } from '../exchange.js';
import type { Settings } from '../settings.js';
import { LONGEST_TIMER_MS, untilAborted } from '../timing.js';
import { findRank, findStarter, type ProcessRank } from './environment.js';
import type { RankListener } from './rank-listener.js';
import { findAtAddress } from './rendezvous-address.js';
import { findByFile, resolveRendezvous } from './rendezvous-file.js';
import type { RendezvousServer, Welcome } from './rendezvous-server.js';
import type { FoundServer, RendezvousSearch } from './rendezvous.js';

/** After the timeout, how long the server has to say which ranks are missing. */
const ANSWER_MS = 1500;

/** The two ends of a rank's first connection to its job, and the host at the far end. */
export interface Route {
  readonly localAddress: string;
  readonly remoteAddress: string;
  readonly remoteHost: string;
}

/** The `details` of this bootstrap. */
export interface ProcessDetails {
  readonly rendezvous: Rendezvous;
  readonly token: string | undefined;
  /** A random name for this start, which only its ranks know. */
  readonly run: string;
  readonly spansHosts: boolean;
  readonly route: Route;
  /** On rank 0 of a job that accepts joining ranks, the listener that still holds the job's address. */
  readonly listener: RankListener | undefined;
}

class ProcessStart implements RendezvousSearch {
  readonly rank: number;
  readonly size: number;
  readonly token: string | undefined;
  readonly job: string | undefined;
  readonly joinTimeoutMs: number;
  readonly mayJoin: boolean;
  readonly keepsListener: boolean;
  obstacle = '';
  server: RendezvousServer | undefined;
  private readonly stop = new AbortController();
  readonly signal = this.stop.signal;
  private connection: FoundServer['connection'] | undefined;
  /** The join's timeout. It also keeps the process alive meanwhile. */
  private timer: NodeJS.Timeout;

  constructor(
    private readonly own: ProcessRank,
    private readonly settings: Settings,
  ) {
    this.rank = own.rank;
    this.size = own.size;
    this.token = settings.token;
    this.job = findStarter(settings, process.env).name;
    this.joinTimeoutMs = settings.joinTimeoutMs;
    this.mayJoin = settings.join === 'auto';
    this.keepsListener = settings.elastic && 'host' in own.rendezvous;
    this.timer = setTimeout(() => this.timeOut(), Math.min(settings.joinTimeoutMs, LONGEST_TIMER_MS));
    settings.signal?.addEventListener('abort', this.abort);
    if (settings.signal?.aborted) this.abort();
  }

  private readonly abort = (): void => this.stop.abort(abortedError(this.rank, this.settings.signal!));

  private timeOut(): void {
    const { connection, joinTimeoutMs } = this;
    const { message, ranks } = toRecord(absentError([0], this.size, joinTimeoutMs));
    const obstacle = connection === undefined ? this.obstacle : 'it does not answer';
    const error = new TuttiError('ERR_RENDEZVOUS', `${message} Rank 0 hosts the rendezvous, and ${obstacle}.`, {
      ranks,
    });
    connection?.send({ waited: joinTimeoutMs });
    this.timer = setTimeout(() => this.stop.abort(error), connection === undefined ? 0 : ANSWER_MS);
  }

  private async findServer(rendezvous: Rendezvous): Promise<FoundServer> {
    const found = await ('host' in rendezvous ? findAtAddress(rendezvous, this) : findByFile(rendezvous.path, this));
    if (this.signal.aborted) found.connection.close();
    this.connection = found.connection;
    return found;
  }

  /** Resolves once every rank has arrived. */
  private async sayHello({ connection, firstEnded }: FoundServer): Promise<Welcome> {
    const isRival = this.rank === 0 && this.server === undefined;
    const { size, job } = this;
    const commandLine =
      job === undefined ? keyOf(this.token, JSON.stringify(process.argv.slice(1))).toString('hex') : undefined;
    connection.send({ hello: { size, host: hostIdentity(), job, commandLine, isRival } });
    try {
      const answer = await untilAborted(this.signal, connection.receive());
      if (answer !== undefined && 'welcome' in answer) return answer.welcome;
      throw hubError(answer, connection.whyClosed);
    } catch (thrown) {
      // Rank 0 may have gone because another rank ended first. If a launcher saw that, the error names that rank.
      const { code, ranks } = thrown as TuttiError;
      const cause = code === 'ERR_RENDEZVOUS' && ranks.includes(0) ? firstEnded?.() : undefined;
      throw cause === undefined || cause === 0 ? thrown : endedError([cause]);
    }
  }

  async run(): Promise<Bootstrap> {
    const { rank, size, signal } = this;
    const rendezvous = resolveRendezvous(this.own.rendezvous);
    const found = await untilAborted(signal, this.findServer(rendezvous));
    const { run, localRank, spansHosts, host: remoteHost } = await this.sayHello(found);
    const { connection, token, localAddress, remoteAddress } = found;
    const isTrusted = this.settings.network === 'trusted';
    const credentials = linkCredentials(spansHosts ? this.token : token, run, spansHosts, isTrusted);
    const network = new JobNetwork({ rank, credentials, spansHosts, localAddress, remoteAddress });
    const route = { localAddress, remoteAddress, remoteHost };
    const listener = this.keepsListener ? this.server?.listener : undefined;
    return {
      rank,
      size,
      localRank: this.own.localRank ?? localRank,
      placement: 'processes',
      network,
      details: { rendezvous, token, run, spansHosts, route, listener } satisfies ProcessDetails,
      hasExited: () => false,
      exchange: new ExchangeClient(connection, this.stop).exchange,
      signal,
      finish: (error) => this.finish(error),
      release: () => network.close(),
    };
  }

  finish(error?: TuttiError): void {
    const { server, connection } = this;
    clearTimeout(this.timer);
    this.settings.signal?.removeEventListener('abort', this.abort);
    if (error !== undefined) {
      this.stop.abort(error);
      // Rank 0's server tells the others directly, as this process may end before the server would read a message.
      if (server === undefined) connection?.send({ error: toRecord(error) });
      server?.fail(error);
      server?.stopAdmitting();
      server?.listener.close();
    }
    connection?.close();
  }
}

export async function joinProcesses(settings: Settings): Promise<Bootstrap | undefined> {
  const own = findRank(settings, process.env);
  if (own === undefined) return undefined;
  const start = new ProcessStart(own, settings);
  try {
    return await start.run();
  } catch (cause) {
    const error = cause instanceof TuttiError ? cause : new TuttiError('ERR_RENDEZVOUS', messageOf(cause), { cause });
    start.finish(error);
    throw error;
  }
}
