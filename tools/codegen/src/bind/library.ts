/** Joins a header with its annotations. Every function must be bound, deprecated, or excluded with a reason. */
import type { HandleRules, Table } from '@tutti/native-runtime';
import { names, type Annotations } from '../annotations/language.js';
import type { CFunction, Header } from '../header/model.js';
import { signatureOf } from './functions.js';
import { Shapes, type FunctionType } from './shapes.js';

export interface Binding {
  readonly header: Header;
  readonly annotations: Annotations;
  readonly table: Table;
  /** The library's exported functions that the bindings call. An inline function is not among them, but the one that it calls is. */
  readonly exported: readonly CFunction[];
  readonly callbackTypes: Readonly<Record<string, FunctionType>>;
  readonly coverage: { readonly current: number; readonly bound: number; readonly deprecated: number };
  /** What the annotations name and this header lacks. That is expected only of other versions. */
  readonly stale: readonly string[];
}

function enumsOf(shapes: Shapes): Table['enums'] {
  const { header, annotations } = shapes;
  const closed = [...shapes.enums].filter((name) => !names(annotations.openEnums).includes(name));
  const membersOf = (name: string): [string, string][] =>
    header.enums
      .get(name)!
      .members.filter((member) => !annotations.sentinels?.test(member))
      .map((member): [string, string] => [String(header.values.get(member)), member])
      // Where two members are equal, the first is the value's name.
      .reverse();
  return Object.fromEntries(closed.sort().map((name) => [name, Object.fromEntries(membersOf(name))]));
}

function rulesOf(shapes: Shapes, name: string): HandleRules {
  const { pendingWhile, ...rules } = shapes.annotations.handles[name] ?? {};
  return { ...rules, pendingWhile: pendingWhile && [pendingWhile[0], shapes.constant(pendingWhile[1])] };
}

export function bindLibrary(header: Header, annotations: Annotations): Binding {
  const { title, loadsWith, status, inline } = annotations;
  const [bound, listed] = [names(annotations.bound), names(annotations.deprecated)];
  const excluded = Object.values(annotations.excluded).flatMap(names);
  const current = header.functions.filter(({ name, isDeprecated }) => !isDeprecated && !listed.includes(name));
  const unknown = current
    .filter(({ name }) => bound.includes(name) === excluded.includes(name))
    .map(({ name }) => name);
  if (unknown.length > 0) {
    throw new Error(
      `Each function of ${title} must be either bound or excluded in its annotations. These are not: ${unknown.join(' ')}`,
    );
  }

  const shapes = new Shapes(header, annotations);
  const chosen = header.functions.filter(({ name }) => bound.includes(name));
  const exported = chosen.map((declared) => {
    const called = declared.isInline
      ? header.functions.find(({ name }) => name === inline?.[declared.name]?.calls)
      : declared;
    if (called === undefined)
      throw new Error(`${declared.name} is inline. Say under \`inline\` which function it calls.`);
    return called;
  });
  const functions = Object.fromEntries(
    chosen.map((declared, i) => [declared.name, signatureOf(shapes, declared, exported[i])]),
  );
  shapes.enums.add(status.type);
  const table: Table = {
    title,
    loadsWith,
    status: {
      type: status.type,
      successes: names(status.successes).map((name) => shapes.constant(name)),
      text: status.text,
    },
    enums: enumsOf(shapes),
    handles: Object.fromEntries([...shapes.handles].sort().map((name) => [name, rulesOf(shapes, name)])),
    records: shapes.records,
    callbacks: shapes.callbacks,
    functions,
  };
  const declared = new Set(header.functions.map(({ name }) => name));
  return {
    header,
    annotations,
    table,
    exported: [...new Set(exported)],
    callbackTypes: shapes.callbackTypes,
    coverage: {
      current: current.length,
      bound: current.filter(({ name }) => name in functions).length,
      deprecated: declared.size - current.length,
    },
    stale: [...[...bound, ...excluded, ...listed].filter((name) => !declared.has(name)), ...shapes.hints.unused],
  };
}
