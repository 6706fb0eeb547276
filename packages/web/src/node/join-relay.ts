/**
 * Relays a visitor's talk with the member that admits it. The member hears only what the protocol allows at that moment,
 * written anew by the gateway. The visitor never hears what a member tells a process of the job.
 */
import { TuttiError } from '@tutti/core';
import { PROTOCOL_VERSION } from '@tutti/core/gateway';
import {
  messageOf,
  type AskToJoin,
  type Endpoint,
  type JobSearch,
  type MemberConnection,
  type ToJoiner,
  type ToMember,
} from '@tutti/core/internal';
import type { ToVisitor } from '../protocol.js';
import { demand } from './garbage.js';

/** A search that takes this long is reported to whoever runs the gateway, as its reason is not for visitors. */
const WARN_AFTER_MS = 10_000;

/** What a relay needs of its gateway. */
export interface JobAccess {
  search(): JobSearch;
  warn(message: string): void;
}

interface Visitor {
  tell(news: ToVisitor): void;
  refuse(why: string): void;
}

export class JoinRelay {
  /** Stands in for the visitor among the job's processes. It is present once a member has invited the visitor. */
  endpoint: Endpoint | undefined;
  hasAsked = false;
  private readonly left = new AbortController();
  private member: { readonly connection: MemberConnection; readonly endpoint: Endpoint } | undefined;
  /** How many messages of each kind the member has asked for, and has yet to get. */
  private readonly due = { ready: 0, pong: 0, entry: 0 };

  constructor(
    private readonly job: JobAccess,
    private readonly visitor: Visitor,
  ) {}

  fromVisitor(message: ToMember): void {
    if ('join' in message) return this.join(message.join.version);
    const kind = message.type ?? 'entry';
    demand(Object.hasOwn(this.due, kind) && this.due[kind] > 0, 'it spoke out of turn');
    this.due[kind]--;
    const { connection, endpoint } = this.member!;
    if (message.type === 'ready') connection.send({ type: 'ready' });
    else if (message.type === 'pong')
      connection.send({ type: 'pong', info: { endpoint: endpoint.info(true), localRank: 0 } });
    else if ('error' in message) connection.send({ error: { ...message.error, ranks: [] } });
    else connection.send({ value: (message as { value?: unknown }).value });
  }

  close(): void {
    this.left.abort();
    this.member?.connection.close();
  }

  private join(version: number): void {
    demand(!this.hasAsked && Number.isInteger(version), 'it may ask to join once, with a version');
    this.hasAsked = true;
    if (version !== PROTOCOL_VERSION)
      return this.visitor.refuse('its release of Tutti is not that of the gateway. Reload the page.');
    this.relay().catch((thrown: unknown) => {
      if (this.left.signal.aborted) return;
      this.job.warn(`the gateway cannot use its job: ${messageOf(thrown)}`);
      this.visitor.refuse("the gateway cannot use its job. The server's warning says why.");
    });
  }

  private async relay(): Promise<void> {
    const answers = new WeakMap<MemberConnection, Extract<ToJoiner, { type: 'job' }>>();
    const ask: AskToJoin = async (connection) => {
      connection.send({ join: { version: PROTOCOL_VERSION } });
      const answer = await connection.receive();
      if (answer?.type === 'refused') throw new TuttiError(answer.error.code, answer.error.message);
      if (answer?.type === 'job') answers.set(connection, answer);
      return answers.has(connection);
    };
    const search = this.job.search();
    const timer = setTimeout(
      () => this.job.warn(`visitors are waiting at the gateway. ${search.obstacle}.`),
      WARN_AFTER_MS,
    );
    const found = await search.find(ask, this.left.signal).finally(() => clearTimeout(timer));
    const { connection } = found;
    const passOn = async (): Promise<void> => {
      const { name, backend, jobInfo } = answers.get(connection)!;
      const endpoint = found.makeEndpoint(jobInfo);
      this.member = { connection, endpoint };
      this.due.ready = 1;
      this.visitor.tell({ type: 'member', message: { type: 'job', name, backend, jobInfo: endpoint.info(true) } });
      for (let message = await connection.receive(); message !== undefined; message = await connection.receive())
        this.fromMember(message);
      this.visitor.tell({ type: 'left' });
    };
    await connection.closeOnAbort(this.left.signal, passOn()).finally(() => connection.close());
  }

  private fromMember(message: ToJoiner): void {
    const { connection, endpoint } = this.member!;
    if (message.type === 'ping') this.due.pong++;
    if (message.type === undefined) this.due.entry++;
    if (message.type === 'invite') {
      this.endpoint = endpoint;
      // It owes its first value, and may report a failure without waiting for an answer.
      this.due.entry += 2;
    }
    this.visitor.tell({ type: 'member', message });
    // A visitor that may have spoilt an attempt must not spoil the next too.
    if (message.type === 'retry' && message.error !== undefined) connection.close();
  }
}
