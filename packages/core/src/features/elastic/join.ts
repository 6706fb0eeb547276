/** `init` with `join`: finds a live job and waits to be admitted. With `auto`, it tries the usual start meanwhile. */
import { platform } from '#platform';
import { fromRecord, isTransient, toRecord, transient, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import { messageOf } from '../../wording.js';
import type { Settings } from '../../membership/settings.js';
import { startWorld } from './start.js';
import type { Identity } from './identity.js';
import { lineageOf } from './job-state.js';
import { Newcomer } from './joiner.js';
import type { Search } from './endpoint.js';
import { after, pause, untilAborted } from '../../membership/timing.js';

/** The pause before another try of the usual start. It gives a live job's members time to take their address back. */
const RETRY_MS = 100;
/** The usual start has a timeout of its own, which says who is missing. It gets this long to do so. */
const EXPLAIN_MS = 2000;

function linked(signal: AbortSignal): AbortController {
  const controller = new AbortController();
  const abort = (): void => controller.abort(signal.reason);
  signal.addEventListener('abort', abort, { signal: controller.signal });
  if (signal.aborted) abort();
  return controller;
}

class Joining {
  private readonly newcomer: Newcomer;
  private readonly deadline: number;
  /** Ends everything, with the error as its reason. */
  private readonly end = new AbortController();
  private isStarting = false;
  private lastLoss: TuttiError | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly identity: Identity,
    private readonly search: Search,
    /** It runs `elastic`, which can do without ranks that have ended, and waits for those that were added. */
    private readonly isElastic: boolean,
  ) {
    this.newcomer = new Newcomer(settings, identity, search);
    this.deadline = platform.now() + settings.joinTimeoutMs;
  }

  async run(): Promise<FullContext> {
    const { settings, search, newcomer, end } = this;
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
            : await newcomer.wait(await search.find(newcomer.knock, end.signal), end.signal);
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
    const { search, newcomer, end } = this;
    const [starting, knocking] = [linked(end.signal), linked(end.signal)];
    const giveWay = transient(new TuttiError('ERR_RENDEZVOUS', 'the job is already running.'));
    let onNone!: () => void;
    const noJob = new Promise<void>((resolve) => (onNone = resolve));
    // Once the ranks have met, a door that answers may be that of a faster rank of this very start.
    const started = untilAborted(starting.signal, noJob).then(() =>
      this.start(starting, () => knocking.abort(giveWay)),
    );
    const found = search.find(newcomer.knock, knocking.signal, onNone).then(
      (door) => (knocking.signal.aborted ? void door.line.close() : (starting.abort(giveWay), door)),
      (thrown: unknown) => void (knocking.signal.aborted || end.abort(thrown)),
    );
    try {
      return await started;
    } catch (thrown) {
      if (!starting.signal.aborted && !isTransient(thrown)) throw thrown;
      if (thrown !== giveWay && isTransient(thrown)) this.lastLoss = thrown;
      const door = await Promise.race([found, pause(RETRY_MS)]);
      knocking.abort(giveWay);
      return door ? await newcomer.wait(door, end.signal) : undefined;
    } finally {
      starting.abort();
      knocking.abort();
    }
  }

  private async start(outer: AbortController, onMet: () => void): Promise<FullContext> {
    const stop = linked(outer.signal);
    let hasMet = false;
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
      return await startWorld(settings, this.identity, () => ((hasMet = true), onMet()));
    } catch (thrown) {
      // A rank that ends while the link opens shows as one that cannot be reached.
      const { code, ranks } = thrown as Partial<TuttiError>;
      const isLoss = hasMet && (code === 'ERR_RENDEZVOUS' || code === 'ERR_PEER_LOST') && ranks!.length > 0;
      throw isLoss && platform.now() < this.deadline ? transient(thrown as TuttiError) : thrown;
    } finally {
      this.isStarting = false;
      stop.abort();
    }
  }

  private timeoutError(): TuttiError {
    const why = this.newcomer.obstacle ?? this.search.obstacle;
    const loss = this.lastLoss && ` Starting the job had failed with ${this.lastLoss.message}`;
    const added = this.mayBeRunningElsewhere
      ? ' It is not started again, as ranks that were added may be going on.'
      : '';
    const message = `this rank could not join within ${this.settings.joinTimeoutMs} ms (\`joinTimeoutMs\`). ${why}.${loss ?? added}`;
    return new TuttiError('ERR_RENDEZVOUS', message, { cause: this.lastLoss });
  }
}

export async function join(settings: Settings, identity: Identity, isElastic: boolean): Promise<FullContext> {
  const doors = await platform.elastic?.();
  if (doors === undefined && settings.join === 'auto') return startWorld(settings, identity);
  if (doors === undefined) throw new TuttiError('ERR_UNSUPPORTED', 'init: joining a running job needs Node.');
  const context = await new Joining(settings, identity, doors.search(settings, identity.doors), isElastic).run();
  doors.tellLauncher('joined');
  if (context.error !== undefined) doors.tellLauncher('failed');
  context.attachments.add({ fail: () => doors.tellLauncher('failed'), close() {} });
  lineageOf(context).onLeft = (): void => doors.tellLauncher('left');
  return context;
}
