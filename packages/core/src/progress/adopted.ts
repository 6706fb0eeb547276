/** A communicator as its rank's progress thread has it: its collectives, its long messages and its windows. */
import type { Done, Route } from '../backend/link.js';
import type { CarryingMemory, Streams } from '../backend/parts.js';
import { Runnable, type Blueprint } from '../runtime/calls/blueprint.js';
import { viewAs } from '../data/arrays.js';
import { DTYPES, TYPES } from '../data/dtypes.js';
import { toRecord, TuttiError } from '../errors.js';
import { Event } from '../transport/thread/protocol.js';
import type { Staging } from '../transport/thread/staging.js';
import { offerNumberOf } from '../messages/operations.js';
import { OUTCOMES, statementFrom, statementRecord, type StatementRecord } from '../runtime/engine-records.js';
import { NoteKind, writeHead, type Note } from '../runtime/notes.js';
import type { Participant } from '../runtime/participant.js';
import { PipelinedCall, Pipeline } from '../runtime/pipeline.js';
import { Hosts } from '../schedules/hosts.js';
import { Server } from '../windows/server.js';
import { messageOf } from '../wording.js';
import { LongMessages } from './long-messages.js';
import type { Outbox } from './outbox.js';

/** What all of a thread's communicators share. */
export interface ThreadResources {
  readonly streams: Streams;
  readonly memory: CarryingMemory;
  readonly staging: Staging;
  readonly outbox: Outbox;
  readonly words: Int32Array;
}

export interface PlanRecord extends StatementRecord {
  readonly slot: number;
  readonly blueprint: Blueprint;
}

export class Adopted implements Participant {
  readonly rank: number;
  readonly size: number;
  readonly hosts: Hosts | undefined;
  readonly streams: Streams;
  readonly memory: CarryingMemory;
  readonly notes = this;
  readonly messages: LongMessages;
  error: TuttiError | undefined = undefined;
  bytesSent = 0;
  bytesReceived = 0;
  private readonly id: number;
  private readonly rankOf: ReadonlyMap<number, number>;
  private readonly pipeline: Pipeline;
  private readonly plans: Runnable[] = [];
  private readonly windows = new Map<number, Server>();
  private onStatements!: (from: number, note: Note) => void;
  private isAdvancing = false;
  private needsStep = false;

  /** `starts` has the first rank of each host, if the communicator has `Hosts`. */
  constructor(
    readonly route: Route,
    starts: readonly number[] | undefined,
    private readonly resources: ThreadResources,
  ) {
    this.rank = route.rank;
    this.size = route.members.length;
    this.id = route.contexts[route.rank];
    this.hosts = starts && new Hosts(starts);
    this.streams = resources.streams;
    this.memory = resources.memory;
    this.rankOf = new Map(route.members.map((member, rank) => [member, rank]));
    this.pipeline = new Pipeline(this, (call) => this.ended(call));
    this.messages = new LongMessages(this, resources.outbox, resources.staging);
  }

  on(_: readonly NoteKind[], listener: Adopted['onStatements']): void {
    this.onStatements = listener;
  }

  post(to: number, kind: NoteKind, a: number, b: number, c: number, body: Uint8Array, done?: Done): void {
    const { members, contexts } = this.route;
    this.streams.post(members[to], contexts[to], writeHead(kind, this.id, a, b, c), body, done);
  }

  /** Handles a note if it is one for the progress thread. Returns false if the rank must get it. */
  receive(worldRank: number, note: Note): boolean {
    const from = this.rankOf.get(worldRank);
    if (from === undefined || this.error !== undefined) return note.kind === NoteKind.Statements;
    try {
      if (note.kind === NoteKind.Statements) this.onStatements(from, note);
      else if (note.kind === NoteKind.Grant) return this.messages.granted(from, note);
      else if (note.kind === NoteKind.WindowRequest) return this.serve(from, note);
      else if (note.kind === NoteKind.Offer) this.messages.offered(from, offerNumberOf(note.body), note);
    } catch (thrown) {
      this.failFrom(`a message from rank ${from}`, thrown);
      return true;
    }
    return note.kind === NoteKind.Statements;
  }

  private serve(from: number, note: Note): boolean {
    const server = this.windows.get(note.a);
    if (server !== undefined) this.post(from, NoteKind.WindowReply, note.a, 0, 0, server.serve(note));
    return server !== undefined;
  }

  /** Starts to serve a window's part. Without `part`, stops serving that window. */
  expose(id: number, typeId: number, part: Uint8Array | undefined): void {
    const type = TYPES[DTYPES[typeId]];
    if (part === undefined) this.windows.delete(id);
    else this.windows.set(id, new Server(type, viewAs(type, part), this.memory, this.resources.words));
  }

  learn({ slot, blueprint, ...record }: PlanRecord): void {
    const { descriptor, detail } = statementFrom(record);
    this.plans[slot] = new Runnable(blueprint, descriptor, detail, this);
  }

  call(reply: number, slot: number, round: number, isWhole: boolean, input?: Uint8Array, output?: Uint8Array): void {
    const call = new PipelinedCall(this.plans[slot], input, output, round, isWhole);
    call.reply = reply;
    this.pipeline.add(call);
    this.advance();
  }

  private ended({ reply, outcome, statements }: PipelinedCall): void {
    const { bytesSent, bytesReceived } = this;
    this.bytesSent = 0;
    this.bytesReceived = 0;
    this.resources.outbox.reply(
      reply,
      OUTCOMES.indexOf(outcome),
      bytesSent,
      bytesReceived,
      statements?.map(statementRecord),
    );
  }

  arrivals(flags: Uint8Array): void {
    for (const rank of this.pipeline.arrivals()) flags[rank] = 1;
  }

  /** A transfer that ends at once calls this method again from inside it. The loop then takes another step. */
  advance(): void {
    this.needsStep = true;
    if (this.isAdvancing) return;
    this.isAdvancing = true;
    try {
      while (this.needsStep && this.error === undefined) {
        this.needsStep = false;
        if (this.pipeline.step()) this.needsStep = true;
      }
    } catch (thrown) {
      this.failFrom('a collective', thrown);
    }
    this.isAdvancing = false;
  }

  /** Reports a failure to the rank, which then tells its peers and cancels the communicator on this thread. */
  fail(error: TuttiError): void {
    if (this.error !== undefined) return;
    this.error = error;
    this.resources.outbox.report(Event.Failed, this.id, toRecord(error));
  }

  failFrom(what: string, cause: unknown): void {
    const message = `rank ${this.rank} failed in ${what}: ${messageOf(cause)}`;
    this.fail(new TuttiError('ERR_ABORTED', message, { ranks: [this.rank] }));
  }

  /** The transport must already have cancelled the communicator's transfers. */
  close(): void {
    this.error ??= new TuttiError('ERR_CLOSED', 'the communicator is closed.');
    this.pipeline.close();
    this.messages.close();
  }
}
