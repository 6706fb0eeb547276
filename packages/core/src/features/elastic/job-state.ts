/** What a rank keeps from its `init` through every `grow`: its settings, its identity, its backend and its door. */
import { platform } from '#platform';
import type { Backend } from '../../backend/link.js';
import type { Selection } from '../../backend/selection.js';
import type { Context } from '../../runtime/context.js';
import type { FullContext } from '../../membership/create.js';
import type { Handle } from '../../runtime/handle.js';
import type { Growth } from '../../runtime/parts.js';
import { Session } from '../../runtime/session.js';
import type { Trace } from '../../runtime/trace.js';
import { messageOf } from '../../wording.js';
import type { Settings } from '../../membership/settings.js';
import { grow } from './grow.js';
import type { Identity } from './identity.js';
import { Lobby } from './join-queue.js';
import type { Site } from './endpoint.js';

/** More than the 64 MiB of new buffers at which V8 starts a full collection. */
const BALLAST_BYTES = 2 ** 27;

/**
 * V8 does not count a shared heap's pages, so those of many outgrown worlds could pile up before it collects any. It does
 * count a buffer that nobody touches, and that costs no memory.
 */
function inviteCollection(): void {
  try {
    new ArrayBuffer(BALLAST_BYTES);
  } catch {
    // Under a limit on address space, V8 has just collected in order to try.
  }
}

export const lineageOf = (context: Context): Lineage => context.session.facts.growth as Lineage;

export class Lineage implements Growth {
  /** Both are present in a job that accepts newcomers. */
  site: Site | undefined;
  lobby: Lobby | undefined;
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
    return this.site?.joinAddress;
  }

  get waiting(): number {
    return this.lobby?.waiting ?? 0;
  }

  get isStirring(): boolean {
    return this.lobby?.isStirring ?? false;
  }

  grow(context: FullContext, options: unknown): Handle<unknown> {
    return grow(context, options);
  }

  /** The door stays open until every session has been released. */
  newSession(release: () => void): Session {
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
      release: (): void => {
        release();
        if (--this.sessions > 0) return inviteCollection();
        this.site?.closeDoor();
        this.lobby?.close();
        this.onLeft?.();
      },
    });
  }

  /** The rank is already a member, so a door that cannot open must not fail it. */
  async openDoor(site: Site): Promise<void> {
    this.site = site;
    const lobby = (this.lobby ??= new Lobby(site, this.identity.job!, this.selection.chosen));
    await site
      .openDoor((line) => void lobby.greet(line))
      .catch((thrown: unknown) => platform.warn(`no newcomer can join through this rank: ${messageOf(thrown)}`));
    if (this.sessions === 0) site.closeDoor();
  }
}
