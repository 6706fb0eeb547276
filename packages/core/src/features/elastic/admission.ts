/**
 * A member's part in one attempt to open a larger link. Each exchange is an allgather among the members, to which each adds
 * the values of its own guests. A rank that has failed is reported in place of its value, so that all the members give the
 * attempt up in the same exchange, and their communicator is still good.
 */
import { gatherObject } from '../../api/objects.js';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import { toRecord, TuttiError, type ErrorRecord } from '../../errors.js';
import type { Context } from '../../runtime/context.js';
import type { Attachment } from '../../runtime/parts.js';
import type { Enlarged, GrowthWish } from './enlarge.js';
import { startError } from '../../membership/opening.js';
import type { Invitation, MembersLine } from './protocol.js';
import type { Lineage } from './job-state.js';
import { openNewLink } from './new-link.js';
import { after, untilAborted, within } from '../../membership/timing.js';

/** `isGone` is a newcomer's that has ended or is late. */
interface Entry {
  readonly rank: number;
  readonly value?: unknown;
  readonly error?: ErrorRecord;
  readonly isGone?: boolean;
}

/** Once a member has failed, its guests have this long to show that they were not the cause. */
const LAST_WORD_MS = 200;

export class Attempt {
  /** Stops this member's waiting for its backend. */
  private readonly stop = new AbortController();
  /** Stops its waiting for its guests too. */
  private readonly lost = new AbortController();
  private round: Promise<unknown> = Promise.resolve();
  private faults: Entry[] | undefined;
  private isOver = false;
  private cancelTimer = (): void => undefined;

  /** `guests` are those at this member's door, by their new ranks. */
  constructor(
    private readonly lineage: Lineage,
    private readonly among: Context,
    private readonly wish: GrowthWish,
    private readonly invitation: Invitation,
    private readonly guests: ReadonlyMap<number, MembersLine>,
  ) {}

  /** Resolves to nothing if the attempt has failed, and rejects if the members' communicator has. */
  async run(): Promise<Enlarged | undefined> {
    const { lineage, among, invitation, guests, stop } = this;
    const site = lineage.site!;
    const onFailure: Attachment = { fail: ({ error }) => (stop.abort(error), this.lost.abort(error)), close() {} };
    among.attachments.add(onFailure);
    for (const [rank, line] of guests) {
      line.send({ type: 'invite', rank, invitation });
      void line.ended.then(() => stop.abort(new TuttiError('ERR_PEER_LOST', 'a newcomer has ended.')));
    }
    try {
      this.startTimer();
      const link = await openNewLink(lineage, site, invitation, among.rank, this.exchange, stop.signal, this.confirm);
      return { ...link, announce: (isAdmitted) => this.announce(isAdmitted) };
    } catch (thrown) {
      await this.giveUp(startError(among.rank, thrown)).finally(() => this.dismissGuests());
      return undefined;
    } finally {
      this.cancelTimer();
      among.attachments.delete(onFailure);
    }
  }

  private startTimer(): void {
    const { stepMs } = this.wish;
    const message = `rank ${this.among.rank} had not connected to the newcomers within ${stepMs} ms. Check that every host can reach every other on any port.`;
    this.cancelTimer = after(stepMs, () => this.stop.abort(new TuttiError('ERR_RENDEZVOUS', message)));
  }

  private readonly exchange = async <T>(value: T): Promise<T[]> => {
    this.stop.signal.throwIfAborted();
    this.cancelTimer();
    const values = await (this.round = this.tell({ value }, this.wish.stepMs));
    if (values === undefined) throw new Error('the link has failed to open on another rank');
    if (!this.isOver) this.startTimer();
    return values as T[];
  };

  /** No member agrees to a newcomer before every member has recorded it. */
  private readonly confirm = (): Promise<unknown> => {
    const { run, seats, founders } = this.invitation;
    const origins = seats.slice(founders).map(({ origin }) => origin);
    this.lineage.identity.admitting(run, origins);
    return this.exchange(0);
  };

  private async tell(own: Omit<Entry, 'rank'>, waitMs: number): Promise<unknown[] | undefined> {
    const { among, guests } = this;
    const theirs = [...guests].map(async ([rank, line]): Promise<Entry> => {
      const message = await within(waitMs, untilAborted(this.lost.signal, line.receive()));
      if (message?.type === 'value') return { rank, value: message.value };
      return message?.type === 'failed' ? { rank, error: message.error } : { rank, isGone: true };
    });
    const entries = [{ ...own, rank: among.rank }, ...(await Promise.all(theirs))];
    const lists = await gatherObject(among, COLLECTIVES.allGather, entries, { timeoutMs: this.wish.timeoutMs });
    const all = (lists as Entry[][]).flat().sort((a, b) => a.rank - b.rank);
    const faults = all.filter(({ error, isGone }) => error !== undefined || isGone === true);
    if (faults.length > 0) return void (this.faults = faults);
    const values = all.map(({ value }) => value);
    for (const line of guests.values()) line.send({ type: 'values', values });
    return values;
  }

  private async giveUp(error: TuttiError): Promise<void> {
    this.isOver = true;
    this.stop.abort(error);
    await this.round;
    if (this.faults === undefined) await this.tell({ error: toRecord(error) }, LAST_WORD_MS);
  }

  /** A guest that is gone or late is sent away, so that the next attempt can do without it. */
  private dismissGuests(): void {
    const faults = this.faults ?? [];
    const ofMember = faults.find(({ rank }) => rank < this.among.size)?.error;
    const isNewcomers = faults.some(({ rank }) => rank >= this.among.size);
    for (const [rank, line] of this.guests) {
      const own = faults.find((fault) => fault.rank === rank);
      line.send({ type: 'again', error: own?.error ?? (own === undefined && isNewcomers ? undefined : ofMember) });
      if (own === undefined) this.lineage.lobby!.putBack(line);
      else line.close();
    }
  }

  private announce(isAdmitted: boolean): void {
    for (const line of this.guests.values()) {
      if (isAdmitted) line.send({ type: 'admitted' });
      line.close();
    }
    if (isAdmitted) void this.lineage.openDoor(this.lineage.site!);
  }
}
