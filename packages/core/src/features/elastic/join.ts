/** `init` with `join`: finds a running job and waits to be admitted. With `auto`, it tries the usual start meanwhile. */
import { platform } from '#platform';
import { fromRecord, isTransient, toRecord, transient, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import { messageOf } from '../../wording.js';
import type { Settings } from '../../membership/settings.js';
import { findRanks } from '../../membership/start.js';
import { startJob } from './start.js';
import type { Identity } from './identity.js';
import { jobStateOf } from './job-state.js';
import { Joiner } from './joiner.js';
import type { GatewayRoute, JobSearch } from './endpoint.js';
import { after, pause, untilAborted } from '../../membership/timing.js';

/** The pause before another try of the usual start. It gives a running job's members time to take their address back. */
const RETRY_MS = 100;
/** The usual start has a timeout of its own, which says who is missing. It gets this long to do so. */
const EXPLAIN_MS = 2000;

/** A controller that is also aborted when `signal` fires. */
function childOf(signal: AbortSignal): AbortController {
  const controller = new AbortController();
  const abort = (): void => controller.abort(signal.reason);
  signal.addEventListener('abort', abort, { signal: controller.signal });
  if (signal.aborted) abort();
  return controller;
}

class JoinOrStart {
  private readonly joiner: Joiner;
  private readonly deadline: number;
  /** Ends everything, with the error as its reason. */
  private readonly end = new AbortController();
  private isStarting = false;
  /** Why the latest start failed, where another try may succeed. */
  private lastLoss: TuttiError | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly identity: Identity,
    private readonly search: JobSearch,
    /** The caller is `elastic`, which can do without ranks that have ended, and waits for those that were added. */
    private readonly isElastic: boolean,
    private readonly onTimeout?: () => void,
  ) {
    this.joiner = new Joiner(settings, identity, search);
    this.deadline = platform.now() + settings.joinTimeoutMs;
  }

  async run(): Promise<FullContext> {
    const { settings, search, joiner, end } = this;
    const { signal, joinTimeoutMs } = settings;
    const abort = (): void => {
      const cause: unknown = signal!.reason;
      end.abort(new TuttiError('ERR_ABORTED', `init was aborted by its signal: ${messageOf(cause)}`, { cause }));
    };
    signal?.addEventListener('abort', abort);
    if (signal?.aborted) abort();
    // These timers also keep the process alive.
    const timers = [
      after(joinTimeoutMs, () => this.isStarting || end.abort(this.timeoutError())),
      after(joinTimeoutMs + EXPLAIN_MS, () => end.abort(this.timeoutError())),
    ];
    try {
      for (;;) {
        end.signal.throwIfAborted();
        const context =
          settings.join === 'auto' && search.canStart && !this.mayBeRunningElsewhere
            ? await this.startOrWait()
            : await joiner.wait(await search.find(joiner.ask, end.signal), end.signal);
        if (context !== undefined) return context;
      }
    } finally {
      for (const cancel of timers) cancel();
      signal?.removeEventListener('abort', abort);
      end.abort();
    }
  }

  /** A start does not need the ranks that were added to the job, and they may be going on without this one. */
  private get mayBeRunningElsewhere(): boolean {
    return !this.isElastic && this.identity.knowsAddedRanks;
  }

  /** Starts as usual only where no job seems to run, and goes on looking for one until every rank has come. */
  private async startOrWait(): Promise<FullContext | undefined> {
    const { search, joiner, end } = this;
    const starting = childOf(end.signal);
    const searching = childOf(end.signal);
    const giveWay = transient(new TuttiError('ERR_RENDEZVOUS', 'the job is already running.'));
    let onNone!: () => void;
    const noJob = new Promise<void>((resolve) => {
      onNone = resolve;
    });
    // Once all the ranks have arrived, a member that answers may be a faster rank of this very start.
    const started = untilAborted(starting.signal, noJob).then(() =>
      this.start(starting, () => searching.abort(giveWay)),
    );
    const found = search.find(joiner.ask, searching.signal, onNone).then(
      (member) => {
        if (searching.signal.aborted) return void member.connection.close();
        starting.abort(giveWay);
        return member;
      },
      (thrown: unknown) => {
        if (!searching.signal.aborted) end.abort(thrown);
      },
    );
    try {
      return await started;
    } catch (thrown) {
      if (!starting.signal.aborted && !isTransient(thrown)) throw thrown;
      if (thrown !== giveWay && isTransient(thrown)) this.lastLoss = thrown;
      const member = await Promise.race([found, pause(RETRY_MS)]);
      searching.abort(giveWay);
      return member ? await joiner.wait(member, end.signal) : undefined;
    } finally {
      starting.abort();
      searching.abort();
    }
  }

  private async start(outer: AbortController, onArrived: () => void): Promise<FullContext> {
    const stop = childOf(outer.signal);
    let haveAllArrived = false;
    try {
      const own = await untilAborted(stop.signal, this.search.nextStart(this.isElastic, stop));
      if (own === undefined)
        throw fromRecord({ ...toRecord(this.lastLoss ?? this.timeoutError()), isTransient: false });
      this.isStarting = true;
      const joinTimeoutMs =
        this.lastLoss === undefined
          ? this.settings.joinTimeoutMs
          : Math.max(1, Math.round(this.deadline - platform.now()));
      const settings = { ...this.settings, ...own, joinTimeoutMs, signal: stop.signal };
      return await startJob(await findRanks(settings), settings, this.identity, () => {
        haveAllArrived = true;
        onArrived();
      });
    } catch (thrown) {
      // A rank that ends while the link opens shows as one that cannot be reached.
      const { code, ranks } = thrown as Partial<TuttiError>;
      const isLoss = haveAllArrived && (code === 'ERR_RENDEZVOUS' || code === 'ERR_PEER_LOST') && ranks!.length > 0;
      throw isLoss && platform.now() < this.deadline ? transient(thrown as TuttiError) : thrown;
    } finally {
      this.isStarting = false;
      stop.abort();
    }
  }

  private timeoutError(): TuttiError {
    this.onTimeout?.();
    const why = this.joiner.obstacle ?? this.search.obstacle;
    const loss = this.lastLoss && ` Starting the job had failed with ${this.lastLoss.message}`;
    const added = this.mayBeRunningElsewhere
      ? ' It is not started again, as ranks that were added may be going on.'
      : '';
    const message = `this rank could not join within ${this.settings.joinTimeoutMs} ms (\`joinTimeoutMs\`). ${why}.${loss ?? added}`;
    return new TuttiError('ERR_RENDEZVOUS', message, { cause: this.lastLoss });
  }
}

export async function join(settings: Settings, identity: Identity, isElastic: boolean): Promise<FullContext> {
  const gateway = settings.gateway as GatewayRoute | undefined;
  if (gateway !== undefined) return new JoinOrStart(settings, identity, gateway.search(), isElastic).run();
  const elasticPlatform = await platform.elastic?.();
  if (elasticPlatform === undefined && settings.join === 'auto')
    return startJob(await findRanks(settings), settings, identity);
  if (elasticPlatform === undefined)
    throw new TuttiError('ERR_UNSUPPORTED', 'init: joining a running job needs Node, or a `gateway` of @tutti/web.');
  const context = await new JoinOrStart(
    settings,
    identity,
    elasticPlatform.search(settings, identity.addresses),
    isElastic,
    () => elasticPlatform.tellLauncher('timed-out'),
  ).run();
  elasticPlatform.tellLauncher('joined');
  if (context.error !== undefined) elasticPlatform.tellLauncher('failed');
  context.attachments.add({ fail: () => elasticPlatform.tellLauncher('failed'), close() {} });
  jobStateOf(context).onLeft = (): void => elasticPlatform.tellLauncher('left');
  return context;
}
