/** The TypeScript type of each shape, as an input and as an output. */
import type { Shape, Signature, Slot, Table } from '@tutti/native-runtime';

export type Direction = 'in' | 'out';

/** C allows these as names, and TypeScript does not. */
const RESERVED = new Set(['function', 'in', 'new', 'class', 'delete', 'this', 'var', 'with']);
const isNullable = (shape: Shape): boolean => 'optional' in shape && shape.optional === true;

export class TypeText {
  /** The records that some function or callback returns. */
  readonly returned = new Set<string>();

  /** `prefix` goes before the names of the library's own types. */
  constructor(
    private readonly table: Table,
    private readonly prefix = '',
  ) {}

  of(shape: Shape, direction: Direction): string {
    return this.plain(shape, direction) + (isNullable(shape) ? ' | null' : '');
  }

  private plain(shape: Shape, direction: Direction): string {
    switch (shape.kind) {
      case 'number':
        if (!/^[iu]64/.test(shape.type)) return 'number';
        return direction === 'in' ? 'number | bigint' : 'bigint';
      case 'enum':
        return shape.name in this.table.enums ? this.prefix + shape.name : 'number';
      case 'string':
      case 'text':
        return 'string';
      case 'bytes':
        return 'Uint8Array';
      case 'array':
      case 'list':
        return `${direction === 'in' ? 'ReadonlyArray' : 'Array'}<${this.of(shape.of, direction)}>`;
      case 'pointer':
        return this.of(shape.to, direction);
      case 'record':
        if (direction === 'out') this.returned.add(shape.name);
        return this.prefix + shape.name + (direction === 'out' ? '_result' : '');
      case 'buffer':
        if (direction === 'out')
          return shape.kept === undefined ? 'Uint8Array' : `Uint8Array | ${this.prefix}${shape.kept}`;
        return shape.orAddress ? 'ArrayBufferView | number | bigint' : 'ArrayBufferView';
      default:
        return this.prefix + shape.name;
    }
  }

  /** Returns the parameters that the caller gives. The last ones are optional if they take a record or null. */
  inputs({ params }: Signature): { name: string; type: string; hasQuestionToken: boolean }[] {
    const given = params.filter(({ role }) => role === undefined || role === 'inout');
    const isNeeded = ({ shape, role }: Slot): boolean =>
      !isNullable(shape) && role !== 'inout' && !(shape.kind === 'pointer' && shape.to.kind === 'record');
    return given.map(({ name, shape }, i) => ({
      name: RESERVED.has(name) ? `${name}_` : name,
      type: this.of(shape, 'in'),
      hasQuestionToken: i > given.findLastIndex(isNeeded),
    }));
  }

  /** Returns the name and type of each value that the function gives back. */
  outputs({ params, result }: Signature): [string, string][] {
    const outputs = params.flatMap(({ name, shape, role }): [string, string][] => {
      if (role === 'late') return [[name, `() => ${this.of(shape, 'out')} | null`]];
      return role === 'out' || role === 'inout' || role === 'printed' ? [[name, this.of(shape, 'out')]] : [];
    });
    if (result.kind === 'status') {
      if (outputs.length === 0 || result.also !== undefined)
        outputs.push(['result', this.prefix + this.table.status.type]);
    } else if (result.kind !== 'void') {
      outputs.push(['result', this.of(result.shape, 'out') + (result.shape.kind === 'handle' ? ' | null' : '')]);
    }
    return outputs;
  }

  returns(signature: Signature): string {
    const outputs = this.outputs(signature);
    if (outputs.length > 1) return `{ ${outputs.map(([name, type]) => `${name}: ${type}`).join('; ')} }`;
    return outputs.at(0)?.[1] ?? 'void';
  }
}
