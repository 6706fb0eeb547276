/** Gives each parameter of a function its direction, and the function its kind of result. */
import type { HandleShape, Result, Signature, Slot } from '@tutti/native-runtime';
import { names } from '../annotations/language.js';
import type { CFunction } from '../header/model.js';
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
  const hint = shapes.hints.of(owner.name, name);
  const slot = (shape: Slot['shape'] | undefined, role?: Slot['role']): Slot => {
    if (shape === undefined)
      throw new Error(`${owner.name}.${name} needs a hint: its type does not say what it is for.`);
    return { name, shape, role };
  };
  if (type.kind !== 'pointer') return slot(shapes.of(type, hint));
  const { to } = type;
  if (to.alias === 'FILE') return slot({ kind: 'string' }, 'printed');
  const isWritten = !to.isConst && !isText(to) && ['number', 'enum', 'pointer'].includes(to.kind);
  const role = hint.role ?? (isWritten ? 'out' : 'in');
  if (role !== 'out' && role !== 'inout' && role !== 'late') return slot(shapes.of(type, hint));
  if (typeof hint.text === 'number') return slot({ kind: 'text', length: hint.text }, role);
  return slot(shapes.of(hint.count === undefined ? to : type, hint), role);
}

function resultOf(shapes: Shapes, { name, result }: CFunction): Result {
  if (result.kind === 'void') return { kind: 'void' };
  const { status } = shapes.annotations;
  const hint = shapes.hints.of(name, 'return');
  if (result.kind === 'enum' && result.name === status.type && hint.also !== 'any') {
    return { kind: 'status', also: hint.also?.map((one) => shapes.constant(one)) };
  }
  const shape = shapes.of(result, hint);
  if (shape === undefined) throw new Error(`${name}.return needs a hint: its type does not say what it is for.`);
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
