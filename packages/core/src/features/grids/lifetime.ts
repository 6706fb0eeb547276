/** What halos and grids share: they are closed by a collective, and refuse to be used afterwards. */
import { checkOpen, enter, optionNames, refuseAlgorithm } from '../../api/arguments.js';
import { submitComposed } from '../../api/compose.js';
import { barrier } from '../../api/whole.js';
import { WAIT_OPTIONS } from '../../api/window-target.js';
import { checkOptions, NO_OPTIONS } from '../../checks.js';
import type { TypedArray } from '../../data/dtypes.js';
import { TuttiError } from '../../errors.js';
import type { Context } from '../../runtime/context.js';
import type { Handle } from '../../runtime/handle.js';
import type { Exchange } from './exchange.js';

const KNOWN = optionNames();

export class Lifetime {
  private closing: Handle<unknown> | undefined = undefined;

  /** `id` is the same on every rank. */
  constructor(
    readonly context: Context,
    private readonly noun: 'halo' | 'grid',
    readonly id: number,
    private readonly exchange: Exchange,
  ) {}

  checkOpen(where: string): void {
    if (this.closing !== undefined) throw new TuttiError('ERR_CLOSED', `${where}: the ${this.noun} is closed.`);
    checkOpen(this.context, where);
  }

  run(options: unknown): Handle<unknown> {
    const { context, exchange } = this;
    if (this.closing !== undefined || context.closing !== undefined) this.checkOpen(exchange.where);
    return exchange.start(
      context,
      options === undefined ? NO_OPTIONS : checkOptions(exchange.where, options, WAIT_OPTIONS),
    );
  }

  /** `free` runs once every rank has called this. Nothing may be pending on `owned`, which it frees. */
  close(given: unknown, owned: readonly TypedArray[], free: () => void): Handle<unknown> {
    if (this.closing !== undefined) return this.closing;
    const { context, exchange } = this;
    const name = `${this.noun}.close`;
    const options = enter(context, name, given, KNOWN);
    refuseAlgorithm(name, options);
    if (exchange.isRunning)
      throw new TuttiError('ERR_BUFFER_BUSY', `${name}: its exchange is still pending. Await that handle first.`);
    const recipe = { name, signature: `${this.noun} ${this.id}`, writes: owned };
    this.closing = submitComposed(context, recipe, options, function* (inner) {
      // The ranks have agreed on this call, so each has finished its exchanges.
      exchange.free(true);
      free();
      // On one heap, what this rank allocates next may need the room of every rank's part.
      if (context.heap !== undefined) yield barrier(inner, undefined);
    });
    return this.closing;
  }

  /** After a failure, or the communicator's own close, there is nothing to wait for and no second error to add. */
  get needsClosing(): boolean {
    return this.context.failure === undefined && this.context.closing === undefined;
  }
}
