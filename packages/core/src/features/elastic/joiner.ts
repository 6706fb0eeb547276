/** A newcomer's side of a `grow`: it waits at a door, and opens the larger link when it is invited. */
import { platform } from '#platform';
import type { Backend } from '../../backend/link.js';
import { fromRecord, toRecord, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import { createGrown } from './grow.js';
import { close } from '../../runtime/close.js';
import { Trace } from '../../runtime/trace.js';
import { messageOf } from '../../wording.js';
import { startError } from '../../membership/opening.js';
import { nameOf, PROTOCOL_VERSION } from '../../membership/select-backend.js';
import { BACKEND_NAMES, type Settings } from '../../membership/settings.js';
import type { Identity, JobName } from './identity.js';
import type { NewcomersLine, ToNewcomer } from './protocol.js';
import { Lineage } from './job-state.js';
import { openNewLink } from './new-link.js';
import { SECOND_JOB_ADVICE } from './origin.js';
import type { Found, Search, Site } from './endpoint.js';
import { pause } from '../../membership/timing.js';

type Message<Type> = Extract<ToNewcomer, { type: Type }>;

/** How many attempts may fail, with no other newcomer plainly at fault, before this one gives up. */
const MOST_FAILURES = 3;
/** After such a failure it keeps away for this long, so that the members can let the others in without it. */
const KEEP_AWAY_MS = 500;
/** These are no matter of a lost connection, so another attempt would fail too. */
const FINAL = ['ERR_NO_BACKEND', 'ERR_OUT_OF_MEMORY', 'ERR_INVALID_ARGUMENT'];

async function backendNamed(name: string, { backends }: Settings): Promise<Backend> {
  const candidates = backends === 'auto' ? BACKEND_NAMES : backends;
  const candidate = candidates.find((one) => nameOf(one) === name);
  const refuse = (why: string, cause?: unknown): TuttiError =>
    new TuttiError('ERR_NO_BACKEND', `the job runs on ${name}, ${why}`, { cause });
  if (candidate === undefined)
    throw refuse(`and this newcomer asks for ${candidates.map(nameOf).join(', ')}. Give it the same \`backend\`.`);
  try {
    return typeof candidate === 'string' ? await platform.importBackend(candidate) : candidate;
  } catch (cause) {
    throw refuse(`which cannot run here: ${messageOf(cause)}`, cause);
  }
}

export class Newcomer {
  /** Why it is not yet in, where that is more than finding no door. */
  obstacle: string | undefined;
  private readonly jobs = new WeakMap<NewcomersLine, Message<'job'>>();
  private trace: Trace | undefined;
  private failures = 0;

  constructor(
    private readonly settings: Settings,
    private readonly identity: Identity,
    private readonly search: Search,
  ) {}

  /** Resolves to whether a member of this rank's job has answered. */
  readonly knock = async (line: NewcomersLine): Promise<boolean> => {
    line.send({ type: 'knock', version: PROTOCOL_VERSION });
    const answer = await line.receive();
    if (answer?.type === 'refused') throw fromRecord(answer.error);
    if (answer?.type !== 'job') return false;
    this.jobs.set(line, answer);
    if (this.identity.belongsTo(answer.name)) return true;
    line.close();
    if (!this.identity.hasJob) {
      const message = `a job is already running at this rendezvous, and another command started it. ${SECOND_JOB_ADVICE}`;
      throw new TuttiError('ERR_RENDEZVOUS', message);
    }
    // Its own may still answer at another address.
    this.obstacle = 'Another job than its own is running at the rendezvous';
    return false;
  };

  /** Resolves once this rank is admitted, or to nothing if it must find another door. `signal` ends the line. */
  async wait(found: Found, signal: AbortSignal): Promise<FullContext | undefined> {
    const { line } = found;
    const leave = (): void => line.close();
    signal.addEventListener('abort', leave);
    try {
      const { name, job, backend: backendName } = this.jobs.get(line)!;
      const { origin } = this.identity;
      const [site, backend] = [found.siteIn(job), await backendNamed(backendName, this.settings)];
      this.obstacle = 'The job is running, but no grow() has admitted it';
      line.send({ type: 'ready', origin });
      for (let message; !signal.aborted && (message = await line.receive()) !== undefined;) {
        const { rank, localRank } = this.search;
        if (message.type === 'refused') throw fromRecord(message.error);
        if (message.type === 'call') line.send({ type: 'here', seat: { card: site.card(), rank, localRank, origin } });
        const context = message.type === 'invite' ? await this.attempt(line, site, backend, name, message) : undefined;
        if (context !== undefined) return context;
      }
      if (!signal.aborted) this.obstacle = undefined;
      return undefined;
    } finally {
      signal.removeEventListener('abort', leave);
      line.close();
    }
  }

  private async attempt(
    line: NewcomersLine,
    site: Site,
    backend: Backend,
    name: JobName,
    { rank, invitation }: Message<'invite'>,
  ): Promise<FullContext | undefined> {
    const { settings, identity } = this;
    if (settings.traceFolder !== undefined) this.trace ??= new Trace(settings.traceFolder, rank);
    const selection = Object.freeze({ chosen: backend.name, passedOver: Object.freeze({}), details: {} });
    const lineage = new Lineage(settings, identity, backend, selection, invitation.seats[rank].localRank!, this.trace);
    const stop = new AbortController();
    let answer: ((values: unknown[]) => void) | undefined;
    // The member may end the attempt at any time, so one reader takes all that it says.
    const verdict = (async (): Promise<ToNewcomer | undefined> => {
      let message = await line.receive();
      for (; message?.type === 'values'; message = await line.receive()) answer?.(message.values);
      if (message?.type !== 'admitted') stop.abort();
      return message;
    })();
    const exchange = <T>(value: T): Promise<T[]> =>
      new Promise((resolve, reject) => {
        stop.signal.throwIfAborted();
        answer = resolve as typeof answer;
        void verdict.then(() => reject(new Error('the members have given this attempt up')));
        line.send({ type: 'value', value });
      });

    const link = await openNewLink(lineage, site, invitation, rank, exchange, stop.signal).catch((thrown: unknown) => {
      if (stop.signal.aborted) return undefined;
      const error = startError(rank, thrown);
      line.send({ type: 'failed', error: toRecord(error) });
      if (thrown === error && FINAL.includes(error.code)) throw error;
      return undefined;
    });
    const context = link && createGrown(link.session, rank, link.places, invitation.founders);
    const told = new Promise<ToNewcomer>((resolve) => context?.notes.onControl('admitted', (_, note) => resolve(note)));
    if (context !== undefined) line.send({ type: 'value', value: 0 });
    const last = await Promise.race([verdict, told]);
    if (context !== undefined && last?.type === 'admitted') {
      identity.entered(name);
      await lineage.openDoor(site);
      return context;
    }
    // To any member that has grown, this rank has then exited. It has no vote to take elsewhere.
    context?.peers.lose([rank], 'gave up joining');
    if (context !== undefined) await close(context);
    if (last?.type !== 'again' || last.error === undefined) return undefined;
    if (++this.failures === MOST_FAILURES) throw fromRecord({ ...last.error, ranks: [] });
    line.close();
    await pause(KEEP_AWAY_MS);
    return undefined;
  }
}
