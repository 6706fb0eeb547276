/**
 * A call of `grow`. On a private copy of the communicator, the members prepare a link with the joiners, and then run
 * the agreement of `shrink`. The grow succeeds only where that keeps every member. Joiners take no part in it.
 *
 * A member that decides may be cut off before the others hear of it. They then go on as the old world, and it as the new
 * one. At most one of those worlds can later shrink: the old one needs a majority of the members, and so does the new one
 * until a collective has finished on it. That holds only if neither side counts a rank that left for the other as exited.
 */
import { platform } from '#platform';
import { enter, optionNames, refuseAlgorithm } from '../../api/arguments.js';
import { regroup } from '../../api/split.js';
import { checkInteger, checkTimeout, type Given } from '../../checks.js';
import { fromRecord, toRecord, TuttiError } from '../../errors.js';
import { MAX_RANKS } from '../../limits.js';
import { deriveContext, type FullContext } from '../../membership/create.js';
import type { Caller } from '../../membership/survivors.js';
import { refuseWaitSync } from '../../runtime/blocking.js';
import { close } from '../../runtime/close.js';
import type { Context } from '../../runtime/context.js';
import { Failure, type Handle } from '../../runtime/handle.js';
import type { ContextAddress } from '../../runtime/notes.js';
import { Operation } from '../../runtime/operation.js';
import type { Attachment } from '../../runtime/parts.js';
import { messageOf, nameRanks } from '../../wording.js';
import { communicatorOf } from '../communicator/communicator.js';
import type { LargerLink } from './admission.js';
import { enlarge, type GrowRequest } from './enlarge.js';
import type { JobState } from './job-state.js';
import { createGrown } from './new-link.js';

/** The bounds on how long a joiner may keep the members waiting in one step. Between them, the limit is the call's timeout. */
const LEAST_STEP_MS = 5000;
const MOST_STEP_MS = 30_000;

const KNOWN = optionNames('ranks');

/** For a communicator whose failure Tutti itself deals with: a handle that has been dropped must then not end the rank. */
export function markFailureObserved(context: Context): void {
  const mark = (failure: Failure): void => {
    failure.observed = true;
  };
  if (context.failure !== undefined) mark(context.failure);
  else context.attachments.add({ fail: mark, close() {} });
}

class Grow extends Operation implements Caller {
  private readonly request: GrowRequest;
  /** The private copy of the communicator. */
  private inner: FullContext | undefined;
  private larger: LargerLink | undefined;
  private vetoed: TuttiError | undefined;
  private outcome: FullContext | undefined;
  private readonly onOriginFailure: Attachment = { fail: ({ error }) => this.inner?.fail(error), close() {} };

  constructor(
    private readonly state: JobState,
    private readonly origin: FullContext,
    ranks: number | undefined,
    { timeoutMs: waitMs = origin.timeoutMs, signal }: Given & { timeoutMs?: number },
  ) {
    const stepMs = Math.min(Math.max(waitMs, LEAST_STEP_MS), MOST_STEP_MS);
    const timeoutMs = origin.timeoutMs + stepMs;
    // The agreement outlasts the collective before it, in which a healthy member may still be waiting for a silent one.
    super(origin, 'grow', { signal }, 2 * timeoutMs);
    this.request = { ranks, waitMs, stepMs, timeoutMs };
  }

  describe(): string {
    return 'grow()';
  }

  eachBuffer(): void {}

  /** `copy` resolves to the private copy. Making it is a collective, which orders this call among the others. */
  start<T>(copy: Promise<FullContext>): Handle<T> {
    this.startedAt = platform.now();
    this.origin.attachments.add(this.onOriginFailure);
    this.prepare(copy).catch((thrown: unknown) => this.veto(this.errorFrom(thrown)));
    return this.toHandle();
  }

  private async prepare(copy: Promise<FullContext>): Promise<void> {
    const { origin } = this;
    const inner = await copy;
    this.inner = inner;
    markFailureObserved(inner);
    inner.notes.onControl('veto', (_, { error }) => {
      this.vetoed ??= fromRecord(error);
      if (inner.survivors.shrink !== undefined) this.veto(this.vetoed);
    });
    if (origin.error !== undefined) throw origin.error;
    this.larger = await enlarge(this.state, inner, this.request);
    if (this.vetoed !== undefined) throw this.vetoed;
    // Only a communicator that has something pending gets ticks.
    inner.shrink = inner.survivors;
    inner.suspended(this);
    this.onSettled = (): void => inner.resumed();
    inner.survivors.begin(this);
  }

  private errorFrom(thrown: unknown): TuttiError {
    const { rank, error } = this.origin;
    if (error !== undefined || thrown instanceof TuttiError) return error ?? (thrown as TuttiError);
    const message = `rank ${rank} failed in grow(): ${messageOf(thrown)}`;
    return new TuttiError('ERR_ABORTED', message, { ranks: [rank], cause: thrown });
  }

