/** Gives each parameter of a function its direction, and the function its kind of result. */
import { names } from '../annotations/language.js';
import type { CFunction } from '../header/model.js';
import type { HandleShape, Result, Signature, Slot } from '@tutti/native-runtime';
import { formula } from './formula.js';
import { isText, type Shapes } from './shapes.js';

function slotOf(shapes: Shapes, owner: CFunction, { name, type }: CFunction['params'][number]): Slot {
  const implied = shapes.implied(
    owner.name,
    name,
    type,
    owner.params.map((param) => param.name),
  );
  if (implied !== undefined) return implied;
  const note = shapes.notes.of(owner.name, name);
  const slot = (shape: Slot['shape'] | undefined, role?: Slot['role']): Slot => {
    if (shape === undefined)
      throw new Error(`${owner.name}.${name} needs a note: its type does not say what it is for.`);
    return { name, shape, role };
  };
  if (type.kind !== 'pointer') return slot(shapes.of(type, note));
  const { to } = type;
  if (to.alias === 'FILE') return slot({ kind: 'string' }, 'printed');
  const isWritten = !to.isConst && !isText(to) && ['number', 'enum', 'pointer'].includes(to.kind);
  const role = note.role ?? (isWritten ? 'out' : 'in');
  if (role !== 'out' && role !== 'inout' && role !== 'late') return slot(shapes.of(type, note));
  if (typeof note.text === 'number') return slot({ kind: 'text', length: note.text }, role);
  return slot(shapes.of(note.count === undefined ? to : type, note), role);
}

function resultOf(shapes: Shapes, { name, result }: CFunction): Result {
  if (result.kind === 'void') return { kind: 'void' };
  const { status } = shapes.annotations;
  const note = shapes.notes.of(name, 'return');
  if (result.kind === 'enum' && result.name === status.type && note.also !== 'any') {
    return { kind: 'status', also: note.also?.map((one) => shapes.constant(one)) };
  }
  const shape = shapes.of(result, note);
  if (shape === undefined) throw new Error(`${name}.return needs a note: its type does not say what it is for.`);
  const isStatusToo = status.orPointer !== undefined && result.alias === status.orPointer;
  return isStatusToo ? { kind: 'statusOrHandle', shape: shape as HandleShape } : { kind: 'value', shape };
}

/** For an inline function, `exported` is the one that it calls. */
export function signatureOf(shapes: Shapes, declared: CFunction, exported: CFunction): Signature {
  const { inline, requires = {} } = shapes.annotations;
  const owner = { ...exported, name: declared.name };
  const params = owner.params.map((param): Slot => {
    const constant = inline?.[declared.name]?.with[param.name];
    const slot = slotOf(shapes, owner, param);
    return constant === undefined ? slot : { ...slot, role: 'fixed', value: shapes.constant(constant) };
  });
  const conditions = Object.entries(requires)
    .flatMap(([functions, list]) => (names(functions).includes(owner.name) ? list : []))
    .map(([text, problem]) => [formula<boolean>(text), problem] as const);
  return {
    symbol: owner.symbol,
    params,
    result: resultOf(shapes, owner),
    requires: conditions.length > 0 ? conditions : undefined,
  };
}
