// Generated from tools/codegen/src/runtime by `npm run codegen`. Do not edit.
/** Opaque pointers. Each knows its type, whether it is still open, and what must outlive it. */
import { TuttiError } from '@tutti/core';
import { addon, type Word } from './addon.js';
import type { HandleRules } from './table.js';

/** What the bindings know of a handle. Its user sees only the `Handle`. */
export class Resource {
  readonly handle: Handle = make(this);
  readonly children = new Set<Resource>();
  /** Run as it ends: they let go of buffers and callbacks. */
  holdings: (() => void)[] = [];
  open = true;
  /** How many pending operations use its memory. */
  borrowers = 0;
  byteLength: number | undefined;
  exitEntry: number | undefined;
  private memory: ArrayBuffer | undefined;

  constructor(
    readonly type: string,
    readonly address: Word,
    readonly rules: HandleRules,
    readonly parent: Resource | undefined,
  ) {
    parent?.children.add(this);
    live.set(`${type} ${address}`, this);
  }

  ancestor(type: string): Resource | undefined {
    return this.type === type ? this : this.parent?.ancestor(type);
  }

  /** What keeps it from being released now, if anything. */
  obstacle(): string | undefined {
    if (this.borrowers > 0) return `a pending operation still uses the memory of a ${this.type}`;
    for (const child of this.children) {
      const why = child.rules.endsWithParent ? child.obstacle() : `a ${child.type} made from it is still open`;
      if (why !== undefined) return why;
    }
    return undefined;
  }

  private readableBytes(): number {
    if (this.byteLength === undefined) {
      throw new TuttiError('ERR_INVALID_ARGUMENT', `a ${this.type} is opaque, and has no bytes to read.`);
    }
    if (!this.open) throw new TuttiError('ERR_CLOSED', `this ${this.type} has been released.`);
    return this.byteLength;
  }

  copy(): Uint8Array {
    return new Uint8Array(addon().wrap(this.address, this.readableBytes())).slice();
  }

  bytes(): Uint8Array {
    const length = this.readableBytes();
    if (this.memory === undefined) ownerOf.set((this.memory = addon().wrap(this.address, length)), this);
    return new Uint8Array(this.memory);
  }

  end(): void {
    this.open = false;
    for (const child of this.children) child.end();
    this.parent?.children.delete(this);
    live.delete(`${this.type} ${this.address}`);
    if (this.memory !== undefined) addon().detach(this.memory);
    if (this.exitEntry !== undefined) addon().cancelAtExit(this.exitEntry);
    for (const letGo of this.holdings.splice(0)) letGo();
  }
}

const live = new Map<string, Resource>();
/** The handle whose memory a buffer is. */
export const ownerOf = new WeakMap<ArrayBufferLike, Resource>();

export function findResource(type: string, address: Word): Resource | undefined {
  return live.get(`${type} ${address}`);
}

let make: (resource: Resource) => Handle;
export let resourceOf: (value: unknown) => Resource | undefined;

/** An object of the library's. The same object always comes as the same handle. */
export class Handle<Type extends string = string> {
  readonly #resource: Resource;

  private constructor(resource: Resource) {
    if (!(resource instanceof Resource)) throw new TypeError('Only the library makes handles.');
    this.#resource = resource;
  }

  static {
    make = (resource): Handle => new Handle(resource);
    resourceOf = (value): Resource | undefined =>
      typeof value === 'object' && value !== null && #resource in value ? value.#resource : undefined;
  }

  /** The name of its C type. */
  get type(): Type {
    return this.#resource.type as Type;
  }

  /** The pointer, to show or to give to another library. */
  get address(): bigint {
    return BigInt(this.#resource.address);
  }

  /** False once it, or what it was made from, has been released. */
  get isOpen(): boolean {
    return this.#resource.open;
  }

  /** Where it stands for host memory: a view of that, which is detached when the handle is released. */
  bytes(): Uint8Array {
    return this.#resource.bytes();
  }

  /** A copy of that memory. Prefer it: once a thread has detached any buffer, V8 slows every loop over a typed array there. */
  copy(): Uint8Array {
    return this.#resource.copy();
  }
}
