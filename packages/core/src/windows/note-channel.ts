/**
 * Reaches a remote part by notes, which the target serves. A request carries the window's number, a `RequestKind` and
 * an offset. Replies come in the order of their requests, so they carry only the window's number.
 */
import { platform } from '#platform';
import { lengthOf } from '../data/getters.js';
import { invalid } from '../errors.js';
import type { Context } from '../runtime/context.js';
import { NoteKind } from '../runtime/notes.js';
import { UPDATES, type Bits, type CellType, type Update } from './cells.js';
import { RequestKind, ENTRY_BYTES, viewOf, type Server } from './server.js';

/** An update that has no handle. Float `add`s and `prod`s cannot be merged exactly, so `times` counts equal ones. */
export interface Post {
  readonly update: Update;
  readonly index: number;
  operand: Bits;
  times: number;
}

/** Each access calls back once the target has applied it. If the communicator fails first, it never calls back. */
export class NoteChannel {
  private readonly awaited: ((reply: Uint8Array) => void)[] = [];

  /** `localServer` is given if the part is this rank's own. */
  constructor(
    private readonly context: Context,
    private readonly window: number,
    private readonly rank: number,
    private readonly cells: CellType | undefined,
    private readonly localServer: Server | undefined,
  ) {}

  get isWaiting(): boolean {
    return this.awaited.length > 0;
  }

  put(offset: number, bytes: Uint8Array, done: () => void): void {
    this.request(RequestKind.Put, offset, bytes, done);
  }

  get(offset: number, into: Uint8Array, done: () => void): void {
    const { length } = into;
    this.request(RequestKind.Get, offset, new Uint8Array(Uint32Array.of(length).buffer), (reply) => {
      if (reply.length !== length) throw invalid(`it has ${reply.length} bytes where ${length} were asked for.`);
      if (lengthOf(into) === length) platform.copy(into, reply);
      done();
    });
  }

  accumulate(update: Update, offset: number, operands: Uint8Array, done: () => void): void {
    this.request(RequestKind.Accumulate + UPDATES.indexOf(update), offset, operands, done);
  }

  update(update: Update, index: number, operand: Bits, expected: Bits, done: (previous: Bits) => void): void {
    const body = this.entries([{ update, index, operand, times: 1 }]);
    this.cells!.write(expected, body, 24);
    this.request(RequestKind.Updates, 0, body, (reply) => done(this.cells!.read(reply, 0)));
  }

  post(posts: readonly Post[], done: () => void): void {
    this.request(RequestKind.Updates, 0, this.entries(posts), done);
  }

  private entries(posts: readonly Post[]): Uint8Array {
    const body = new Uint8Array(posts.length * ENTRY_BYTES);
    const view = viewOf(body);
    posts.forEach(({ update, index, operand, times }, i) => {
      view.setFloat64(i * ENTRY_BYTES, index, true);
      view.setUint32(i * ENTRY_BYTES + 8, UPDATES.indexOf(update), true);
      view.setUint32(i * ENTRY_BYTES + 12, times, true);
      this.cells!.write(operand, body, i * ENTRY_BYTES + 16);
    });
    return body;
  }

  request(kind: RequestKind, offset: number, body: Uint8Array, replied: (reply: Uint8Array) => void): void {
    const { context, localServer } = this;
    if (localServer === undefined) {
      this.awaited.push(replied);
      context.peers.watch(this.rank);
      return context.notes.post(this.rank, NoteKind.WindowRequest, this.window, kind, offset, body);
    }
    // An access to a rank's own part settles only after peers' requests have been served, so that a loop of such
    // accesses cannot starve the peers.
    const reply = localServer.serve({ b: kind, c: offset, body }).slice();
    const finish = (): void => void (context.failure === undefined && replied(reply));
    if (context.link.progress === undefined) return platform.defer(finish);
    context.session.poll();
    finish();
  }

  receive(reply: Uint8Array): void {
    const replied = this.awaited.shift();
    if (replied === undefined) throw invalid('it answers no request.');
    replied(reply);
  }
}
