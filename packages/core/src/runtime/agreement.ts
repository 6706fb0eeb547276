/**
 * The agreement round over notes, for a link with no engine of its own: an allgather of every rank's statement,
 * with short inputs attached. `agreement-route.ts` says who sends what to whom.
 */
import { platform } from '#platform';
import { DESCRIPTOR_WORDS, type Engine, type EngineCall, type Outcome, type Statement } from '../backend/engine.js';
import type { HostMemory } from '../backend/link.js';
import { agree } from '../calls/descriptor.js';
import { scalarOf, scalesFor } from '../calls/scales.js';
import { bytesOf, NO_BYTES } from '../data/arrays.js';
import { hopsOf, type Hop } from './agreement-route.js';
import type { Context } from './context.js';
import { NoteKind, type Note } from './notes.js';

/** The most input that may travel with the statements of one round, over all ranks. */
const INLINE_BYTES = 128 * 1024;
/** An entry is the lengths of its detail and payload, the descriptor, then those two, each padded to a word. */
const FIXED_BYTES = 8 + 4 * DESCRIPTOR_WORDS;
const padded = (bytes: number): number => (bytes + 3) & ~3;

/** A rank's entry, in memory that is kept, with its views, for as long as later rounds bring the same lengths. */
class Entry implements Statement {
  readonly descriptor: Int32Array;
  readonly detail: Uint8Array;
  readonly payload: Uint8Array;

  constructor(
    readonly whole: Uint8Array,
    readonly detailBytes: number,
    readonly payloadBytes: number,
  ) {
    const words = new Int32Array(whole.buffer, whole.byteOffset, 2 + DESCRIPTOR_WORDS);
    const payloadAt = FIXED_BYTES + padded(detailBytes);
    words[0] = detailBytes;
    words[1] = payloadBytes;
    this.descriptor = words.subarray(2);
    this.detail = whole.subarray(FIXED_BYTES, FIXED_BYTES + detailBytes);
    this.payload = whole.subarray(payloadAt, payloadAt + payloadBytes);
  }
}

/** A peer can be one round ahead and no more, so two of these alternate. */
class Round {
  readonly entries: Entry[] = [];
  readonly present: Uint8Array;
  arrived = 0;

  constructor(
    private readonly memory: HostMemory,
    size: number,
  ) {
    this.present = new Uint8Array(size);
  }

  admit(rank: number, detailBytes: number, payloadBytes: number): Entry {
    const old = this.entries[rank] as Entry | undefined;
    if (old?.detailBytes !== detailBytes || old.payloadBytes !== payloadBytes) {
      const whole = this.memory.borrow(FIXED_BYTES + padded(detailBytes) + padded(payloadBytes));
      this.entries[rank] = new Entry(whole, detailBytes, payloadBytes);
      if (old !== undefined) this.memory.giveBack(old.whole);
    }
    this.present[rank] = 1;
    this.arrived++;
    return this.entries[rank];
  }
}

/** Reads one of an entry's two lengths, which are under 2^24. */
const lengthAt = (bytes: Uint8Array, at: number): number => bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16);

export class MessageAgreement implements Engine {
  readonly inlineBytes: number;
  readonly sharesHeap = false;
  private readonly rounds: readonly Round[];
  private current: Round;
  private parity = 0;
  private readonly hops: readonly Hop[];
  private nextHop = 0;
  /**
   * This rank's notes that have not left yet. A round ends only once they all have: if the program went on to compute,
   * peers would wait for them all that time.
   */
  private unsent = 0;

  constructor(private readonly context: Context) {
    this.inlineBytes = Math.floor(INLINE_BYTES / context.size);
    this.rounds = [0, 1].map(() => new Round(context.link.memory, context.size));
    this.current = this.rounds[0];
    this.hops = hopsOf(context.rank, context.size, context.hosts);
    context.notes.on([NoteKind.Statements], (_, note) => this.receive(note));
  }

  begin(call: EngineCall, round: number): void {
    const { rank } = this.context;
    const { descriptor, detail, algorithm } = call.plan;
    this.current.present.fill((this.current.arrived = 0));
    this.parity = round % 2;
    this.current = this.rounds[this.parity];
    const payload = algorithm === 'inline' && call.input !== undefined ? bytesOf(call.input) : NO_BYTES;
    const own = this.current.admit(rank, detail.length, payload.length);
    own.descriptor.set(descriptor);
    if (detail.length > 0) own.detail.set(detail);
    platform.copy(own.payload, payload);
    this.nextHop = 0;
  }

  private receive({ a: parity, b: firstOwner, c: count, body }: Note): void {
    for (let i = 0, at = 0; i < count; i++) {
      const { whole } = this.rounds[parity].admit(
        (firstOwner + i) % this.context.size,
        lengthAt(body, at),
        lengthAt(body, at + 4),
      );
      platform.copy(whole, count === 1 ? body : body.subarray(at, (at += whole.length)));
    }
    this.context.advance();
  }

  advance(call: EngineCall): Outcome {
    const { hops } = this;
    const { size } = this.context;
    while (this.nextHop < hops.length && this.passOn(hops[this.nextHop])) this.nextHop++;
    if (this.current.arrived < size || this.nextHop < hops.length || this.unsent > 0) return 'waiting';
    const { entries } = this.current;
    if (!agree(entries, call.plan.balanced)) return 'mismatch';
    if (call.plan.algorithm !== 'inline') return 'agreed';
    this.combine(call, entries);
    return 'done';
  }

  /** Sends a hop's entries, if all of them are here. */
  private passOn({ to, first, count }: Hop): boolean {
    const { size, notes } = this.context;
    const { entries, present } = this.current;
    let bytes = 0;
    for (let i = 0; i < count; i++) {
      if (present[(first + i) % size] === 0) return false;
      bytes += entries[(first + i) % size].whole.length;
    }
    const body = count === 1 ? entries[first].whole : new Uint8Array(bytes);
    for (let i = 0, at = 0; count > 1 && i < count; i++) {
      const { whole } = entries[(first + i) % size];
      body.set(whole, at);
      at += whole.length;
    }
    this.unsent++;
    notes.post(to, NoteKind.Statements, this.parity, first, count, body, this.sent);
    return true;
  }

  private readonly sent = (): void => {
    if (--this.unsent === 0 && this.current.arrived === this.context.size) this.context.advance();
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

  statement(rank: number): Statement {
    return this.current.entries[rank];
  }

  hasArrived(rank: number): boolean {
    return this.current.present[rank] === 1;
  }

  halt(): boolean {
    return true;
  }

  close(): void {
    for (const { entries } of this.rounds) entries.forEach(({ whole }) => this.context.link.memory.giveBack(whole));
  }
}