  /** Some member will never propose, so nobody can decide to grow. Each rank passes that news on before it leaves the agreement. */
  private veto(error: TuttiError): void {
    const { inner } = this;
    this.vetoed = error;
    inner?.fail(error);
    inner?.notes.tellAll({ type: 'veto', error: toRecord(error) });
    if (inner?.survivors.shrink === undefined) this.abandon(error);
    else inner.survivors.giveUp(error);
  }

  agreed(inner: FullContext, survivors: number[], addresses: ContextAddress[]): void {
    const { origin, larger } = this;
    if (survivors.length < inner.size) return this.goOnAsBefore(inner, survivors, addresses);
    origin.attachments.delete(this.onOriginFailure);
    if (larger === undefined) {
      this.outcome = deriveContext(inner, survivors, addresses);
      // The news that the others went on without this rank would come by the private copy.
      this.outcome.attachments.add({ fail() {}, close: () => close(inner) });
    } else {
      this.outcome = createGrown(larger, origin.rank, origin.size);
      // A joiner hears it from every member, as the one that it is connected to may be the one that is cut off.
      this.outcome.notes.tell([...larger.addresses.keys()].slice(origin.size), { type: 'admitted' });
      larger.announce(true);
      void close(inner);
    }
    this.result = communicatorOf(this.outcome);
    this.succeed();
  }

  private goOnAsBefore(inner: FullContext, survivors: number[], addresses: ContextAddress[]): void {
    const { origin } = this;
    const ranks = [...origin.route.members.keys()].filter((rank) => !survivors.includes(rank));
    const message = `${nameRanks(ranks)} went missing in grow(). Close this communicator, or call shrink() on every survivor to go on.`;
    origin.session.abandon(addresses[survivors.indexOf(origin.rank)]);
    origin.survivors.presumeGone(inner.survivors.silent);
    this.abandon(inner.error ?? new TuttiError('ERR_PEER_LOST', message, { ranks }), survivors);
  }

  refused(_: FullContext, error: TuttiError): void {
    if (error === this.vetoed) return this.abandon(error);
    // The others may have grown, and would look as if they had exited once they close the old communicator.
    this.origin.survivors.bar(error);
    this.abandon(error, undefined, false);
  }

  overrule(error: TuttiError): void {
    const context = this.outcome ?? this.origin;
    context.survivors.bar(error);
    context.fail(error, true);
  }

  /** `survivors` are the members that go on as the old world. A rank that is `stillMember` tells its peers of the failure. */
  private abandon(error: TuttiError, survivors?: number[], stillMember = true): void {
    const { origin, inner, larger } = this;
    origin.attachments.delete(this.onOriginFailure);
    if (larger !== undefined) {
      const unused = createGrown(larger, origin.rank, origin.size);
      if (survivors !== undefined) unused.notes.tellAll({ type: 'decision', survivors, addresses: [] });
      unused.fail(lostIn(origin.rank, error));
      larger.announce(false);
      void close(unused);
    }
    origin.fail(stillMember ? error : lostIn(origin.rank, error));
    if (inner !== undefined) void close(inner);
    this.fail(stillMember ? origin.failure! : new Failure(error));
  }
}

/** The error that the ranks which have grown get for a rank that has not. */
function lostIn(rank: number, cause: TuttiError): TuttiError {
  const message = `rank ${rank} gave up on grow() (${cause.code}). Close this communicator, or call shrink() on every survivor to go on.`;
  return new TuttiError('ERR_PEER_LOST', message, { ranks: [rank], cause });
}

function checkCanGrow({ canGrow, backend }: JobState, context: FullContext): void {
  if (context.isPart)
    throw new TuttiError(
      'ERR_UNSUPPORTED',
      'grow: this communicator is a part of a split world. Grow the whole world.',
    );
  if (!canGrow)
    throw new TuttiError('ERR_UNSUPPORTED', `grow: the backend ${backend.name} does not say that it \`canGrow\`.`);
}

/** Checks the options of `comm.grow`, and starts it. */
export function grow(state: JobState, context: FullContext, given: unknown): Handle<unknown> {
  const options = enter(context, 'grow', given, KNOWN);
  refuseAlgorithm('grow', options);
  const ranks =
    options.ranks === undefined ? undefined : checkInteger('grow', 'ranks', options.ranks, 0, MAX_RANKS - context.size);
  const timeoutMs = options.timeoutMs === undefined ? undefined : checkTimeout('grow', 'timeoutMs', options.timeoutMs);
  checkCanGrow(state, context);
  const { signal, label } = options;
  const operation = new Grow(state, context, ranks, { timeoutMs, signal });
  const recipe = { name: 'grow', signature: ranks === undefined ? '' : `ranks ${ranks}` };
  const copy = regroup(context, recipe, 0, 0, { signal, label }, (inner) => inner) as Handle<FullContext>;
  return refuseWaitSync(operation.start(copy), () => true, 'joining ranks are let in from the event loop');
}
