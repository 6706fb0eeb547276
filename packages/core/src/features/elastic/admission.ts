/**
 * A member's part in one attempt to open a larger link. An exchange is an allgather among the members, to which each adds
 * the values of the joiners that are connected to it. A joiner that has failed, gone or stalled is reported in place of its
 * value, so all the members give the attempt up in the same exchange, and their own communicator stays usable.
 */
import { gatherObject } from '../../api/objects.js';
import { toRecord, TuttiError, type ErrorRecord } from '../../errors.js';
import { startError } from '../../membership/open-link.js';
import { after, untilAborted, within } from '../../membership/timing.js';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import type { Context } from '../../runtime/context.js';
import type { Attachment } from '../../runtime/parts.js';
import { attempt, type Entry, type Exchange, type Failures } from '../../transport/attempt.js';
import type { JobState } from './job-state.js';
import { openNewLink, type NewLink } from './new-link.js';
import type { Invitation, JoinerConnection } from './protocol.js';

/** How long a rank may take over one step of opening the link. */
export interface StepLimits {
  /** The limit for a joiner's value, and for a member's backend to reach its next exchange. */
  readonly stepMs: number;
  /** The timeout of the members' collectives, in which one may be waiting for such a step. */
  readonly timeoutMs: number;
}

/** A link that every member and joiner has opened, and that nobody uses yet. */
export interface LargerLink extends NewLink {
  /** Tells the joiners that are connected to this rank whether they are admitted. */
  announce(isAdmitted: boolean): void;
}

/** A rank's failure. A joiner that has gone or is late has no error. */
interface Fault {
  readonly error?: ErrorRecord;
}

/** Once a member has failed, its joiners have this long to show that they were not the cause. */
const AFTER_FAILURE_MS = 200;

export class Admission {
  /** Stops this member's wait for its backend. */
  private readonly stop = new AbortController();
  /** Fires if the members' communicator fails, which also stops the wait for joiners. */
  private readonly lost = new AbortController();
  private cancelTimer = (): void => undefined;

  /** `joiners` are the invited ranks that are connected to this member, by their new ranks. */
  constructor(
    private readonly state: JobState,
    private readonly among: Context,
    private readonly limits: StepLimits,
    private readonly invitation: Invitation,
    private readonly joiners: ReadonlyMap<number, JoinerConnection>,
  ) {}

  /** Resolves to nothing if the attempt has failed, and rejects if the members' communicator has. */
  async run(): Promise<LargerLink | undefined> {
    const { among, invitation, stop, lost } = this;
    const onFailure: Attachment = {
      fail({ error }): void {
        stop.abort(error);
        lost.abort(error);
      },
      close() {},
    };
    among.attachments.add(onFailure);
    for (const [rank, connection] of this.joiners) {
      connection.send({ type: 'invite', rank, invitation });
      void connection.closed.then(() => stop.abort(new TuttiError('ERR_PEER_LOST', 'a joining rank has ended.')));
    }
    try {
      const outcome = await attempt<NewLink, Fault>(
        (own) => this.share(own),
        (exchange) => this.open(exchange),
        (thrown) => ({ error: toRecord(startError(among.rank, thrown)) }),
      );
      if ('result' in outcome) return { ...outcome.result, announce: (isAdmitted) => this.announce(isAdmitted) };
      this.requeue(outcome.failures);
      return undefined;
    } catch (thrown) {
      this.requeue([]);
      throw thrown;
    } finally {
      stop.abort();
      this.cancelTimer();
      among.attachments.delete(onFailure);
    }
  }

  /** Opens the link, with a limit on the time between two exchanges. */
  private open(untimed: Exchange): Promise<NewLink> {
    const { state, among, invitation } = this;
    const { signal } = this.stop;
    const exchange: Exchange = async (value) => {
      signal.throwIfAborted();
      this.cancelTimer();
      const values = await untimed(value);
      if (!signal.aborted) this.startTimer();
      return values;
    };
    // No member may agree to admit a joiner before every member has recorded it.
    const confirm = (): Promise<unknown> => {
      const origins = invitation.ranks.slice(invitation.oldSize).map(({ origin }) => origin);
      state.identity.admitting(invitation.run, origins);
      return exchange(0);
    };
    this.startTimer();
    return openNewLink(state, state.endpoint!, { invitation, rank: among.rank, exchange, signal, confirm });
  }

  private startTimer(): void {
    const { stepMs } = this.limits;
    const message = `rank ${this.among.rank} had not connected to the joining ranks within ${stepMs} ms. Check that every host can reach every other on any port.`;
    this.cancelTimer = after(stepMs, () => this.stop.abort(new TuttiError('ERR_RENDEZVOUS', message)));
  }

  /** One exchange among all the ranks of the larger world. The joiners are answered only if no rank has failed. */
  private async share(own: Entry<Fault>): Promise<Entry<Fault>[]> {
    const { among, joiners } = this;
    const { stepMs, timeoutMs } = this.limits;
    const waitMs = own.failure === undefined ? stepMs : AFTER_FAILURE_MS;
    const ofJoiners = [...joiners].map(async ([rank, connection]) => ({
      rank,
      ...(await this.entryOf(connection, waitMs)),
    }));
    const entries = [{ rank: among.rank, ...own }, ...(await Promise.all(ofJoiners))];
    const lists = (await gatherObject(among, COLLECTIVES.allGather, entries, { timeoutMs })) as (typeof entries)[];
    const all = lists.flat().sort((a, b) => a.rank - b.rank);
    if (all.every(({ failure }) => failure === undefined)) {
      const values = all.map(({ value }) => value);
      for (const connection of joiners.values()) connection.send({ values });
    }
    return all;
  }

  private async entryOf(connection: JoinerConnection, waitMs: number): Promise<Entry<Fault>> {
    const message = await within(waitMs, untilAborted(this.lost.signal, connection.receive()));
    if (message === undefined || message.type !== undefined) return { failure: {} };
    // JSON drops a value that is undefined, so the message may have no property at all.
    return 'error' in message ? { failure: { error: message.error } } : { value: (message as Entry<Fault>).value };
  }

  /** Puts the joiners back in the queue. One that was at fault is disconnected, so that the next attempt can do without it. */
  private requeue(failures: Failures<Fault>): void {
    const { size } = this.among;
    const faults = new Map(failures);
    const membersError = failures.find(([rank]) => rank < size)?.[1].error;
    const isSomeJoinersFault = failures.some(([rank]) => rank >= size);
    for (const [rank, connection] of this.joiners) {
      const fault = faults.get(rank);
      if (fault === undefined) {
        connection.send({ type: 'retry', error: isSomeJoinersFault ? undefined : membersError });
        this.state.queue!.putBack(connection);
      } else {
        connection.send({ type: 'retry', error: fault.error ?? membersError });
        connection.close();
      }
    }
  }

  private announce(isAdmitted: boolean): void {
    for (const connection of this.joiners.values()) {
      if (isAdmitted) connection.send({ type: 'admitted' });
      connection.close();
    }
    if (isAdmitted) void this.state.listen(this.state.endpoint!);
  }
}
