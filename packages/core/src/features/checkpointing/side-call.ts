/**
 * A collective whose body waits for things outside Tutti, such as a disk. It runs on a duplicate of the communicator, so
 * later calls do not queue behind it. Otherwise it is an operation like any other: its arrays are busy, `close` waits for
 * it, and its signal, a timeout or a lost rank fails the user's communicator.
 */
import { checkOpen } from '../../api/arguments.js';
import { regroup } from '../../api/split.js';
import type { Given } from '../../checks.js';
import type { TypedArray } from '../../data/dtypes.js';
import { invalid, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import { Operation } from '../../runtime/operation.js';
import type { Attachment } from '../../runtime/parts.js';
import { show } from '../../wording.js';
import { communicatorOf, contextOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';
import { markFailureObserved } from '../elastic/grow.js';

/** Describes a call to `runSideCall`. */
export interface SideCallRecipe {
  readonly name: string;
  /** The arguments that ranks must agree on, as the user should see them in an error. */
  readonly signature: string;
  readonly reads?: readonly TypedArray[];
  readonly writes?: readonly TypedArray[];
}

type Body<T> = (side: Communicator, timeoutMs: number) => Promise<T>;

/** The end of each communicator's latest side call. The next one's body starts only then. */
const latest = new WeakMap<FullContext, Promise<unknown>>();

class SideCall extends Operation {
  constructor(
    private readonly context: FullContext,
    private readonly recipe: SideCallRecipe,
    options: Given,
  ) {
    super(context, recipe.name, options, context.timeoutMs);
  }

  describe(): string {
    return `${this.recipe.name}(${this.recipe.signature})`;
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    for (const array of this.recipe.reads ?? []) visit(array, false);
    for (const array of this.recipe.writes ?? []) visit(array, true);
  }

  async run<T>(body: Body<T>, earlier: Promise<unknown> | undefined): Promise<T> {
    const { context, timeoutMs } = this;
    const recipe = { name: this.recipe.name, signature: this.recipe.signature };
    const side = (await regroup(context, recipe, 0, 0, { timeoutMs }, (made) => made)) as FullContext;
    const link: Attachment = { fail: ({ error }) => side.fail(error), close(): void {} };
    const comm = communicatorOf(side);
    side.timeoutMs = timeoutMs;
    markFailureObserved(side);
    context.attachments.add(link);
    try {
      if (context.error !== undefined) side.fail(context.error);
      await earlier;
      return await body(comm, timeoutMs);
    } catch (thrown) {
      if (thrown instanceof TuttiError && thrown.code === 'ERR_MISMATCH') side.fail(thrown);
      if (side.error !== undefined) context.fail(side.error);
      throw side.error ?? thrown;
    } finally {
      context.attachments.delete(link);
      await comm.close();
    }
  }
}

function checkCommunicator(where: string, comm: Communicator): FullContext {
  try {
    return contextOf(comm);
  } catch {
    throw invalid(`${where}: \`comm\` must be a communicator, but is ${show(comm)}.`);
  }
}

/**
 * Starts the call at once, and runs `body` when every rank has made it. `options` may have `signal` and `timeoutMs`. The
 * body must end alike on every rank, unless its communicator has failed.
 */
export async function runSideCall<T>(
  comm: Communicator,
  recipe: SideCallRecipe,
  options: Given,
  body: Body<T>,
): Promise<T> {
  const context = checkCommunicator(recipe.name, comm);
  checkOpen(context, recipe.name);
  const call = new SideCall(context, recipe, options);
  const isAdmitted = call.admit();
  const handle = call.toHandle();
  if (!isAdmitted) await handle;
  const running = call.run(body, latest.get(context));
  const ended = running.then(
    () => call.succeed(),
    () => call.succeed(),
  );
  latest.set(context, ended);
  await ended;
  return running;
}
