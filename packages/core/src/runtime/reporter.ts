/**
 * Keeps a rank's report for `tutti status` up to date. It has no timer of its own. It writes at the ticks of a rank that
 * has something pending, and otherwise now and then as calls finish. So a report that has grown old is itself the news that
 * its rank neither waits nor makes calls.
 */
import { platform } from '#platform';
import { RECENT_MS, type Activity, type StatusFile, type Wait, type World } from '../status/report.js';
import { Command } from '../transport/thread/protocol.js';
import { internalsOf, threadOf } from '../transport/internals.js';
import { shorten } from '../wording.js';
import { Call } from './call.js';
import type { Context } from './context.js';
import type { Operation } from './operation.js';
import type { Session } from './session.js';

/** Ticks come first, since a rank is seldom in a call at the moment when one has finished. */
const AT_TICKS_MS = 150;
const AS_CALLS_FINISH_MS = 400;
/** A rank that has made no call for `QUIET_MS` writes at every other tick, as its report says only that it still waits. */
const QUIET_MS = 1000;
const WHILE_QUIET_MS = 350;
/** How far apart the times in `Activity.waited` are. */
const MARK_MS = 1000;
/** Finding out whom a collective waits for may take the progress thread's help, which a shorter wait is not worth. */
const LEAST_WAIT_MS = 2;
const LONGEST_TEXT = 300;

const shortened = (text: string | undefined): string | undefined => (text ? shorten(text, LONGEST_TEXT) : undefined);

export class Reporter {
  private readonly file: StatusFile | undefined;
  private readonly startedAt = platform.now();
  private writtenAt = -Infinity;
  /** How many calls each communicator had made at the last report, and the one that had made most since the one before. */
  private readonly calls = new WeakMap<Context, number>();
  private busiest: Context | undefined = undefined;
  private calledAt = this.startedAt;
  private readonly marks: [atMs: number, waitMs: number][] = [[0, 0]];
  /** A receive does not read the clock as it starts, so its age counts from the first tick that finds it. */
  private readonly seenAt = new WeakMap<Operation, number>();

  constructor(
    private readonly session: Session,
    world: World,
    rank: number,
  ) {
    const backend = session.facts.selection.chosen;
    this.file = platform.status?.open(world, rank, backend, this.activity(this.startedAt, undefined));
    const thread = threadOf(session.link);
    if (thread !== undefined && spansHosts(session)) thread.tell(Command.Relay, 0, world.id);
  }

  tick(now: number): void {
    const intervalMs = now > this.calledAt + QUIET_MS ? WHILE_QUIET_MS : AT_TICKS_MS;
    if (now >= this.writtenAt + intervalMs) this.write(now, true);
  }

  /** It may be called in the middle of a step, so it asks no engine anything. */
  callFinished(now: number): void {
    if (now >= this.writtenAt + AS_CALLS_FINISH_MS) this.write(now, false);
  }

  private write(now: number, mayWait: boolean): void {
    this.writtenAt = now;
    this.file?.write(this.activity(now, mayWait ? this.findWait(now) : undefined));
  }

  close(): void {
    this.file?.remove();
  }

  private activity(now: number, wait: Wait | undefined): Activity {
    const { session } = this;
    const contexts = session.openContexts();
    this.countCalls(contexts, now);
    const unmatched = session.waiting.map(({ mailbox }) => mailbox.describeUnmatched());
    return {
      calls: contexts.reduce((sum, { calls }) => sum + calls, 0),
      quietMs: Math.round(now - this.calledAt),
      wait,
      lastCollective: shortened(this.busiest?.watchdog.lastCollective()),
      unmatched: shortened(unmatched.find((text) => text !== '')),
      failure: shortened(contexts.at(-1)?.error?.message.split('\n')[0]),
      ended: [...session.departures].flatMap(([rank, { how }]) => (how === 'silent' ? [] : rank)),
      waited: this.waited(now),
    };
  }

  private countCalls(contexts: readonly Context[], now: number): void {
    let most = 0;
    for (const context of contexts) {
      const made = context.calls - (this.calls.get(context) ?? 0);
      this.calls.set(context, context.calls);
      if (made <= most) continue;
      most = made;
      this.busiest = context;
      this.calledAt = now;
    }
  }

  private waited(now: number): Activity['waited'] {
    const { marks } = this;
    const present: [number, number] = [Math.round(now - this.startedAt), Math.round(this.session.waitMs)];
    while (marks.length > 1 && marks[1][0] <= present[0] - RECENT_MS) marks.shift();
    const waited = [...marks, present];
    if (present[0] >= marks.at(-1)![0] + MARK_MS) marks.push(present);
    return waited;
  }

  private ageOf(operation: Operation, now: number): number {
    if (!this.seenAt.has(operation)) this.seenAt.set(operation, now);
    return now - (operation.startedAt || this.seenAt.get(operation)!);
  }

  /** Of the calls that the program awaits, the newest says most. An older one may be a receive that is always posted. */
  private findWait(now: number): Wait | undefined {
    let newest: { operation: Operation; ms: number } | undefined;
    for (const context of this.session.waiting) {
      const awaited = [...context.operations].findLast(({ isAwaited }) => isAwaited);
      const operation = awaited instanceof Call ? (context.queue.head ?? awaited) : awaited;
      const ms = operation === undefined ? Infinity : this.ageOf(operation, now);
      if (ms < (newest?.ms ?? Infinity)) newest = { operation: operation!, ms };
    }
    if (newest === undefined) return undefined;
    const { operation, ms } = newest;
    const { context } = operation.scope;
    const { members, contexts } = context.route;
    const isCollective = operation === context.queue.head;
    const ranks = ms < LEAST_WAIT_MS || context.failure !== undefined ? [] : peersOf(operation);
    const call = isCollective
      ? `collective ${context.queue.finished + 1}, ${operation.describe()}`
      : operation.describe();
    return {
      call: shortened(context.size === this.session.world.hosts.length ? call : `${call} among ${context.size} ranks`)!,
      ms: Math.round(ms),
      ranks: [...new Set(ranks)].flatMap((rank) => (rank === context.rank ? [] : members[rank])),
      collective: isCollective ? [`${members[0]}.${contexts[0]}`, context.queue.round] : undefined,
    };
  }
}

/** A step's messages are awaited together, so a message stands for all of them, and for the halves of a `sendRecv`. */
function peersOf(operation: Operation): readonly number[] {
  if (operation instanceof Call) return operation.waitsFor();
  const others = [...operation.scope.context.operations].filter((one) => !(one instanceof Call));
  return others.flatMap((one) => (one.isAwaited || one.parent !== undefined ? one.waitsFor() : []));
}

function spansHosts({ link }: Session): boolean {
  return new Set(internalsOf(link)?.hosts).size > 1;
}
