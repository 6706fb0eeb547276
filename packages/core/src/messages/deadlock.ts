/**
 * Fails a communicator whose ranks are all blocked in `waitSync` on receives that nothing can match any more.
 *
 * Each rank numbers the times that it blocks. A blocked rank probes the others in turn, and stops at the first that is
 * not stuck. An answer gives the number of its sender's present block, and travels behind that sender's messages. So a
 * rank with a number from everyone, which is called a view, has received all that was sent before those blocks. Once
 * every rank holds the same view, no message is on its way and no rank will send another.
 */
import { TuttiError } from '../errors.js';
import type { Context } from '../runtime/context.js';
import { driver } from '../runtime/driver.js';
import type { Control } from '../runtime/notes.js';
import { groupRanks, tabulate } from '../wording.js';
import type { Mailbox } from './mailbox.js';
import { ANY } from './match-queue.js';
import { Recv } from './operations.js';

type Probed = Extract<Control, { type: 'probed' }>;

const FIRST_PROBE_MS = 500;
const LONGEST_PAUSE_MS = 5000;

/** What a rank has learnt from its probes since it last blocked. */
interface Search {
  readonly block: number;
  readonly since: number;
  probeAt: number;
  answers: Map<number, Probed>;
  view: string | undefined;
}

export class DeadlockWatch {
  private search: Search | undefined;
  /** The search whose probe has not been answered yet. There is one at a time, so a busy rank's probes do not pile up. */
  private asking: { readonly search: Search; readonly rank: number } | undefined;

  constructor(
    private readonly context: Context,
    private readonly mailbox: Mailbox,
  ) {
    context.notes.onControl('probe', (from) => this.answer(from));
    context.notes.onControl('probed', (from, answer) => this.answered(from, answer));
  }

  /** The receive that this rank is blocked on, if it has no timeout and no other operation here can make progress. */
  private stuckOn(): Recv | undefined {
    const { context } = this;
    const recv = driver.blockedOn;
    if (!(recv instanceof Recv) || recv.scope.context !== context || recv.parent !== undefined) return undefined;
    const isEndless = recv.position !== 0 && recv.timeoutMs === Infinity;
    return isEndless && context.session.waiting.length === 1 && this.mailbox.isAllThatWaits(context.pending)
      ? recv
      : undefined;
  }

  tick(now: number): void {
    if (this.stuckOn() === undefined) return;
    if (this.search?.block !== driver.blocks)
      this.search = {
        block: driver.blocks,
        since: now,
        probeAt: now + FIRST_PROBE_MS,
        answers: new Map(),
        view: undefined,
      };
    const { search } = this;
    if (this.asking !== undefined && this.context.peers.absent.has(this.asking.rank)) this.asking = undefined;
    if (now < search.probeAt || this.asking !== undefined) return;
    search.probeAt = now + Math.min((now - search.since) / 4, LONGEST_PAUSE_MS);
    search.answers = new Map();
    this.probeNext(search);
  }

  /**
   * Probes the next rank that has not answered, starting with the awaited sender, which is the likeliest to be busy.
   */
  private probeNext(search: Search): void {
    const { rank, size, peers, route } = this.context;
    const recv = this.stuckOn();
    if (recv === undefined || search.block !== driver.blocks) return;
    const first = recv.from === ANY ? rank + 1 : recv.from;
    for (let step = 0; step < size; step++) {
      const other = (first + step) % size;
      if (other === rank || search.answers.has(other) || peers.absent.has(other)) continue;
      this.asking = { search, rank: other };
      return this.context.notes.tell([other], { type: 'probe' });
    }
    search.view = route.members
      .map((_, other) => (other === rank ? search.block : search.answers.get(other)?.block))
      .join();
    if ([...search.answers.values()].every(({ view }) => view === search.view)) this.fail(search);
  }

  private answer(to: number): void {
    const { context, search } = this;
    const block = this.stuckOn() && driver.blocks;
    const view = search?.block === block ? search?.view : undefined;
    context.notes.tell([to], {
      type: 'probed',
      block,
      view,
      doing: block === undefined ? '' : context.watchdog.doing(),
    });
  }

  private answered(from: number, answer: Probed): void {
    if (this.asking?.rank !== from) return;
    const { search } = this.asking;
    this.asking = undefined;
    if (answer.block === undefined) return;
    search.answers.set(from, answer);
    this.probeNext(search);
  }

  private fail({ answers }: Search): void {
    const { context } = this;
    const doings = [...answers].map(([rank, { doing }]) => [rank, doing] as const);
    const all = [...doings, [context.rank, context.watchdog.doing()] as const].sort(([a], [b]) => a - b);
    const message =
      `every rank is blocked in waitSync, on a receive that no message matches.\n${tabulate(groupRanks(all))}\n` +
      'Check the ranks and tags, start the send before waiting for the receive, or exchange with sendRecv.';
    context.fail(new TuttiError('ERR_DEADLOCK', message, { ranks: all.map(([rank]) => rank) }));
  }
}
