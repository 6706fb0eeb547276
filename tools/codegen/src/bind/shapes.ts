/** Decides how each C type looks from JavaScript, and lays out the records and callbacks that the types refer to. */
import type { CallbackSignature, Field, HandleShape, RecordLayout, Shape, Slot } from '@tutti/native-runtime';
import { names, type Annotations, type MaskHint, type Hint } from '../annotations/language.js';
import type { CType, Header } from '../header/model.js';
import { formula } from './formula.js';
import { Hints } from './hints.js';

export type Pointer = Extract<CType, { kind: 'pointer' }>;
export type FunctionType = Extract<CType, { kind: 'function' }>;

const ADDRESS: Shape = { kind: 'number', type: 'u64' };
export const isText = (type: CType): boolean => type.kind === 'number' && type.isChar;

export class Shapes {
  readonly hints: Hints;
  readonly records: Record<string, RecordLayout> = {};
  readonly callbacks: Record<string, CallbackSignature> = {};
  readonly callbackTypes: Record<string, FunctionType> = {};
  readonly handles = new Set<string>();
  readonly enums = new Set<string>();

  constructor(
    readonly header: Header,
    readonly annotations: Annotations,
  ) {
    this.hints = new Hints(annotations.hints);
  }

  constant(name: string | number): number {
    if (typeof name === 'number') return name;
    const value = name.startsWith('sizeof(')
      ? this.header.layouts[name.slice(7, -1)]?.size
      : this.header.values.get(name);
    if (value === undefined) throw new Error(`The annotations use ${name}, which the header does not have.`);
    return Number(value);
  }

  /** Returns the shape of a type, or nothing if the type needs a hint that it has not been given. */
  of(type: CType, hint: Hint): Shape | undefined {
    switch (type.kind) {
      case 'number':
        return { kind: 'number', type: type.type, shift: hint.shift };
      case 'enum':
        this.enums.add(type.name);
        return { kind: 'enum', type: this.header.enumTypes[type.name], name: type.name };
      case 'record':
        this.record(type.name);
        return { kind: 'record', name: type.name };
      case 'array': {
        const isBytes = type.of.kind === 'number' && /^.8$/.test(type.of.type);
        if (isBytes) return { kind: hint.text ? 'text' : 'bytes', length: type.length };
        const of = this.of(type.of, {});
        return of && { kind: 'array', of, length: type.length };
      }
      case 'pointer':
        return this.pointer(type, hint);
      default:
        return undefined;
    }
  }

  private pointer({ to, alias }: Pointer, hint: Hint): Shape | undefined {
    const { optional, bytes, count, address } = hint;
    if (count !== undefined) {
      const of = this.of(to, hint.each ?? {});
      const filled = hint.filled === undefined ? undefined : formula<number>(hint.filled);
      return of && { kind: 'list', of, count: count === '' ? undefined : formula(count), filled, optional };
    }
    // A pointer to an opaque record is its handle, unless the hint says that the caller gives its bytes.
    if (to.kind === 'opaque' && (bytes === undefined || !/^\d+$/.test(bytes))) return this.handle(to.name, hint);
    if (hint.handle !== undefined && to.kind === 'void') return this.handle(hint.handle, hint);
    if (bytes !== undefined) return { kind: 'buffer', bytes: formula(bytes), optional, orAddress: address };
    if (address) return ADDRESS;
    if (to.kind === 'function') return this.callback(alias, to);
    if (isText(to)) return to.isConst ? { kind: 'string', optional } : undefined;
    const shape = to.isConst || hint.role === 'in' ? this.of(to, {}) : undefined;
    return shape && { kind: 'pointer', to: shape, optional };
  }

  private handle(own: string, { optional, releases, bytes, usable, fresh }: Hint): HandleShape {
    const name = this.annotations.renamed?.[own] ?? own;
    this.handles.add(name);
    const formulas = {
      bytes: bytes === undefined ? undefined : formula<number>(bytes),
      usable: usable === undefined ? undefined : formula<boolean>(usable),
    };
    return { kind: 'handle', name, optional, releases, fresh, ...formulas };
  }

