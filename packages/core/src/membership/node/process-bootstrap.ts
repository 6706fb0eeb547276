/** `init` among processes: finds the rendezvous, and keeps to the join's timeout and signal throughout. */
import { toRecord, TuttiError } from '../../errors.js';
import { abortedError, absentError, endedError, type Bootstrap } from '../bootstrap.js';
import type { Settings } from '../settings.js';
import { messageOf } from '../../wording.js';
import { hostIdentity } from '../../node/processes.js';
import { JobNetwork } from '../../transport/node/job-network.js';
import { linkCredentials } from '../../transport/node/token.js';
import type { RendezvousClient } from './client.js';
import { findStarter, placeProcess, type Placing } from './environment.js';
import { meetAtAddress } from './rendezvous-address.js';
import { fileError, fileOfJob, meetByFile } from './rendezvous-file.js';
import type { Meeting, Search } from './rendezvous.js';
import type { Welcome } from './protocol.js';
import type { RendezvousServer } from './rendezvous-server.js';

/** How long the rendezvous has to say who is missing. */
const ANSWER_MS = 1500;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

class Joining implements Search {
  readonly rank: number;
  readonly size: number;
  readonly token: string | undefined;
  readonly job: string | undefined;
  readonly mayJoin: boolean;
  readonly failed: Promise<never>;
  over = false;
  obstacle = '';
  server: RendezvousServer | undefined;
  private client: RendezvousClient | undefined;
  private fail!: (error: TuttiError) => void;
  /** The join's timeout. It also keeps the process alive meanwhile. */
  private timer: NodeJS.Timeout;

  constructor(
    private readonly placing: Placing,
    private readonly settings: Settings,
  ) {
    this.rank = placing.rank;
    this.size = placing.size;
    this.token = settings.token;
    this.job = findStarter(settings, process.env).name;
    this.mayJoin = settings.join === 'auto';
    this.failed = new Promise((_, reject) => (this.fail = reject));
    this.failed.catch(() => undefined);
    this.timer = setTimeout(() => this.timeOut(), Math.min(settings.joinTimeoutMs, LONGEST_TIMER_MS));
    settings.signal?.addEventListener('abort', this.abort);
    if (settings.signal?.aborted) this.abort();
  }

  private readonly abort = (): void => this.fail(abortedError(this.rank, this.settings.signal!));

  private timeOut(): void {
    const { joinTimeoutMs } = this.settings;
    const { message, ranks } = toRecord(absentError([0], this.size, joinTimeoutMs));
    const obstacle = this.client === undefined ? this.obstacle : 'it does not answer';
    const error = new TuttiError('ERR_RENDEZVOUS', `${message} Rank 0 hosts the rendezvous, and ${obstacle}.`, {
      ranks,
    });
    this.client?.send({ waited: joinTimeoutMs });
    this.timer = setTimeout(() => this.fail(error), this.client === undefined ? 0 : ANSWER_MS);
  }

  private async meet(): Promise<Meeting> {
    const { meeting } = this.placing;
    if ('host' in meeting) return meetAtAddress(meeting, this);
    let path = 'of this job';
    try {
      return await meetByFile((path = 'path' in meeting ? meeting.path : fileOfJob(meeting.job)), this);
    } catch (thrown) {
      throw thrown instanceof TuttiError ? thrown : fileError(path, thrown);
    }
  }

  async join(): Promise<Bootstrap> {
    const { rank, size } = this;
    const meeting = this.meet();
    meeting.then(
      ({ client }) => this.over && this.client === undefined && client.disconnect(),
      () => undefined,
    );
    const { client, token, firstEnded } = await Promise.race([meeting, this.failed]);
    this.client = client;
    const { localAddress = '', remoteAddress = '' } = client.connection.socket;
    const receive = (): Promise<unknown> => Promise.race([client.receive(), this.failed]);
    const isRival = rank === 0 && this.server === undefined;
    client.send({ hello: { size, host: hostIdentity(), job: this.job, isRival } });
    const greeting = await receive().catch((error: TuttiError) => {
      // Rank 0 may have gone because another rank ended first. If a launcher saw that, the error names that rank.
      const cause = error.code === 'ERR_RENDEZVOUS' && error.ranks.includes(0) ? firstEnded?.() : undefined;
      throw cause === undefined || cause === 0 ? error : endedError([cause]);
    });
    const { run, localRank, spansHosts, host: remoteHost } = (greeting as { welcome: Welcome }).welcome;
    const isTrusted = this.settings.network === 'trusted';
    const credentials = linkCredentials(spansHosts ? this.token : token, run, spansHosts, isTrusted);
    const network = new JobNetwork({ rank, credentials, spansHosts, localAddress, remoteAddress });
    const failed = Promise.race([client.failed, this.failed]);
    failed.catch(() => undefined);
    return {
      rank,
      size,
      localRank: this.placing.localRank ?? localRank,
      placement: 'processes',
      network,
      failed,
      origin: { meeting: this.placing.meeting, token, spansHosts, route: { localAddress, remoteAddress, remoteHost } },
      hasExited: () => false,
      async exchange<T>(value: T): Promise<T[]> {
        client.send({ value });
        return ((await receive()) as { values: T[] }).values;
      },
      finish: (error) => this.finish(error),
      release: () => network.close(),
    };
  }

  finish(error?: TuttiError): void {
    this.over = true;
    clearTimeout(this.timer);
    this.settings.signal?.removeEventListener('abort', this.abort);
    // Rank 0's server tells the others directly, as this process may end before the server would read a message.
    if (error !== undefined && this.server !== undefined) this.server.fail(error);
    else if (error !== undefined) this.client?.send({ error: toRecord(error) });
    this.server?.stopListening();
    this.client?.disconnect();
  }
}

export async function joinProcesses(settings: Settings): Promise<Bootstrap | undefined> {
  const placing = placeProcess(settings, process.env);
  if (placing === undefined) return undefined;
  const joining = new Joining(placing, settings);
  try {
    return await joining.join();
  } catch (cause) {
    const error = cause instanceof TuttiError ? cause : new TuttiError('ERR_RENDEZVOUS', messageOf(cause), { cause });
    joining.finish(error);
    throw error;
  }
}
