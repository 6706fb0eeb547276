/** An agreement round of the backend's own. Every rank sends its statement, and any data that the engine runs, to all. */
import { COMPARED_WORDS, DESCRIPTOR_WORDS } from '@tutti/core/backend';
import type { Engine, EngineCall, EngineMaker, Outcome, Route, Statement } from '@tutti/core/backend';
import { join, type Frames } from './frames.js';
import { memory } from './memory.js';

type Entry = Statement & { readonly data: Uint8Array };
/** By round, then by rank. */
type Inbox = Map<number, Entry[]>;

const bytesOf = (view: ArrayBufferView): Uint8Array => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
const isEngines = ({ plan }: EngineCall): boolean => plan.algorithm === 'inline' || plan.algorithm === 'shared-heap';

class OwnEngine implements Engine {
  readonly inlineBytes = 512;
  private round = 0;
  private unsent = 0;

  constructor(
    readonly sharesHeap: boolean,
    private readonly frames: Frames,
    private readonly route: Route,
    private readonly seats: readonly number[],
    private readonly inbox: Inbox,
    readonly close: () => void,
  ) {}

  begin(call: EngineCall, round: number): void {
    const { descriptor, detail } = call.plan;
    const body = [bytesOf(descriptor), detail, ...(isEngines(call) && call.input ? [bytesOf(call.input)] : [])];
    this.inbox.delete(this.round);
    this.round = round;
    this.route.members.forEach((member, to) => {
      const numbers = [this.seats[to], round, 256 * this.route.rank + detail.length];
      if (to === this.route.rank) return this.frames.on.statement!(member, numbers, join(body));
      this.unsent++;
      this.frames.send(member, 'statement', numbers, body, () => this.unsent--);
    });
  }

  beginAgain(call: EngineCall, round: number): Outcome {
    this.begin(call, round);
    return this.advance(call);
  }

  advance(call: EngineCall): Outcome {
    if (this.unsent > 0 || !this.route.members.every((_, rank) => this.hasArrived(rank))) return 'waiting';
    const entries = this.inbox.get(this.round)!;
    const agrees = (word: number): boolean =>
      word < COMPARED_WORDS
        ? entries.every(({ descriptor }) => descriptor[word] === entries[0].descriptor[word])
        : !call.plan.balanced || entries.reduce((sum, { descriptor }) => (sum + descriptor[word]) | 0, 0) === 0;
    for (let word = 0; word < DESCRIPTOR_WORDS; word++) if (!agrees(word)) return 'mismatch';
    if (!isEngines(call)) return 'agreed';
    this.combine(call, entries.slice(call.plan.firstSource, call.plan.endSource));
    return 'done';
  }

  private combine({ plan, output }: EngineCall, entries: Entry[]): void {
    const { rank, members } = this.route;
    const bytes = plan.count * plan.type.bytes;
    if (output === undefined || bytes === 0 || entries.length === 0) return;
    const start = plan.collective.splitsInput ? rank * bytes : 0;
    const blocks = entries.map(({ data }) => data.subarray(start, start + bytes));
    if (plan.kernel === undefined) return bytesOf(output).set(join(blocks));
    const scales = join(entries.map(({ descriptor }) => bytesOf(descriptor.subarray(COMPARED_WORDS))));
    const spec = { dtype: plan.type.name, op: plan.kernel, prefixes: false, ranks: members.length, scales };
    memory.fold(spec, blocks, [bytesOf(output)]);
  }

  statement(rank: number): Statement {
    return this.inbox.get(this.round)![rank];
  }

  hasArrived(rank: number): boolean {
    return this.inbox.get(this.round)?.[rank] !== undefined;
  }

  halt(): boolean {
    return true;
  }
}

/** With `sharesHeap`, the engines take calls of any length whole. */
export function enginesOver(frames: Frames, sharesHeap: boolean): EngineMaker {
  const inboxes = new Map<number, Inbox>();
  let lastSeat = 0;

  frames.on.statement = (_, [seat, round, rankAndDetail], body) => {
    const [detailAt, inbox] = [4 * DESCRIPTOR_WORDS, inboxes.get(seat)];
    const dataAt = detailAt + (rankAndDetail % 256);
    const entries = inbox?.get(round) ?? [];
    entries[rankAndDetail >> 8] = {
      descriptor: new Int32Array(body.buffer, 0, DESCRIPTOR_WORDS),
      detail: body.subarray(detailAt, dataAt),
      data: body.subarray(dataAt),
    };
    inbox?.set(round, entries);
  };

  return {
    reserve: () => (inboxes.set(++lastSeat, new Map()), lastSeat),
    open(route, seats) {
      const seat = seats[route.rank];
      return new OwnEngine(sharesHeap, frames, route, seats, inboxes.get(seat)!, () => inboxes.delete(seat));
    },
  };
}
