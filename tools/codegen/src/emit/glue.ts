/** The C++ of a library: each symbol's type as the ABI sees it, and a trampoline for each type of callback. */
import { sizeOf, type NumberType, type Slot } from '@tutti/native-runtime';
import { names } from '../annotations/language.js';
import { formulaText } from '../bind/formula.js';
import type { Binding } from '../bind/library.js';
import type { CType, Header } from '../header/model.js';

function numberType(type: NumberType): string {
  if (type[0] === 'f') return type === 'f32' ? 'float' : 'double';
  return `${type[0] === 'u' ? 'u' : ''}int${type.slice(1)}_t`;
}

function hasFloat(header: Header, type: CType): boolean {
  if (type.kind === 'record')
    return header.records.get(type.name)!.fields.some((field) => hasFloat(header, field.type));
  return type.kind === 'array' ? hasFloat(header, type.of) : type.kind === 'number' && type.type[0] === 'f';
}

function abiType(header: Header, type: CType): string {
  if (type.kind === 'number') return numberType(type.type);
  if (type.kind === 'enum') return numberType(header.enumTypes[type.name]);
  if (type.kind !== 'record') return type.kind === 'void' ? 'void' : 'void*';
  const { size, alignment } = header.layouts[type.name];
  if (size <= 32 && hasFloat(header, type))
    throw new Error(`${type.name} may be passed in floating-point registers, which the glue cannot do.`);
  return `ByValue<${size}, ${alignment}>`;
}

function trampoline({ header, annotations, table, callbackTypes }: Binding, name: string): string {
  const { params: paramList, context, returns, keeps } = annotations.callbacks![name];
  const [type, paramNames] = [callbackTypes[name], names(paramList)];
  const argument = ({ name: param, shape }: Slot): string => {
    if (shape.kind === 'pointer') return `copy(${param}, ${param} == nullptr ? 0 : ${sizeOf(shape.to, table)})`;
    if (shape.kind !== 'buffer') return `word(${param})`;
    return `${shape.kept === undefined ? '' : `kept ? word(${param}) : `}copy(${param}, ${formulaText(shape.bytes)})`;
  };
  const { params } = table.callbacks[name];
  const body = [`post(${context}, {${params.map(argument).join(', ')}});`];
  if (keeps !== undefined) {
    const [holder, member] = keeps.when.split('.');
    const { shape } = params.find((param) => param.name === holder)!;
    const { offsets } = header.layouts[(shape as { to: { name: string } }).to.name];
    body.unshift(
      `const bool kept = (field<uint32_t>(${holder}, ${offsets[member]}) & ${header.values.get(keeps.flag)}) != 0;`,
    );
  }
  if (returns !== undefined)
    body.push(`return ${keeps ? `kept ? ${header.values.get(keeps.returns)} : ` : ''}${header.values.get(returns)};`);
  const list = type.params.map((param, i) => `${abiType(header, param)} ${paramNames[i]}`);
  return `${abiType(header, type.result)} on_${name}(${list.join(', ')}) {\n${body.map((line) => `  ${line}\n`).join('')}}\n\n`;
}

export function emitGlue(binding: Binding): string {
  const { header, exported, table } = binding;
  const callbacks = Object.keys(table.callbacks);
  const functions = exported.map(({ symbol, result, params }) => {
    const signature = `${abiType(header, result)}(${params.map(({ type }) => abiType(header, type)).join(', ')})`;
    return `        {"${symbol}", Invoker<${signature}>::call},\n`;
  });
  const trampolines = callbacks.map((name) => `        {"${name}", reinterpret_cast<void*>(on_${name})},\n`);
  return (
    '#include "runtime.hpp"\n\nnamespace tutti {\nnamespace {\n\n' +
    callbacks.map((name) => trampoline(binding, name)).join('') +
    `const Glue glue{\n    {\n${functions.join('')}    },\n    {\n${trampolines.join('')}    },\n};\n\n` +
    '}  // namespace\n}  // namespace tutti\n'
  );
}
