/**
 * The agreement round over notes, for a link with no engine of its own: an allgather of every rank's statement,
 * with short inputs attached. Small worlds send to every peer; large ones double what they hold each step (Bruck).
 */
import { platform } from '#platform';
import { DESCRIPTOR_WORDS, type Engine, type EngineCall, type Outcome, type Statement } from '../backend/engine.js';
import { agree } from '../calls/descriptor.js';
import { bytesOf, NO_BYTES } from '../data/arrays.js';
import { scalarOf, scalesFor } from '../ops/scales.js';
import { SMALL_WORLD } from '../schedules/selection.js';
import type { Context } from './context.js';
import { NoteKind, type Note } from './notes.js';

/** What may ride with one round, over all ranks. */
const INLINE_BYTES = 128 * 1024;
/** An entry is the lengths of its detail and payload, the descriptor, then those two, each padded to a word. */
const FIXED_BYTES = 8 + 4 * DESCRIPTOR_WORDS;
const padded = (bytes: number): number => (bytes + 3) & ~3;

interface Entry extends Statement {
  readonly payload: Uint8Array;
  readonly whole: Uint8Array;
}

function readEntry({ buffer, byteOffset }: Uint8Array, at: number): Entry {
  const start = byteOffset + at;
  const words = new Int32Array(buffer, start, 2 + DESCRIPTOR_WORDS);
  const payloadAt = FIXED_BYTES + padded(words[0]);
  return {
    descriptor: words.subarray(2),
    detail: words[0] === 0 ? NO_BYTES : new Uint8Array(buffer, start + FIXED_BYTES, words[0]),
    payload: new Uint8Array(buffer, start + payloadAt, words[1]),
    whole: new Uint8Array(buffer, start, payloadAt + padded(words[1])),
  };
}

/** A peer can be one round ahead and no more, so two of these alternate. */
class Round {
  entries: (Entry | undefined)[] = [];
  arrived = 0;
  blocks: Uint8Array[] = [];
}

export class MessageAgreement implements Engine {
  readonly inlineBytes: number;
  readonly sharesHeap = false;
  private readonly rounds = [new Round(), new Round()];
  private current = this.rounds[0];
  private parity = 0;
  /** In a large world, the distance of the next step. */
  private distance = 0;
  /** A round ends only once this rank's notes are on their way, or peers would wait for as long as it then computes. */
  private unsent = 0;

  constructor(private readonly context: Context) {
    this.inlineBytes = Math.floor(INLINE_BYTES / context.size);
  }

  begin(call: EngineCall, round: number): void {
    const { context } = this;
    const { rank, size } = context;
    const { descriptor, detail, algorithm } = call.plan;
    this.clear(this.current);
    this.parity = round % 2;
    this.current = this.rounds[this.parity];
    const payload = algorithm === 'inline' && call.input !== undefined ? bytesOf(call.input) : NO_BYTES;
    const block = this.borrow(this.current, FIXED_BYTES + padded(detail.length) + padded(payload.length));
    const words = new Int32Array(block.buffer, block.byteOffset, 2 + DESCRIPTOR_WORDS);
    words[0] = detail.length;
    words[1] = payload.length;
    words.set(descriptor, 2);
    const own = (this.current.entries[rank] = readEntry(block, 0));
    if (detail.length > 0) own.detail.set(detail);
    platform.copy(own.payload, payload);
    this.current.arrived++;
    this.distance = size > SMALL_WORLD ? 1 : size;
    if (size <= SMALL_WORLD) for (let i = 1; i < size; i++) this.send((rank + i) % size, 1, own.whole);
  }

  receive({ a: parity, b: firstOwner, c: count, body }: Note): void {
    const round = this.rounds[parity];
    const block = this.borrow(round, body.length);
    platform.copy(block, body);
    for (let i = 0, at = 0; i < count; i++) {
      const entry = (round.entries[(firstOwner + i) % this.context.size] = readEntry(block, at));
      at += entry.whole.length;
    }
    round.arrived += count;
    this.context.advance();
  }

  advance(call: EngineCall): Outcome {
    const { size } = this.context;
    while (this.distance < size && this.passOn()) this.distance *= 2;
    if (this.current.arrived < size || this.distance < size || this.unsent > 0) return 'waiting';
    const entries = this.current.entries as Entry[];
    if (!agree(entries, call.plan.balanced)) return 'mismatch';
    if (call.plan.algorithm !== 'inline') return 'agreed';
    this.combine(call, entries);
    return 'done';
  }

  /** Sends the next step's entries, if all of them are here. */
  private passOn(): boolean {
    const { rank, size } = this.context;
    const count = Math.min(this.distance, size - this.distance);
    const entries = Array.from({ length: count }, (_, i) => this.current.entries[(rank + i) % size]);
    if (!entries.every((entry) => entry !== undefined)) return false;
    const body = new Uint8Array(entries.reduce((total, { whole }) => total + whole.length, 0));
    entries.reduce((at, { whole }) => (body.set(whole, at), at + whole.length), 0);
    this.send((rank - this.distance + size) % size, count, body);
    return true;
  }

  private send(to: number, count: number, body: Uint8Array): void {
    this.unsent++;
    this.context.post(to, NoteKind.Statements, this.parity, this.context.rank, count, body, this.sent);
  }

  private readonly sent = (): void => {
    if (--this.unsent === 0) this.context.advance();
  };

  private combine({ plan, output }: EngineCall, entries: readonly Entry[]): void {
    const { collective, type, kernel, firstSource, endSource } = plan;
    const bytes = plan.count * type.bytes;
    if (output === undefined || bytes === 0 || firstSource === endSource) return;
    const { rank, size, link } = this.context;
    const from = entries.slice(firstSource, endSource);
    const sources = from.map(({ payload }) =>
      collective.splitsInput ? payload.subarray(rank * bytes, (rank + 1) * bytes) : payload,
    );
    const target = bytesOf(output);
    if (kernel === undefined) {
      sources.forEach((source, i) => platform.copy(target.subarray(i * bytes, (i + 1) * bytes), source));
    } else {
      const scales = kernel === 'preMulSum' ? scalesFor(type, from.map(scalarOf)) : undefined;
      link.memory.fold({ dtype: type.name, op: kernel, prefixes: false, ranks: size, scales }, sources, [target]);
    }
  }

  private borrow(round: Round, bytes: number): Uint8Array {
    const block = this.context.link.memory.borrow(bytes);
    round.blocks.push(block);
    return block;
  }

  private clear(round: Round): void {
    for (const block of round.blocks) this.context.link.memory.giveBack(block);
    round.entries = [];
    round.blocks = [];
    round.arrived = 0;
  }

  statement(rank: number): Statement {
    return this.current.entries[rank]!;
  }

  hasArrived(rank: number): boolean {
    return this.current.entries[rank] !== undefined;
  }

  halt(): boolean {
    return true;
  }

  close(): void {
    for (const round of this.rounds) this.clear(round);
  }
}
