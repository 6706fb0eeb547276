import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

const OPTIONS = {
  module: ts.ModuleKind.NodeNext,
  target: ts.ScriptTarget.ESNext,
  moduleDetection: ts.ModuleDetectionKind.Force,
  types: ['node'],
  noEmit: true,
  skipLibCheck: true,
  // A sample in JavaScript is checked too, and has no annotations.
  noImplicitAny: false,
  useUnknownInCatchVariables: false,
};

export const withoutTypes = (code) =>
  ts.transpileModule(code, { compilerOptions: { module: ts.ModuleKind.ESNext, target: OPTIONS.target } }).outputText;

/** Checks files in one program that declares `comm`. Returns a function that gives a file's errors. */
export function typeCheck(folder, files) {
  const globals = join(folder, 'globals.d.ts');
  writeFileSync(globals, "declare const comm: import('@tutti/core').Communicator;\n");
  const program = ts.createProgram([globals, ...files], OPTIONS);
  return (file) =>
    ts
      .getPreEmitDiagnostics(program, program.getSourceFile(file))
      .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
}
