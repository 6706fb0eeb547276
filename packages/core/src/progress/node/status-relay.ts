/**
 * Brings `tutti status` the reports of other hosts. A progress thread does it, so that no rank need attend.
 *
 * A question floods the world from neighbour to neighbour, and each answer returns the way that its question came. Only
 * neighbours are always connected. Dialling any other rank could find it stopped or gone, and that would fail the job.
 */
import { randomInt } from 'node:crypto';
import { createServer, type Server, type Socket } from 'node:net';
import type { Transport } from '../../backend/parts.js';
import { NoteKind, writeHead, type Note } from '../../runtime/notes.js';
import { orNothing, StatusFolder, type Report } from '../../status/node/files.js';

enum Step {
  Question,
  Answer,
}

/** A relay remembers where this many questions came from. */
const MOST_QUESTIONS = 64;
const NO_BYTES = new Uint8Array(0);

export interface RelayPlace {
  readonly rank: number;
  readonly neighbours: readonly number[];
  readonly localRanks: readonly number[];
}

export class StatusRelay {
  /** For each recent question, the neighbour or the command that asked it. */
  private readonly askers = new Map<number, number | Socket>();
  private readonly sockets = new Set<Socket>();
  private readonly folder = orNothing(() => new StatusFolder());
  private readonly server: Server = createServer((socket) => this.accept(socket));

  constructor(
    private readonly world: string,
    private readonly place: RelayPlace,
    private readonly transport: Pick<Transport, 'post'>,
  ) {
    this.server.on('error', () => undefined).unref();
    orNothing(() => this.folder && this.server.listen(this.folder.socketOf(world, place.rank)));
  }

  /** It answers only once it has been written to, since on Windows other users may read a pipe but not write to it. */
  private accept(socket: Socket): void {
    this.sockets.add(socket);
    socket.on('error', () => undefined).on('close', () => this.sockets.delete(socket));
    socket.once('data', () => this.passOn(randomInt(2 ** 47), socket)).unref();
  }

  receive(from: number, { a: step, c: question, body }: Note): void {
    if ((step as Step) === Step.Answer) return this.answer(question, body);
    if (this.askers.has(question)) return;
    this.passOn(question, from);
    for (const report of this.ownReports()) this.answer(question, Buffer.from(`${JSON.stringify(report)}\n`));
  }

  private passOn(question: number, asker: number | Socket): void {
    const { askers } = this;
    askers.set(question, asker);
    if (askers.size > MOST_QUESTIONS) askers.delete(askers.keys().next().value!);
    for (const to of this.place.neighbours) if (to !== asker) this.post(to, Step.Question, question, NO_BYTES);
  }

  /** This rank's report, and those of its host's next ranks for as long as they are stopped and cannot answer. */
  private *ownReports(): Generator<Report> {
    const { rank, localRanks } = this.place;
    const first = localRanks.indexOf(rank);
    for (let i = 0; i < localRanks.length; i++) {
      const report = this.folder?.read(this.world, localRanks[(first + i) % localRanks.length]);
      if (report === undefined || report.state === 'exited') continue;
      if (i > 0 && report.state !== 'stopped') return;
      yield report;
    }
  }

  private answer(question: number, line: Uint8Array): void {
    const asker = this.askers.get(question);
    if (typeof asker === 'number') this.post(asker, Step.Answer, question, line);
    else asker?.write(Uint8Array.from(line));
  }

  private post(to: number, step: Step, question: number, body: Uint8Array): void {
    this.transport.post(to, 0, writeHead(NoteKind.Status, 0, step, 0, question), body);
  }

  close(): void {
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }
}
