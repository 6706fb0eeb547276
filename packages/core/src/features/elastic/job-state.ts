/** What a rank keeps from its `init` through every `grow`: its settings, its identity, its backend and its endpoint. */
import { platform } from '#platform';
import type { Backend } from '../../backend/link.js';
import type { Selection } from '../../backend/selection.js';
import type { FullContext } from '../../membership/create.js';
import type { Settings } from '../../membership/settings.js';
import type { Context } from '../../runtime/context.js';
import type { Handle } from '../../runtime/handle.js';
import type { Growth } from '../../runtime/parts.js';
import { Session } from '../../runtime/session.js';
import type { Trace } from '../../runtime/trace.js';
import { messageOf } from '../../wording.js';
import type { Endpoint } from './endpoint.js';
import { grow } from './grow.js';
import type { Identity } from './identity.js';
import { JoinQueue } from './join-queue.js';

/** More than the 64 MiB of new buffers at which V8 starts a full collection. */
const BALLAST_BYTES = 2 ** 27;

/**
 * V8 does not count a shared heap's pages, so the heaps of many outgrown worlds could pile up before it collects any. It does
 * count an ordinary buffer, which costs no memory as long as nobody touches it.
 */
function provokeCollection(): void {
  try {
    new ArrayBuffer(BALLAST_BYTES);
  } catch {
    // Under a limit on address space the allocation fails, but V8 has collected in order to try it.
  }
}

export const jobStateOf = (context: Context): JobState => context.session.facts.growth as JobState;

export class JobState implements Growth {
  /** The endpoint and the queue are present in a job that accepts joiners. */
  endpoint: Endpoint | undefined;
  queue: JoinQueue | undefined;
  /** Called once the last communicator has closed. */
  onLeft: (() => void) | undefined;
  private sessions = 0;

  constructor(
    readonly settings: Settings,
    readonly identity: Identity,
    readonly backend: Backend,
    private readonly selection: Selection,
    readonly localRank: number,
    private readonly trace: Trace | undefined,
  ) {}

  get canGrow(): boolean {
    return this.backend.canGrow === true;
  }

  get joinAddress(): string | undefined {
    return this.endpoint?.joinAddress;
  }

  /** How many joiners wait at this rank. */
  get waiting(): number {
    return this.queue?.length ?? 0;
  }

  grow(context: FullContext, options: unknown): Handle<unknown> {
    return grow(this, context, options);
  }

  /** The endpoint listens until every session has been released. */
  newSession(release: () => void, visitors?: ReadonlySet<number>): Session {
    const { selection, localRank, trace } = this;
    const { timeoutMs, callStacks } = this.settings;
    this.sessions++;
    return new Session({
      selection,
      localRank,
      timeoutMs,
      callStacks,
      trace,
      growth: this,
      visitors,
      release: (): void => {
        release();
        this.sessions--;
        if (this.sessions > 0) return provokeCollection();
        this.endpoint?.close();
        this.queue?.close();
        this.onLeft?.();
      },
    });
  }

  /** The rank is already a member, so it only warns if it cannot listen. */
  async listen(endpoint: Endpoint): Promise<void> {
    const queue = this.queue ?? new JoinQueue(endpoint, this.identity.job!, this.selection.chosen);
    this.endpoint = endpoint;
    this.queue = queue;
    await endpoint
      .listen((connection, request) => void queue.accept(connection, request))
      .catch((thrown: unknown) => platform.warn(`no rank can join through this rank: ${messageOf(thrown)}`));
    if (this.sessions === 0) endpoint.close();
  }
}
