/**
 * How a rank of `tutti run` talks to its launcher. The link is kept in a
 * global, since the program may bring a copy of core of its own.
 */
import { workerData, type MessagePort } from 'node:worker_threads';
import type { News } from '../news.js';
import type { TicketParts } from '../ticket-parts.js';

/** What a thread posts to its launcher. */
export type LinkMessage = { readonly news: News } | { readonly wantsTicket: { readonly mayLack: boolean } };

/** The part of a launched thread's `workerData` that is read here. Only a rank of `launch` has an assignment. */
interface LaunchedData {
  readonly tutti?: { readonly ticket: TicketParts; readonly port: MessagePort; readonly assignment: unknown };
}

export interface LauncherLink {
  tell(news: News): void;
  /** Resolves to a thread's ticket for another try of the start, once that may succeed, or to nothing if it never can. */
  askForTicket?(mayLack: boolean, signal: AbortSignal): Promise<TicketParts | undefined>;
}

const LINK = Symbol.for('tutti.launcher-link.1');
const slots = globalThis as { [LINK]?: LauncherLink };

const thread = (workerData as LaunchedData | null | undefined)?.tutti;

/** The ticket that a launcher gave this thread. */
export const launcherTicket = (): TicketParts | undefined => thread?.ticket;

export function launcherLink(): LauncherLink | undefined {
  if (slots[LINK] === undefined && thread !== undefined && thread.assignment === undefined) linkThread(thread.port);
  return slots[LINK];
}

export function linkProcess(tell: LauncherLink['tell']): void {
  slots[LINK] = { tell };
}

function linkThread(port: MessagePort): void {
  const post = (message: LinkMessage): void => port.postMessage(message);
  /** A request outlives the try that made it, as the launcher hands each ticket out once. */
  let asked: Promise<TicketParts | undefined> | undefined;
  slots[LINK] = {
    tell: (news) => post({ news }),
    async askForTicket(mayLack, signal): Promise<TicketParts | undefined> {
      asked ??= new Promise((resolve) => {
        port.once('message', resolve);
        port.unref();
        post({ wantsTicket: { mayLack } });
      });
      const ticket = await asked;
      if (!signal.aborted) asked = undefined;
      return ticket;
    },
  };
}
