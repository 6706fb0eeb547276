/** Makes a communicator of given members. `init`, `split`, `dup`, `shrink` and `grow` differ only in how they agree on those. */
import { Mailbox } from '../messages/mailbox.js';
import { Context } from '../runtime/context.js';
import { NoteKind, type ContextAddress } from '../runtime/notes.js';
import { Registry } from '../runtime/registry.js';
import type { Session } from '../runtime/session.js';
import { Survivors } from './survivors.js';

/** A context with the parts that stand above the runtime. */
class FullContext extends Context {
  readonly mailbox: Mailbox = new Mailbox(this);
  readonly survivors: Survivors = new Survivors(this);
  readonly windows: Registry = new Registry(this.notes, [NoteKind.WindowRequest, NoteKind.WindowReply]);
  readonly services: Registry = new Registry(this.notes, [
    NoteKind.ServiceBatch,
    NoteKind.ServiceCredit,
    NoteKind.ServiceCancel,
  ]);
  /** The communicator comes from a `split` that left some ranks out, and so cannot grow. */
  isPart = false;
}

export type { FullContext };

/**
 * `members` are world ranks, of which this rank is number `rank`, and `addresses` holds what each has reserved.
 * `parentRanks` are the same ranks in the communicator that the new one comes from. The first communicator of a job has no parent.
 */
export function createContext(
  session: Session,
  rank: number,
  members: readonly number[],
  addresses: readonly ContextAddress[],
  parentRanks?: readonly number[],
): FullContext {
  const context = new FullContext(session, rank, members, addresses, parentRanks && Object.freeze([...parentRanks]));
  // This must wait until every part listens, because attaching delivers the notes that faster peers have already sent.
  session.attach(context);
  if (parentRanks !== undefined) context.peers.greetNeighbours();
  return context;
}

/** `createContext` for some of a communicator's ranks, in the given order. */
export function deriveContext(
  { session, rank, route, isPart }: FullContext,
  ranks: readonly number[],
  addresses: readonly ContextAddress[],
  parentRanks = ranks,
): FullContext {
  const members = ranks.map((other) => route.members[other]);
  const context = createContext(session, ranks.indexOf(rank), members, addresses, parentRanks);
  context.isPart = isPart;
  return context;
}
