// Generated from tools/codegen/src/runtime by `npm run codegen`. Do not edit.
/** One call of a C function: its arguments are checked, it runs, and what it made or ended is recorded. */
import { addon, type Word } from './addon.js';
import { hold } from './buffers.js';
import { Decoder } from './decoder.js';
import { attempt, Encoder, MAX_LIST_LENGTH, type Values } from './encoder.js';
import type { Resource } from './handle.js';
import { freshPlace, type Place, type Scratch } from './scratch.js';
import { sizeOf, type Signature, type Slot, type Table } from './table.js';

/** What a call needs of its library. */
export interface Host {
  readonly table: Table;
  readonly id: number;
  readonly scratch: Scratch;
  symbol(name: string): (...words: Word[]) => Word;
  failure(name: string, status: number): Error;
}

export class Call {
  private readonly encoder: Encoder;
  private readonly outputs: [Slot, Place][] = [];
  private stream = 0;

  constructor(
    private readonly host: Host,
    private readonly name: string,
    private readonly signature: Signature,
    private readonly values: Record<string, unknown>,
  ) {
    host.scratch.reset();
    this.encoder = new Encoder(host.table, host.scratch, name);
  }

  run(): unknown {
    const { host, name, signature, encoder, values } = this;
    const symbol = host.symbol(name);
    const words = signature.params.map((slot) => this.encode(slot));
    for (const [holds, problem] of signature.requires ?? []) if (!attempt(holds, values)) throw encoder.refuse(problem);
    for (const resource of encoder.released) this.handOver(resource);
    const printed = signature.params.findIndex(({ role }) => role === 'printed');
    if (printed >= 0) words[printed] = this.stream = addon().openStream();

    const returned = symbol(...words);
    const text = this.stream === 0 ? undefined : addon().closeStream(this.stream);
    // A library may have freed an object even though it reports a failure.
    for (const resource of encoder.released) resource.end();
    if (this.isFailure(returned)) throw host.failure(name, Number(returned));
    return text ?? this.decode(returned);
  }

  private encode(slot: Slot): Word {
    const { encoder, values } = this;
    const { table, scratch } = this.host;
    const { name, shape, role } = slot;
    if (role === 'printed') return 0;
    if (role !== 'out' && role !== 'inout' && role !== 'late') {
      const value = encoder.valueOf(slot, values);
      return encoder.word(shape, role === undefined ? value : (values[name] = value ?? 0), name, values);
    }
    let place: Place;
    if (shape.kind === 'list') {
      const count = Number(attempt(shape.count!, values));
      if (!(Number.isInteger(count) && count >= 0 && count <= MAX_LIST_LENGTH)) {
        throw encoder.refuse(
          `the length of \`${name}\` must be an integer from 0 to ${MAX_LIST_LENGTH}, but is ${count}`,
        );
      }
      place = scratch.take(Math.max(1, count * sizeOf(shape.of, table)));
    } else if (role === 'late') {
      place = freshPlace(sizeOf(shape, table));
    } else {
      place = encoder.place(shape, role === 'inout' ? values[name] : undefined, name, values, role);
    }
    this.outputs.push([slot, place]);
    return place.address;
  }

  /** An operation that is released before it has finished goes on using its buffers. */
  private handOver(resource: Resource): void {
    const { pendingWhile } = resource.rules;
    if (pendingWhile === undefined || this.host.symbol(pendingWhile[0])(resource.address) !== pendingWhile[1]) return;
    resource.parent!.holdings.push(...resource.holdings.splice(0));
  }

  private isFailure(returned: Word): boolean {
    const { result } = this.signature;
    if (result.kind !== 'status') return result.kind === 'statusOrHandle' && returned < 0;
    return !this.host.table.status.successes.includes(returned as number) && !result.also?.includes(returned as number);
  }

  /** One result is returned as it is, and several by their names. A status is one only if it is alone or says something. */
  private decode(returned: Word): unknown {
    const { encoder, outputs, values } = this;
    const { result } = this.signature;
    const decoder = new Decoder(this.host.table, encoder.handles, false);
    const results: Record<string, unknown> = {};
    values.result = returned;
    // Numbers first: the lengths of the other results are among them.
    for (const numbers of [true, false]) {
      for (const [slot, place] of outputs) {
        if ((slot.shape.kind === 'number') === numbers)
          values[slot.name] = results[slot.name] = this.output(decoder, slot, place);
      }
    }
    if (result.kind === 'status') {
      if (outputs.length === 0 || result.also !== undefined) results.result = returned;
    } else if (result.kind !== 'void') {
      const isNumber = result.shape.kind === 'number' || result.shape.kind === 'enum';
      results.result = isNumber ? returned : decoder.follow(result.shape, returned, values);
    }
    this.keepAlive(decoder.made);
    const all = Object.values(results);
    return all.length > 1 ? results : all[0];
  }

  private output(decoder: Decoder, { shape, role }: Slot, { view, at }: Place): unknown {
    const values: Values = this.values;
    if (shape.kind === 'list') {
      return decoder.elements(shape.of, view, at, Number((shape.filled ?? shape.count!)(values as never)), values);
    }
    if (role !== 'late') return decoder.read(shape, view, at, values);
    const letGo = hold(view);
    this.encoder.handles.at(0)?.holdings.push(letGo);
    return () => decoder.read(shape, view, at, values);
  }

  private keepAlive(made: readonly Resource[]): void {
    const { handles, buffers, callbacks } = this.encoder;
    for (const resource of made) {
      const { holdsBuffers, atExit } = resource.rules;
      if (holdsBuffers) for (const view of buffers) resource.holdings.push(hold(view));
      if (atExit !== undefined) resource.exitEntry = addon().atExit(this.host.id, atExit, resource.address);
    }
    // An operation that finished within its call has no handle, and is not called back.
    if (this.signature.result.kind === 'statusOrHandle' && made.length === 0) return;
    for (const callback of callbacks)
      callback.activate(made.at(0) ?? (callback.signature.once ? undefined : handles.at(0)));
  }
}
