/** Opens a library, and makes a function for each entry of its table. */
import { TuttiError } from '@tutti/core';
import type { Addon, Word } from './addon.js';
import { Call, type OpenLibrary } from './call.js';
import { runQueued } from './callbacks.js';
import { Decoder } from './decoder.js';
import { Encoder, snapshot } from './encoder.js';
import { resourceOf, type Handle } from './handle.js';
import type { NativePackage } from './loader.js';
import { compactAddress } from './numbers.js';
import { Scratch } from './scratch.js';
import type { Signature, Table } from './table.js';

/** A function of the library has returned a status that means failure. Its code is `ERR_NATIVE`. */
export class StatusError extends TuttiError {
  constructor(
    readonly functionName: string,
    readonly status: number,
    /** The header's name for the status. */
    readonly statusName: string,
    text: string,
  ) {
    super('ERR_NATIVE', `${functionName} failed with ${statusName}: ${text}`);
  }
}

/** What every library has besides its functions. */
export interface LibraryBase<Name extends string, Adoptable extends string> {
  /** Whether the library that was loaded has a function. Calling one that it lacks throws `ERR_UNSUPPORTED`. */
  has(name: Name): boolean;
  /** Returns the error for a status that came some other way than as a function's result. */
  errorOf(what: string, status: number): StatusError;
  /** Returns a handle for an object that another library made. Nothing can check that the address is one. */
  adopt<Type extends Adoptable>(type: Type, address: bigint): Handle<Type>;
}

type Bound = (...given: unknown[]) => unknown;

class Library implements OpenLibrary {
  readonly id: number;
  readonly scratch: Scratch;
  readonly functions: Record<string, Bound> = {};
  private readonly symbols = new Map<string, ((...words: Word[]) => Word) | undefined>();

  constructor(
    readonly addon: Addon,
    readonly table: Table,
    private readonly path: string,
  ) {
    this.scratch = new Scratch(addon);
    try {
      this.id = addon.open(path, ...(table.loadsWith ?? ['', '']));
    } catch (cause) {
      throw new TuttiError('ERR_NO_BACKEND', `${table.title} cannot be loaded: ${(cause as Error).message}`, { cause });
    }
    for (const [name, signature] of Object.entries(table.functions)) this.functions[name] = this.bind(name, signature);
  }

  find(name: string): ((...words: Word[]) => Word) | undefined {
    if (!this.symbols.has(name) && Object.hasOwn(this.table.functions, name)) {
      this.symbols.set(name, this.addon.bind(this.id, this.table.functions[name].symbol));
    }
    return this.symbols.get(name);
  }

  symbol(name: string): (...words: Word[]) => Word {
    const symbol = this.symbols.get(name) ?? this.find(name);
    if (symbol !== undefined) return symbol;
    const { title, functions } = this.table;
    throw new TuttiError(
      'ERR_UNSUPPORTED',
      `${this.path} has no symbol ${functions[name].symbol}. It needs a newer ${title}.`,
    );
  }

  failure(name: string, status: number): StatusError {
    const { type, text } = this.table.status;
    const statusName = this.table.enums[type][status] ?? `status ${status}`;
    let explained = 'the library has no text for it';
    try {
      if (name !== text) explained = (this.functions[text](status) as string | null) ?? explained;
    } catch {
      // A stub library fails this call too.
    }
    return new StatusError(name, status, statusName, explained);
  }

  adopt(type: string, address: unknown): unknown {
    const encoder = new Encoder(this, 'adopt');
    if (!this.table.handles[type]?.adoptable) throw encoder.refuse(`no ${type} can be made from an address`);
    const word = encoder.word({ kind: 'number', type: 'u64' }, address, 'address', {});
    return new Decoder(this, [], false).follow({ kind: 'handle', name: type }, compactAddress(BigInt(word)), {});
  }

  private bind(name: string, signature: Signature): Bound {
    const inputs = signature.params.filter(({ role }) => role === undefined || role === 'inout');
    const { addon } = this;
    const { queued } = addon;
    const general: Bound = (...given) => {
      if (given.length > inputs.length) {
        throw new TuttiError(
          'ERR_INVALID_ARGUMENT',
          `${name} takes ${inputs.length} arguments, but got ${given.length}.`,
        );
      }
      const values: Record<string, unknown> = {};
      for (let i = 0; i < inputs.length; i++) values[inputs[i].name] = snapshot(given[i]);
      try {
        return new Call(this, name, signature, values).run();
      } finally {
        if (queued[0] !== 0) runQueued(addon);
      }
    };
    const { params, result, requires } = signature;
    if (params.length !== 1) return general;
    const [{ shape, role }] = params;
    const isNumeric = result.kind === 'value' && (result.shape.kind === 'number' || result.shape.kind === 'enum');
    if (shape.kind !== 'handle' || shape.releases || role !== undefined || requires || !isNumeric) return general;
    // Polling is a function of one handle that gives a number. It has nothing to lay out, so it goes straight to C.
    let symbol: ((word: Word) => Word) | undefined;
    return (handle) => {
      const resource = resourceOf(handle);
      if (resource?.type !== shape.name || !resource.open) return general(handle);
      symbol ??= this.symbol(name);
      const returned = symbol(resource.address);
      if (queued[0] !== 0) runQueued(addon);
      return returned;
    };
  }
}

function loadAddon(owner: NativePackage<Addon>): Addon {
  try {
    return owner.addon();
  } catch (cause) {
    throw new TuttiError('ERR_NO_BACKEND', `${(cause as Error).message}.`, { cause });
  }
}

/** Opens the library at `path` through the addon of `owner`, and returns an object with a method for each of its functions. */
export function openLibrary(owner: NativePackage<Addon>, table: Table, path: unknown): unknown {
  if (typeof path !== 'string' || path === '') {
    throw new TuttiError('ERR_INVALID_ARGUMENT', `the path of ${table.title} must be a string that is not empty.`);
  }
  const library = new Library(loadAddon(owner), table, path);
  return Object.freeze({
    ...library.functions,
    has: (name: string) => library.find(name) !== undefined,
    errorOf: (what: string, status: number) => library.failure(what, status),
    adopt: (type: string, address: unknown) => library.adopt(type, address),
  });
}
