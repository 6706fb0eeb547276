/**
 * Reads a library's declarations from clang's syntax tree. The tree has the types of parameters and fields only as text.
 * So a second pass declares a typedef for each of them, which makes clang give a tree of the type.
 */
import { expand, listMacros, parse, tryLines, type AstNode } from './clang.js';
import type { CFunction, Declarations, Source } from './model.js';
import { isTag, isUnnamed, Types } from './types.js';

/** Which of a header's names are the library's own. */
export interface Scope {
  readonly functions: RegExp;
  readonly constants: RegExp;
  readonly initialisers?: Readonly<Record<string, string>>;
}

function fieldSpellings(nodes: readonly AstNode[]): string[] {
  return nodes.flatMap((node) =>
    node.kind === 'FieldDecl' ? [node.type!.qualType] : isTag(node) ? fieldSpellings(node.inner ?? []) : [],
  );
}

export function readDeclarations(source: Source, scope: Scope): Declarations {
  const isOwn = (node: AstNode): boolean => node.kind === 'FunctionDecl' && scope.functions.test(node.name!);
  const macros = listMacros(source);
  const initialisers = new Map(Object.entries(scope.initialisers ?? {}).filter(([, macro]) => macros.has(macro)));
  const outline = parse(source);
  const symbols = [...new Set(outline.filter(isOwn).map((node) => node.name!))];
  const probed = [
    ...new Set([...symbols, ...initialisers.keys(), ...fieldSpellings(outline).filter((one) => !isUnnamed(one))]),
  ];
  const unit = parse(
    source,
    probed.map((spelling, i) => `typedef __typeof__(${spelling}) probe_${i};`),
  );
  const probes = new Map(unit.filter(({ kind }) => kind === 'TypedefDecl').map((node) => [node.name, node]));
  const treeOf = (spelling: string): AstNode => probes.get(`probe_${probed.indexOf(spelling)}`)!;
  const types = new Types(unit, treeOf);

  const functionMacros = [...macros.keys()].filter((name) => scope.functions.test(name));
  const expansions = expand(source, functionMacros);
  const functions = symbols.flatMap((symbol): CFunction[] => {
    const node = unit.findLast((one) => isOwn(one) && one.name === symbol)!;
    const type = types.convert(treeOf(symbol));
    if (type.kind !== 'function')
      throw new Error(`${symbol} takes a variable number of arguments, which cannot be bound.`);
    const names = (node.inner ?? [])
      .filter(({ kind }) => kind === 'ParmVarDecl')
      .map(({ name }, i) => name ?? `arg${i}`);
    // Of the macros that lead to a symbol, as cuMemAlloc does to cuMemAlloc_v2, the shortest is its name.
    const aliases = functionMacros.filter((_, i) => expansions[i] === symbol);
    return [
      {
        name: aliases.sort((a, b) => a.length - b.length).at(0) ?? symbol,
        symbol,
        result: type.result,
        params: type.params.map((param, i) => ({ name: names[i], type: param })),
        isInline: node.inline === true,
        isDeprecated: node.inner?.some(({ kind }) => kind === 'DeprecatedAttr') ?? false,
      },
    ];
  });
  for (const name of initialisers.keys()) types.convert(treeOf(name));
  for (const node of unit) {
    const member = node.kind === 'EnumDecl' ? node.inner?.find(({ kind }) => kind === 'EnumConstantDecl') : undefined;
    if (member !== undefined && scope.constants.test(member.name!))
      types.tag(node.id, node.name, { name: member.name! });
  }

  const candidates = [...macros]
    .filter(([name, body]) => body !== '' && scope.constants.test(name))
    .map(([name]) => name)
    .sort();
  const isNumber = tryLines(
    source,
    candidates.map((name, i) => `static const double probe_${i} = (${name}) * 1;`),
  );
  return {
    functions,
    records: types.records,
    enums: types.enums,
    macros: candidates.filter((_, i) => isNumber[i]),
    initialisers,
  };
}
