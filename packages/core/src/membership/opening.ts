/** One attempt to open a backend on every rank. */
import type { Group } from '../backend/group.js';
import type { Backend, Link } from '../backend/link.js';
import { TuttiError } from '../errors.js';
import { attempt, type Failures } from '../transport/attempt.js';
import type { Session } from '../runtime/session.js';
import { reserveSeat } from '../transport/internals.js';
import { messageOf } from '../wording.js';
import type { Bootstrap } from './bootstrap.js';

export function startError(rank: number, cause: unknown): TuttiError {
  if (cause instanceof TuttiError) return cause;
  const message = `the backend could not start on rank ${rank}: ${messageOf(cause)}`;
  return new TuttiError('ERR_NO_BACKEND', message, { ranks: [rank], cause });
}

export class Opening {
  private link: Link | undefined;

  /** Unless it `mayFail`, a failure is thrown. */
  constructor(
    private readonly bootstrap: Bootstrap,
    private readonly group: Group,
    private readonly mayFail: boolean,
  ) {}

  async run(backend: Backend, session: Session): Promise<{ seats: number[] } | { failures: Failures }> {
    const { failed } = this.bootstrap;
    const outcome = await attempt(this.group, this.mayFail, async (group) => {
      this.link = await Promise.race([backend.open(group, session), ...(failed ? [failed] : [])]);
      session.start(this.link);
      return group.exchange(reserveSeat(this.link));
    });
    return 'opened' in outcome ? { seats: outcome.opened } : outcome;
  }

  async close(): Promise<void> {
    const { link } = this;
    this.link = undefined;
    await link?.close(0);
  }
}
