/** Turns clang's trees of types into the model's, and collects the records and enums that they reach. */
import type { NumberType } from '@tutti/native-runtime';
import type { AstNode } from './clang.js';
import type { CEnum, CRecord, CType } from './model.js';

/** Every supported platform is LP64. */
const BUILTINS: Readonly<Record<string, NumberType>> = {
  _Bool: 'u8',
  char: 'i8',
  'signed char': 'i8',
  'unsigned char': 'u8',
  short: 'i16',
  'unsigned short': 'u16',
  int: 'i32',
  'unsigned int': 'u32',
  long: 'i64',
  'unsigned long': 'u64',
  'long long': 'i64',
  'unsigned long long': 'u64',
  float: 'f32',
  double: 'f64',
};

export const isTag = ({ kind }: AstNode): boolean => kind === 'RecordDecl' || kind === 'EnumDecl';
export const isUnnamed = (spelling: string): boolean =>
  spelling.includes('(unnamed') || spelling.includes('(anonymous');

/** Returns the node that a typedef, a qualifier or the like stands for. */
function underlying(node: AstNode): AstNode {
  const isSugar =
    !['BuiltinType', 'PointerType', 'RecordType', 'EnumType', 'FunctionProtoType', 'FunctionNoProtoType'].includes(
      node.kind,
    ) && !node.kind.endsWith('ArrayType');
  const inner = node.inner?.findLast(({ kind }) => kind.endsWith('Type'));
  return isSugar && inner !== undefined ? underlying(inner) : node;
}

export class Types {
  readonly records = new Map<string, CRecord>();
  readonly enums = new Map<string, CEnum>();
  /** A tag may be declared many times. These are keyed by the id of its first declaration. */
  private readonly firstOf = new Map<string, string>();
  private readonly definitions = new Map<string, AstNode>();
  private readonly typedefs = new Map<string, string>();
  private readonly pointerTypedefs = new Map<string, string>();

  /** `treeOf` gives the tree of a type from the text that a field's declaration has for it. */
  constructor(
    unit: readonly AstNode[],
    private readonly treeOf: (spelling: string) => AstNode,
  ) {
    for (const node of unit) this.index(node);
  }

  private first(id: string): string {
    return this.firstOf.get(id) ?? id;
  }

  private index(node: AstNode): void {
    if (isTag(node)) {
      if (node.previousDecl !== undefined) this.firstOf.set(node.id, this.first(node.previousDecl));
      if (node.completeDefinition || node.kind === 'EnumDecl') this.definitions.set(this.first(node.id), node);
      node.inner?.forEach((inner) => this.index(inner));
    } else if (node.kind === 'TypedefDecl' && !node.isImplicit && !node.name!.startsWith('probe_')) {
      const type = underlying(node);
      const isPointer = type.kind === 'PointerType';
      const { decl } = isPointer ? underlying(type.inner![0]) : type;
      const names = isPointer ? this.pointerTypedefs : this.typedefs;
      const id = decl && this.first(decl.id);
      // CUDA names each struct by a versioned typedef first, and by the one that programs use after it.
      if (id !== undefined && /(^|_v\d+)$/.test(names.get(id) ?? '')) names.set(id, node.name!);
    }
  }

  convert(node: AstNode): CType {
    const inner = node.inner?.filter(({ kind }) => kind.endsWith('Type')) ?? [];
    const spelled = node.type?.qualType ?? '';
    switch (node.kind) {
      case 'BuiltinType':
        if (spelled in BUILTINS) return { kind: 'number', type: BUILTINS[spelled], isChar: spelled === 'char' };
        return { kind: spelled === 'void' ? 'void' : 'unknown' };
      case 'PointerType':
        return { kind: 'pointer', to: this.convert(inner[0]) };
      case 'ConstantArrayType':
        return { kind: 'array', of: this.convert(inner[0]), length: node.size! };
      case 'FunctionProtoType':
      case 'FunctionNoProtoType': {
        if (node.variadic) return { kind: 'unknown' };
        const [result, ...params] = inner.map((one) => this.convert(one));
        return { kind: 'function', result, params };
      }
      case 'RecordType':
      case 'EnumType':
        return this.tag(node.decl!.id, node.decl!.name);
      case 'TypedefType':
        return { ...this.convert(inner[0]), alias: node.decl!.name };
      case 'QualType':
        return { ...this.convert(inner[0]), isConst: node.qualifiers?.includes('const') };
      default:
        return inner.length === 0 || node.kind.endsWith('ArrayType')
          ? { kind: 'unknown' }
          : this.convert(inner.at(-1)!);
    }
  }

  /** `fallback` names and spells a tag that has no name of its own. */
  tag(declaration: string, tagName: string | undefined, fallback?: { name: string; spelling?: string }): CType {
    const id = this.first(declaration);
    const [definition, typedef] = [this.definitions.get(id), this.typedefs.get(id)];
    if (definition === undefined) return { kind: 'opaque', name: this.pointerTypedefs.get(id) ?? typedef ?? tagName! };
    const name = typedef ?? (tagName || fallback?.name);
    if (name === undefined) return { kind: 'unknown' };
    const spelling = typedef ?? (tagName ? `${definition.tagUsed ?? 'enum'} ${tagName}` : fallback?.spelling);
    if (definition.kind === 'EnumDecl') {
      const members = (definition.inner ?? [])
        .filter(({ kind }) => kind === 'EnumConstantDecl')
        .map((one) => one.name!);
      this.enums.set(name, { spelling, members });
      return { kind: 'enum', name };
    }
    if (!this.records.has(name)) {
      // It is registered before its fields are read, as they may point back at it.
      const fields: CRecord['fields'][number][] = [];
      this.records.set(name, { spelling: spelling!, isUnion: definition.tagUsed === 'union', fields });
      fields.push(...this.fieldsOf(definition, name, spelling!));
    }
    return { kind: 'record', name };
  }

  private fieldsOf(definition: AstNode, owner: string, spelling: string): CRecord['fields'] {
    let lastTag: AstNode | undefined;
    return (definition.inner ?? []).flatMap((node) => {
      if (isTag(node)) lastTag = node;
      if (node.kind !== 'FieldDecl' || node.isBitfield) return [];
      const { name, type } = node;
      if (name === undefined) return this.fieldsOf(lastTag!, owner, spelling);
      if (!isUnnamed(type!.qualType)) return [{ name, type: this.convert(this.treeOf(type!.qualType)) }];
      if (!type!.qualType.endsWith(')')) return [];
      const fallback = { name: `${owner}_${name}`, spelling: `__typeof__(((${spelling} *)0)->${name})` };
      return [{ name, type: this.tag(lastTag!.id, undefined, fallback) }];
    });
  }
}