  /** Returns the slot of a parameter or field if its value is implied, and nothing if the caller gives it. */
  implied(owner: string, name: string, type: CType, siblings: readonly string[]): Slot | undefined {
    const { fixed, role } = this.hints.of(owner, name);
    const shape = type.kind === 'number' ? this.of(type, {})! : ADDRESS;
    if (fixed !== undefined) return { name, shape, role: 'fixed', value: this.constant(fixed) };
    if (role === 'context') return { name, shape, role };
    const lists = siblings.filter((sibling) => {
      const hint = this.hints.of(owner, sibling);
      return hint.count === name && hint.role !== 'out';
    });
    return lists.length === 0 ? undefined : { name, shape, role: 'length', lists };
  }

  /** Lays out a record. A field without a shape, such as an untyped pointer with no hint, is left zero. */
  private record(name: string): void {
    if (name in this.records) return;
    const { header } = this;
    const { isUnion, fields: declared } = header.records.get(name)!;
    const { size, offsets } = header.layouts[name];
    const mask = this.annotations.masks?.[name];
    const maskName = mask?.field ?? 'field_mask';
    if (mask === undefined && maskName in offsets) throw new Error(`${name} has a ${maskName}. Add it to \`masks\`.`);
    const fields: Field[] = [];
    this.records[name] = {
      size,
      union: isUnion || undefined,
      mask: mask && { name: maskName, flags: this.flagsOf(mask) },
      initial: header.initial[name],
      fields,
    };
    const siblings = declared.map((field) => field.name);
    for (const { name: member, type } of declared) {
      const hint = this.hints.of(name, member);
      // Padding is hidden, unless it is the only member: an IPC handle keeps its whole value in a `reserved` array.
      if (hint.role === 'hidden' || (siblings.length > 1 && /^(reserved|pad|__ss_)/.test(member))) continue;
      const implied = this.implied(name, member, type, siblings);
      const shape = implied?.shape ?? this.of(type, hint);
      if (shape === undefined || shape.kind === 'pointer') continue;
      const bit = mask && member !== maskName ? this.bitOf(name, member, mask) : undefined;
      fields.push({ name: member, ...implied, shape, offset: offsets[member], bit });
    }
  }

  private flagsOf({ flags }: MaskHint): number {
    const bits = [...this.header.values].filter(([name]) => flags !== undefined && name.startsWith(flags));
    return bits.reduce((all, [, bit]) => all | Number(bit), 0);
  }

  private bitOf(record: string, field: string, { prefix, bits }: MaskHint): number | undefined {
    if (bits?.[field] === null) return undefined;
    const name = prefix + (bits?.[field] ?? field.toUpperCase());
    const bit = this.header.values.get(name);
    if (bit === undefined || bit >= 2 ** 31)
      throw new Error(`${record}.${field} has no bit ${name} below 2^31. Name it in \`masks\`.`);
    return Number(bit);
  }

  private callback(name: string | undefined, type: FunctionType): Shape | undefined {
    const hint = name === undefined ? undefined : this.annotations.callbacks?.[name];
    if (name === undefined || hint === undefined) return undefined;
    const paramNames = names(hint.params);
    if (paramNames.length !== type.params.length)
      throw new Error(`${name} has ${type.params.length} parameters, not those of its annotation.`);
    const params = type.params.flatMap((param, i): Slot[] => {
      if (paramNames[i] === hint.context) return [];
      const shape = this.of(param, this.hints.of(name, paramNames[i]));
      if (shape === undefined) throw new Error(`${name}.${paramNames[i]} needs a hint.`);
      if (shape.kind !== 'buffer' || hint.keeps?.buffer !== paramNames[i]) return [{ name: paramNames[i], shape }];
      return [{ name: paramNames[i], shape: { ...shape, kept: this.handle(hint.keeps.handle, {}).name } }];
    });
    this.callbacks[name] = { params, once: hint.once };
    this.callbackTypes[name] = type;
    return { kind: 'callback', name };
  }
}
