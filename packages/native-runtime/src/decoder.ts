/** Reads what the library has written or returned. */
import type { Addon, Word } from './addon.js';
import type { Values } from './encoder.js';
import { findResource, Resource, type Handle } from './handle.js';
import { compactAddress, readNumber } from './numbers.js';
import { bytesAt } from './scratch.js';
import { sizeOf, type HandleShape, type RecordLayout, type Shape, type Table } from './table.js';

const isNumeric = (shape: Shape): boolean => shape.kind === 'number' || shape.kind === 'enum';

export class Decoder {
  /** The handles that this decoder has made. */
  readonly made: Resource[] = [];

  /**
   * A new handle's parent is found among `origins` and their ancestors. In a callback, handles are only looked up, because
   * their objects may have been released since it was queued.
   */
  constructor(
    private readonly library: { readonly addon: Addon; readonly table: Table },
    private readonly origins: readonly Resource[],
    private readonly inCallback: boolean,
  ) {}

  read(shape: Shape, view: DataView, at: number, siblings: Values): unknown {
    switch (shape.kind) {
      case 'number':
      case 'enum':
        return readNumber(view, at, shape.type);
      case 'bytes':
        return bytesAt(view, at, shape.length).slice();
      case 'text':
        return new TextDecoder().decode(bytesAt(view, at, shape.length)).split('\0')[0];
      case 'array':
        return this.elements(shape.of, view, at, shape.length, siblings);
      case 'record':
        return this.record(this.library.table.records[shape.name], view, at);
      default:
        return this.follow(shape, compactAddress(view.getBigUint64(at, true)), siblings);
    }
  }

  elements(of: Shape, view: DataView, at: number, count: number, siblings: Values): unknown[] {
    const size = sizeOf(of, this.library.table);
    return Array.from({ length: count }, (_, i) => this.read(of, view, at + i * size, siblings));
  }

  /** Returns the value that a pointer points to. */
  follow(shape: Shape, address: Word, siblings: Values): unknown {
    if (address === 0) return null;
    if (shape.kind === 'string') return this.library.addon.readString(address);
    if (shape.kind === 'handle') return this.handle(shape, address, siblings);
    if (shape.kind !== 'list') return BigInt(address);
    const count = Number(shape.count!(siblings as never));
    const view = new DataView(this.library.addon.read(address, count * sizeOf(shape.of, this.library.table)));
    return this.elements(shape.of, view, 0, count, siblings);
  }

  private record({ fields, mask, union }: RecordLayout, view: DataView, at: number): Values {
    const maskField = fields.find(({ name }) => name === mask?.name);
    const bits = maskField === undefined ? -1 : view.getUint32(at + maskField.offset, true);
    // Only one member of a union is valid, so none is followed as a pointer.
    const valid = fields.filter(({ bit = -1, shape }) => (bits & bit) !== 0 && (!union || this.isPlain(shape)));
    const values: Record<string, unknown> = {};
    // The numbers are read first, because they include the lengths of the other fields.
    for (const numbers of [true, false]) {
      for (const { name, shape, offset } of valid) {
        if (isNumeric(shape) === numbers) values[name] = this.read(shape, view, at + offset, values);
      }
    }
    return values;
  }

  private isPlain(shape: Shape): boolean {
    if (shape.kind === 'record')
      return this.library.table.records[shape.name].fields.every((field) => this.isPlain(field.shape));
    return shape.kind === 'array' ? this.isPlain(shape.of) : isNumeric(shape) || shape.kind === 'bytes';
  }

  private handle({ name, bytes, usable, fresh }: HandleShape, address: Word, siblings: Values): Handle | null {
    const known = findResource(name, address);
    if (known !== undefined || (this.inCallback && !fresh)) return known?.handle ?? null;
    const rules = this.library.table.handles[name];
    const parent = rules.parent && this.origins.map((origin) => origin.ancestor(rules.parent!)).find(Boolean);
    const resource = new Resource(this.library.addon, name, address, rules, parent || undefined);
    if (bytes !== undefined) resource.byteLength = Number(bytes(siblings as never));
    if (usable?.(siblings as never) === false) resource.end();
    else this.made.push(resource);
    return resource.handle;
  }
}
