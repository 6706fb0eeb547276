/** The copy of the state that `elastic` goes back to. */
import { platform } from '#platform';
import { contextOf } from '../../api/communicator.js';
import type { Communicator } from '../../api/types.js';
import { invalid, TuttiError } from '../../errors.js';
import { deserialize } from '../../objects/deserialize.js';
import { serialize } from '../../objects/serialize.js';
import type { Growth } from '../../runtime/parts.js';
import { messageOf } from '../../wording.js';
import { pause } from './timing.js';

/** The number of a newcomer's own state at the start, which gives way even to a member's. */
const NONE = -1;

const LONG_STEP_MS = 100;

/**
 * Knocking takes several turns of a member's event loop, and a long synchronous step has only one. So the member stays for
 * a newcomer that is on its way in, but never for over a quarter of the step, since a stranger can cause that too.
 */
async function answerDoor(growth: Growth, stepMs: number): Promise<void> {
  const until = platform.now() + Math.min(stepMs / 4, 1000);
  // The loop reads its sockets between two of these.
  for (let turn = 0; turn < 2; turn++) await new Promise<void>(platform.defer);
  while (growth.isStirring && platform.now() < until) await pause(2);
}

export class Commits {
  /** 0 is the state at the start. */
  number = NONE;
  /** What `commit` rejects with, to end the body, when newcomers are waiting. */
  readonly arrival = new TuttiError(
    'ERR_ABORTED',
    'commit: newcomers are waiting, so elastic ends this run of its body and starts another. Let this error pass.',
  );
  private bytes!: Uint8Array;

  constructor(
    private readonly save: () => unknown,
    private readonly onRestore: (saved: unknown) => unknown,
  ) {}

  /** Bytes, since `structuredClone` would share an array from `alloc` and not copy it. */
  keep(): Promise<void> | void {
    const take = (state: unknown): void => {
      try {
        this.bytes = serialize(state);
      } catch (cause) {
        throw invalid(`elastic: what \`save\` returned cannot be cloned: ${messageOf(cause)}`, cause);
      }
      this.number++;
    };
    const state = this.save();
    return state instanceof Promise ? state.then(take) : take(state);
  }

  forget(): void {
    this.number = NONE;
  }

  /** The `commit` for one run of the body. */
  committer(comm: Communicator): () => Promise<void> {
    const context = contextOf(comm);
    const { growth } = context.session.facts;
    let lastAt = platform.now();
    return async () => {
      if (context.closing !== undefined) throw new TuttiError('ERR_CLOSED', 'commit: its run of the body has ended.');
      // After a failure, the state may hold half of a step.
      if (comm.error !== undefined) throw comm.error;
      const kept = this.keep();
      if (kept !== undefined) await kept;
      const stepMs = platform.now() - lastAt;
      if (stepMs > LONG_STEP_MS) await answerDoor(growth, stepMs);
      if ((await comm.allReduce(growth.waiting, { label: 'commit' })) > 0) throw this.arrival;
      lastAt = platform.now();
    };
  }

  /** Gives every rank the newest commit that any has. */
  async share(comm: Communicator): Promise<void> {
    const all = await comm.allGather(Float64Array.of(this.number, this.bytes.length));
    const numbers = all.filter((_, i) => i % 2 === 0);
    const newest = Math.max(...numbers);
    const root = numbers.indexOf(newest);
    if (newest === NONE && comm.rank === 0)
      platform.warn(
        'elastic: every rank that had the state has been lost, so the job starts again from the beginning.',
      );
    if (newest > 0 && numbers.every((number) => number === newest)) return;
    this.bytes = await comm.broadcast(comm.rank === root ? this.bytes : new Uint8Array(all[2 * root + 1]), { root });
    this.number = Math.max(newest, 0);
  }

  async restore(): Promise<void> {
    await this.onRestore(deserialize(this.bytes));
  }
}
