/** Threads meet over message ports, with rank 0 in the middle. */
import { platform } from '#platform';
import type { Network } from '../backend/network.js';
import { fromRecord, invalid, toRecord, type TuttiError, type ErrorRecord } from '../errors.js';
import { show } from '../wording.js';
import { abortedError, absentError, endedError, type Bootstrap } from './bootstrap.js';
import type { Settings } from './settings.js';
import { ThreadTable, worksOnce, type Registration, type TicketParts } from './ticket-parts.js';

/** `join` counts the rank's calls of `init`, so that a message for a later or an abandoned one is not misread. */
interface Message {
  readonly join: number;
  readonly from: number;
  readonly value?: unknown;
  readonly error?: ErrorRecord;
}

const CHECK_MS = 20;

/** The messages that have come by a ticket's ports. It outlives one `init`, as a launcher's ticket does. */
class Inbox {
  messages: Message[] = [];
  readonly listeners = new Set<() => void>();

  constructor(ports: readonly MessagePort[]) {
    for (const port of ports) {
      port.onmessage = ({ data }: MessageEvent<Message>): void => {
        this.messages.push(data);
        for (const listener of this.listeners) listener();
      };
      (port as { unref?(): void }).unref?.();
    }
  }
}

const inboxes = new WeakMap<object, Inbox>();

function checkTicket(ticket: unknown): TicketParts {
  const { size = 0, threadTable, ports } = (ticket ?? {}) as Partial<TicketParts>;
  if (threadTable?.byteLength === ThreadTable.bytes(size) && ports?.every((port) => port instanceof MessagePort))
    return ticket as TicketParts;
  throw invalid(
    `init: \`ticket\` must come from createThreadGroup and be posted with \`ticket.transfer\`, but is ${show(ticket)}.`,
  );
}

export class ThreadBootstrap implements Bootstrap {
  readonly rank: number;
  readonly size: number;
  readonly localRank: number;
  readonly placement = 'threads';
  network: Network | undefined;
  private registration: Registration | undefined;
  private readonly ticket: TicketParts;
  private readonly threadTable: ThreadTable;
  private readonly inbox: Inbox;
  private readonly join: number;
  private readonly deadline: number;

  static async open(ticket: unknown, settings: Settings): Promise<ThreadBootstrap> {
    const bootstrap = new ThreadBootstrap(ticket, settings);
    bootstrap.registration = await platform.registerThread?.(bootstrap.ticket);
    bootstrap.network = bootstrap.registration?.network;
    return bootstrap;
  }

  private constructor(
    ticket: unknown,
    private readonly settings: Settings,
  ) {
    this.ticket = checkTicket(ticket);
    this.rank = this.localRank = this.ticket.rank;
    this.size = this.ticket.size;
    for (const name of ['rank', 'size'] as const) {
      if ((settings[name] ?? this[name]) === this[name]) continue;
      throw invalid(
        `init: \`${name}\` is ${settings[name]}, but this thread's ticket says ${this[name]}. Leave it out.`,
      );
    }
    if (this.size > 1 && this.ticket.ports.length === 0)
      throw invalid(
        'init: this thread replaces a lost rank, so it can only join. Leave `join` and TUTTI_JOIN as they are.',
      );
    this.threadTable = new ThreadTable(this.ticket.threadTable);
    this.join = this.threadTable.join(this.rank);
    if (this.join > 1 && worksOnce(this.ticket)) {
      throw invalid(
        `init: the \`ticket\` of rank ${this.rank} was already used. Make new ones with createThreadGroup.`,
      );
    }
    this.inbox = inboxes.get(this.ticket) ?? new Inbox(this.ticket.ports);
    inboxes.set(this.ticket, this.inbox);
    this.deadline = platform.now() + settings.joinTimeoutMs;
  }

  get origin(): TicketParts {
    return this.ticket;
  }

  hasExited(rank: number): boolean {
    return this.threadTable.hasExited(rank);
  }

  async exchange<T>(value: T): Promise<T[]> {
    if (this.rank !== 0) {
      this.post({ value });
      return (await this.receive([0]))[0] as T[];
    }
    const values = [value, ...((await this.receive(this.ticket.ports.map((_, i) => i + 1))) as T[])];
    this.post({ value: values });
    return values;
  }

  private post(message: Pick<Message, 'value' | 'error'>): void {
    for (const port of this.ticket.ports) port.postMessage({ ...message, join: this.join, from: this.rank });
  }

  /** Resolves to the next value from each of `ranks`. */
  private receive(ranks: readonly number[]): Promise<unknown[]> {
    const { inbox, settings } = this;
    return new Promise((resolve, reject) => {
      let suspicion: TuttiError | undefined;
      const next = (from: number): Message | undefined =>
        inbox.messages.find((message) => message.join === this.join && message.from === from);
      const end = (): void => {
        clearInterval(timer);
        inbox.listeners.delete(read);
      };
      const read = (): void => {
        const messages = ranks.map(next);
        const error = messages.find((message) => message?.error !== undefined)?.error;
        if (error === undefined && messages.includes(undefined)) return;
        end();
        inbox.messages = inbox.messages.filter((message) => !messages.includes(message));
        if (error === undefined) resolve(messages.map((message) => message!.value));
        else reject(fromRecord(error));
      };
      // Trouble counts only on a second look, which lets in a message that was sent just before it.
      const timer = setInterval(() => {
        const trouble = this.trouble(ranks.filter((from) => next(from) === undefined));
        if (trouble !== undefined && (suspicion !== undefined || settings.signal?.aborted)) {
          end();
          reject(trouble);
        }
        suspicion = trouble;
      }, CHECK_MS);
      inbox.listeners.add(read);
      read();
    });
  }

  private trouble(awaited: readonly number[]): TuttiError | undefined {
    const { signal, joinTimeoutMs } = this.settings;
    if (signal?.aborted) return abortedError(this.rank, signal);
    const absent = Array.from({ length: this.size }, (_, rank) => rank).filter(
      (rank) => this.threadTable.joins(rank) < this.join,
    );
    const ended = [...new Set([...absent, ...awaited])].filter((rank) => this.hasExited(rank)).sort((a, b) => a - b);
    if (ended.length > 0) return endedError(ended);
    return platform.now() < this.deadline
      ? undefined
      : absentError(absent.length > 0 ? absent : awaited, this.size, joinTimeoutMs);
  }

  finish(error?: TuttiError): void {
    if (error !== undefined) this.post({ error: toRecord(error) });
  }

  release(): void {
    const { ticket } = this;
    this.registration?.leave();
    if (worksOnce(ticket)) for (const port of [ticket.exitPort, ...ticket.ports]) port?.close();
  }
}
