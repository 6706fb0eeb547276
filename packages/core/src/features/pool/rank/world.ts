/** The communicators of one generation of a pool's ranks, and those that it gives to calls to all. */
import { TuttiError } from '../../../errors.js';
import { close } from '../../../runtime/close.js';
import { contextOf, redirect, twinOf } from '../../communicator/communicator.js';
import type { Communicator } from '../../communicator/types.js';
import type { Run } from './run.js';
import type { Delivery, SharedCall } from './runner.js';

/** The pool reports this communicator's failures to its caller, so a handle that nobody awaits must not end the rank. */
export function reported(comm: Communicator): Communicator {
  contextOf(comm).attachments.add({
    fail(failure): void {
      failure.observed = true;
    },
    close: () => undefined,
  });
  return comm;
}

export function discard(comm: Communicator | undefined, reason: unknown): void {
  comm?.abort(reason);
  void comm?.close();
}

function failed(comm: Communicator): Communicator {
  const context = contextOf(comm);
  const message =
    "this communicator was for a call of `pool.all` that has ended. Await a call's work before it returns, and keep the " +
    "set-up's communicator for what outlasts a call.";
  context.fail(new TuttiError('ERR_CLOSED', message));
  context.failure!.observed = true;
  return comm;
}

/** A message that nobody has received may still be on its way, so only the pool's sum of the ranks' balances can tell of one. */
function takeBalance(comm: Communicator): number {
  const { failure, closing, pending, mailbox } = contextOf(comm);
  const balance = failure || closing || pending > 0 ? NaN : mailbox.balance;
  mailbox.balance = 0;
  return balance;
}

export class World {
  private epoch = 0;
  private retiredEpoch = -1;

  private constructor(
    /** The set-up's communicator, which calls by `at` and `any` get too. */
    readonly comm: Communicator,
    /** The one that each epoch's is a copy of. */
    private readonly control: Communicator,
    /** One that has failed. It takes the place of a call's once that has ended, so that what the call left running is refused. */
    private readonly ended: Communicator,
    private current: Communicator,
  ) {}

  static async of(comm: Communicator): Promise<World> {
    const ended = failed(await comm.dup());
    const control = reported(await comm.dup());
    return new World(comm, control, ended, reported(await control.dup()));
  }

  /**
   * Makes one communicator for each epoch up to this one. A call may have been cancelled after only some ranks had taken it, so
   * the others must still make theirs, or the ranks' collectives on `control` would not match.
   */
  async advanceTo(epoch: number): Promise<void> {
    while (this.epoch < epoch) {
      discard(this.current, 'its call is over');
      this.current = reported(await this.control.dup());
      this.epoch++;
    }
    if (epoch <= this.retiredEpoch) this.retire(epoch);
  }

  retire(epoch: number): void {
    this.retiredEpoch = Math.max(this.retiredEpoch, epoch);
    if (this.epoch === epoch) discard(this.current, 'the call was cancelled');
  }

  /** Among processes, rank 0 alone gets a long record from the pool. */
  async relay({ record, relayed }: Delivery): Promise<SharedCall['record']> {
    const own = record ?? { bytes: new Uint8Array(relayed!) };
    await this.current.broadcast(own.bytes, { root: 0 });
    return own;
  }

  enter(run: Run, record: SharedCall['record']): SharedCall {
    const { current, ended } = this;
    const comm = Object.defineProperty(twinOf(current), 'signal', { get: () => run.signal });
    return {
      record,
      comm,
      leave(): number {
        redirect(comm, ended);
        return takeBalance(current);
      },
      abort: (reason) => discard(current, reason),
    };
  }

  /** Closes every communicator of this world, those that the module has made too. With a reason, it fails them first. */
  async close(reason: string | undefined): Promise<void> {
    const contexts = contextOf(this.control).session.openContexts();
    for (const context of reason === undefined ? [] : contexts) {
      context.failFrom('a pool', reason);
      if (context.failure !== undefined) context.failure.observed = true;
    }
    await Promise.all(contexts.map(close));
  }
}
