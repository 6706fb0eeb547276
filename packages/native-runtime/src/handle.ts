/** Opaque pointers. Each knows its type, whether it is still open, and what must outlive it. */
import { TuttiError } from '@tutti/core';
import type { Addon, Word } from './addon.js';
import type { HandleRules } from './table.js';

/** What the bindings know of a handle. Its user sees only the `Handle`. */
export class Resource {
  readonly handle: Handle = makeHandle(this);
  readonly children = new Set<Resource>();
  /** These run when the handle is released, and release the buffers and callbacks that it was using. */
  cleanups: (() => void)[] = [];
  open = true;
  /** How many pending operations use the memory that the handle stands for. */
  borrowers = 0;
  byteLength: number | undefined;
  exitEntry: number | undefined;
  private memory: ArrayBuffer | undefined;

  constructor(
    private readonly addon: Addon,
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

  /** Returns the reason why the handle cannot be released now, if there is one. */
  whyInUse(): string | undefined {
    if (this.borrowers > 0) return `a pending operation still uses the memory of a ${this.type}`;
    for (const child of this.children) {
      const why = child.rules.endsWithParent ? child.whyInUse() : `a ${child.type} made from it is still open`;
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
    return new Uint8Array(this.addon.wrap(this.address, this.readableBytes())).slice();
  }

  bytes(): Uint8Array {
    const length = this.readableBytes();
    if (this.memory === undefined) {
      this.memory = this.addon.wrap(this.address, length);
      ownerOf.set(this.memory, this);
    }
    return new Uint8Array(this.memory);
  }

  end(): void {
    this.open = false;
    for (const child of this.children) child.end();
    this.parent?.children.delete(this);
    live.delete(`${this.type} ${this.address}`);
    if (this.memory !== undefined) this.addon.detach(this.memory);
    if (this.exitEntry !== undefined) this.addon.cancelAtExit(this.exitEntry);
    for (const cleanup of this.cleanups.splice(0)) cleanup();
  }
}

const live = new Map<string, Resource>();
/** For a buffer that `Handle.bytes` has made, the handle that owns its memory. */
export const ownerOf = new WeakMap<ArrayBufferLike, Resource>();

export function findResource(type: string, address: Word): Resource | undefined {
  return live.get(`${type} ${address}`);
}

/** Records that a handle's object has been released by some other way than the bindings. */
export function markReleased(handle: Handle): void {
  resourceOf(handle)!.end();
}

// `Handle` defines these two, since only its own code can reach its constructor and its private field.
let makeHandle: (resource: Resource) => Handle;
export let resourceOf: (value: unknown) => Resource | undefined;

/** An object that belongs to the library. The same object always comes as the same handle. */
export class Handle<Type extends string = string> {
  readonly #resource: Resource;

  private constructor(resource: Resource) {
    if (!(resource instanceof Resource)) throw new TypeError('Only the library makes handles.');
    this.#resource = resource;
  }

  static {
    makeHandle = (resource): Handle => new Handle(resource);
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

  /** Returns a view of the host memory that the handle stands for. The view is detached when the handle is released. */
  bytes(): Uint8Array {
    return this.#resource.bytes();
  }

  /** Returns a copy of that memory. Prefer this to `bytes`: once a thread has detached any buffer, V8 slows every loop over a typed array there. */
  copy(): Uint8Array {
    return this.#resource.copy();
  }
}
