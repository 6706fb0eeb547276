/** A joiner's side of a `grow`: it waits in a member's join queue, and opens the larger link when it is invited. */
import { platform } from '#platform';
import type { Backend } from '../../backend/link.js';
import { fromRecord, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import { ExchangeClient } from '../../membership/exchange.js';
import { startError } from '../../membership/open-link.js';
import { nameOf, PROTOCOL_VERSION } from '../../membership/select-backend.js';
import { BACKEND_NAMES, type Settings } from '../../membership/settings.js';
import { pause } from '../../membership/timing.js';
import { close } from '../../runtime/close.js';
import { Trace } from '../../runtime/trace.js';
import { messageOf } from '../../wording.js';
import type { AskToJoin, Endpoint, FoundMember, JobSearch } from './endpoint.js';
import type { Identity, JobName } from './identity.js';
import { JobState } from './job-state.js';
import { createGrown, openNewLink } from './new-link.js';
import { SECOND_JOB_ADVICE } from './origin.js';
import type { MemberConnection, ToJoiner } from './protocol.js';

type Message<Type> = Extract<ToJoiner, { type: Type }>;

/** The job in whose queue a joiner waits. */
interface FoundJob {
  readonly connection: MemberConnection;
  readonly name: JobName;
  readonly backend: Backend;
  readonly endpoint: Endpoint;
}

/** How many attempts may fail, with no other joiner plainly at fault, before this one gives up. */
const MOST_FAILURES = 3;
/** After such a failure it stays away for this long, so that the members can admit the others without it. */
const STAY_AWAY_MS = 500;
/** These errors do not come from a lost connection, so another attempt would fail too. */
const FINAL = ['ERR_NO_BACKEND', 'ERR_OUT_OF_MEMORY', 'ERR_INVALID_ARGUMENT'];

async function backendNamed(name: string, { backends }: Settings): Promise<Backend> {
  const candidates = backends === 'auto' ? BACKEND_NAMES : backends;
  const candidate = candidates.find((one) => nameOf(one) === name);
  const refusal = (why: string, cause?: unknown): TuttiError =>
    new TuttiError('ERR_NO_BACKEND', `the job runs on ${name}, ${why}`, { cause });
  if (candidate === undefined)
    throw refusal(`and this joining rank asks for ${candidates.map(nameOf).join(', ')}. Give it the same \`backend\`.`);
  try {
    return typeof candidate === 'string' ? await platform.importBackend(candidate) : candidate;
  } catch (cause) {
    throw refusal(`which cannot run here: ${messageOf(cause)}`, cause);
  }
}

export class Joiner {
  /** Why this rank has not joined yet, where it knows more than that no member answers. */
  obstacle: string | undefined;
  /** Several members may be asked at once, so each answer is kept with its connection. */
  private readonly answers = new WeakMap<MemberConnection, Message<'job'>>();
  private trace: Trace | undefined;
  private failures = 0;

  constructor(
    private readonly settings: Settings,
    private readonly identity: Identity,
    private readonly search: JobSearch,
  ) {}

  readonly ask: AskToJoin = async (connection) => {
    connection.send({ join: { version: PROTOCOL_VERSION } });
    const answer = await connection.receive();
    if (answer?.type === 'refused') throw fromRecord(answer.error);
    if (answer?.type !== 'job') return false;
    this.answers.set(connection, answer);
    if (this.identity.belongsTo(answer.name)) return true;
    connection.close();
    if (!this.identity.hasJob) {
      const message = `a job is already running at this rendezvous, and another command started it. ${SECOND_JOB_ADVICE}`;
      throw new TuttiError('ERR_RENDEZVOUS', message);
    }
    if (this.settings.gateway !== undefined) {
      const message =
        'this visitor has lost its job, and its gateway now leads to another. Reload the page to join that one.';
      throw new TuttiError('ERR_NO_QUORUM', message);
    }
    // This rank's own job may still answer at another address.
    this.obstacle = 'Another job than its own is running at the rendezvous';
    return false;
  };

  /** Resolves once this rank is admitted, or to nothing if it must find another member. `signal` closes the connection. */
  wait(member: FoundMember, signal: AbortSignal): Promise<FullContext | undefined> {
    const { connection } = member;
    return connection.closeOnAbort(signal, this.waitInQueue(member, signal)).finally(() => connection.close());
  }

  private async waitInQueue(member: FoundMember, signal: AbortSignal): Promise<FullContext | undefined> {
    const { connection } = member;
    const { name, jobInfo, backend: backendName } = this.answers.get(connection)!;
    const { origin } = this.identity;
    const { rank, localRank } = this.search;
    const endpoint = member.makeEndpoint(jobInfo);
    const backend = await backendNamed(backendName, this.settings);
    this.obstacle = 'The job is running, but no grow() has admitted it';
    connection.send({ type: 'ready', origin });
    for (;;) {
      const message = await connection.receive();
      if (signal.aborted) return undefined;
      if (message === undefined) break;
      if (message.type === 'refused') throw fromRecord(message.error);
      if (message.type === 'ping')
        connection.send({ type: 'pong', info: { endpoint: endpoint.info(), rank, localRank, origin } });
      if (message.type !== 'invite') continue;
      const context = await this.acceptInvitation({ connection, name, backend, endpoint }, message);
      if (context !== undefined) return context;
    }
    this.obstacle = undefined;
    return undefined;
  }

  private async acceptInvitation(job: FoundJob, invite: Message<'invite'>): Promise<FullContext | undefined> {
    const { settings, identity } = this;
    const { connection, backend, endpoint } = job;
    const { rank, invitation } = invite;
    if (settings.traceFolder !== undefined) this.trace ??= new Trace(settings.traceFolder, rank);
    const selection = Object.freeze({ chosen: backend.name, passedOver: Object.freeze({}), details: {} });
    const state = new JobState(settings, identity, backend, selection, invitation.ranks[rank].localRank!, this.trace);
    const client = new ExchangeClient<ToJoiner>(connection);
    const { exchange, stop } = client;
    const link = await openNewLink(state, endpoint, { invitation, rank, exchange, signal: stop.signal }).catch(
      (thrown: unknown) => {
        if (stop.signal.aborted) return undefined;
        const error = startError(rank, thrown);
        client.report(error);
        if (thrown === error && FINAL.includes(error.code)) throw error;
        return undefined;
      },
    );
    if (link === undefined) return this.afterFailure(connection, await client.lastMessage);

    const context = createGrown(link, rank, invitation.oldSize);
    // Every member also announces the admission on the new link, in case this rank's own member has been cut off.
    const note = new Promise<ToJoiner>((resolve) =>
      context.notes.onControl('admitted', (_, control) => resolve(control)),
    );
    // This is the joiner's value for the members' last exchange, whose answer it does not need.
    connection.send({ value: 0 });
    const verdict = await Promise.race([client.lastMessage, note]);
    if (verdict?.type === 'admitted') {
      identity.entered(job.name);
      await state.listen(endpoint);
      return context;
    }
    // A member that has grown after all must count this rank as exited, since it cannot vote in any other world.
    context.peers.lose([rank], 'gave up joining');
    await close(context);
    return this.afterFailure(connection, verdict);
  }

  /** Counts a failed attempt against this rank, unless the member's verdict blames another joiner. */
  private async afterFailure(connection: MemberConnection, verdict: ToJoiner | undefined): Promise<undefined> {
    if (verdict?.type !== 'retry' || verdict.error === undefined) return undefined;
    this.failures++;
    if (this.failures === MOST_FAILURES) throw fromRecord({ ...verdict.error, ranks: [] });
    connection.close();
    await pause(STAY_AWAY_MS);
    return undefined;
  }
}
