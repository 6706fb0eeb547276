/** One call of a C function: its arguments are checked, it runs, and what it made or ended is recorded. */
import type { Addon, Word } from './addon.js';
import { hold } from './buffers.js';
import { Decoder } from './decoder.js';
import { evaluate, Encoder, MAX_LIST_LENGTH, type Values } from './encoder.js';
import type { Resource } from './handle.js';
import { allocateBlock, type Block, type Scratch } from './scratch.js';
import { sizeOf, type Signature, type Slot, type Table } from './table.js';

/** What a call needs of its library. */
export interface OpenLibrary {
  readonly addon: Addon;
  readonly table: Table;
  readonly id: number;
  readonly scratch: Scratch;
  symbol(name: string): (...words: Word[]) => Word;
  failure(name: string, status: number): Error;
}

export class Call {
  private readonly encoder: Encoder;
  private readonly outputs: [Slot, Block][] = [];
  private stream = 0;

  constructor(
    private readonly library: OpenLibrary,
    private readonly name: string,
    private readonly signature: Signature,
    private readonly values: Record<string, unknown>,
  ) {
    library.scratch.reset();
    this.encoder = new Encoder(library, name);
  }

  run(): unknown {
    const { library, name, signature, encoder, values } = this;
    const symbol = library.symbol(name);
    const words = signature.params.map((slot) => this.encode(slot));
    for (const [holds, problem] of signature.requires ?? [])
      if (!evaluate(holds, values)) throw encoder.refuse(problem);
    for (const resource of encoder.released) this.moveBuffersToParent(resource);
    const printed = signature.params.findIndex(({ role }) => role === 'printed');
    if (printed >= 0) {
      this.stream = library.addon.openStream();
      words[printed] = this.stream;
    }

    const returned = symbol(...words);
    const text = this.stream === 0 ? undefined : library.addon.closeStream(this.stream);
    // A library may have freed an object even though it reports a failure.
    for (const resource of encoder.released) resource.end();
    if (this.isFailure(returned)) throw library.failure(name, Number(returned));
    return text ?? this.decode(returned);
  }

  private encode(slot: Slot): Word {
    const { encoder, values } = this;
    const { table, scratch } = this.library;
    const { name, shape, role } = slot;
    if (role === 'printed') return 0;
    if (role !== 'out' && role !== 'inout' && role !== 'late') {
      // The formulas of later slots may refer to a value that the caller does not give.
      if (role !== undefined) values[name] = encoder.valueOf(slot, values) ?? 0;
      return encoder.word(shape, values[name], name, values);
    }
    let block: Block;
    if (shape.kind === 'list') {
      const count = Number(evaluate(shape.count!, values));
      if (!(Number.isInteger(count) && count >= 0 && count <= MAX_LIST_LENGTH)) {
        throw encoder.refuse(
          `the length of \`${name}\` must be an integer from 0 to ${MAX_LIST_LENGTH}, but is ${count}`,
        );
      }
      block = scratch.take(Math.max(1, count * sizeOf(shape.of, table)));
    } else if (role === 'late') {
      block = allocateBlock(this.library.addon, sizeOf(shape, table));
    } else {
      block = encoder.layOut(shape, role === 'inout' ? values[name] : undefined, name, values, role);
    }
    this.outputs.push([slot, block]);
    return block.address;
  }

  /** An operation that is released before it has finished goes on using its buffers, so its parent holds them instead. */
  private moveBuffersToParent(resource: Resource): void {
    const { pendingWhile } = resource.rules;
    if (pendingWhile === undefined || this.library.symbol(pendingWhile[0])(resource.address) !== pendingWhile[1])
      return;
    resource.parent!.cleanups.push(...resource.cleanups.splice(0));
  }

  private isFailure(returned: Word): boolean {
    const { result } = this.signature;
    if (result.kind !== 'status') return result.kind === 'statusOrHandle' && returned < 0;
    return (
      !this.library.table.status.successes.includes(returned as number) && !result.also?.includes(returned as number)
    );
  }

  /**
   * One result is returned as it is, and several in an object. The status counts as a result only if the function has no
   * other, or if it reports something besides success.
   */
  private decode(returned: Word): unknown {
    const { encoder, outputs, values } = this;
    const { result } = this.signature;
    const decoder = new Decoder(this.library, encoder.handles, false);
    const results: Record<string, unknown> = {};
    values.result = returned;
    // The numbers are read first, because they include the lengths of the other results.
    for (const numbers of [true, false]) {
      for (const [slot, block] of outputs) {
        if ((slot.shape.kind === 'number') !== numbers) continue;
        results[slot.name] = this.output(decoder, slot, block);
        values[slot.name] = results[slot.name];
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

  private output(decoder: Decoder, { shape, role }: Slot, { view, at }: Block): unknown {
    const values: Values = this.values;
    if (shape.kind === 'list') {
      return decoder.elements(shape.of, view, at, Number((shape.filled ?? shape.count!)(values as never)), values);
    }
    if (role !== 'late') return decoder.read(shape, view, at, values);
    const release = hold(this.library.addon, view);
    this.encoder.handles.at(0)?.cleanups.push(release);
    return () => decoder.read(shape, view, at, values);
  }

  private keepAlive(made: readonly Resource[]): void {
    const { handles, buffers, callbacks } = this.encoder;
    for (const resource of made) {
      const { holdsBuffers, atExit } = resource.rules;
      if (holdsBuffers) for (const view of buffers) resource.cleanups.push(hold(this.library.addon, view));
      if (atExit !== undefined)
        resource.exitEntry = this.library.addon.atExit(this.library.id, atExit, resource.address);
    }
    // An operation that finished within its call has no handle, and is not called back.
    if (this.signature.result.kind === 'statusOrHandle' && made.length === 0) return;
    for (const callback of callbacks)
      callback.activate(made.at(0) ?? (callback.signature.once ? undefined : handles.at(0)));
  }
}
