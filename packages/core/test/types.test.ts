import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

test.each([['es2023', 'esnext.disposable'], ['esnext']])(
  'right programs compile and wrong ones do not, with lib %s',
  (...lib) => {
    const { options } = ts.convertCompilerOptionsFromJson(
      { strict: true, noEmit: true, target: 'es2022', module: 'nodenext', types: ['node'], skipLibCheck: true, lib },
      '.',
    );
    const program = ts.createProgram([fileURLToPath(new URL('types/usage.ts', import.meta.url))], options);
    const complaints = ts.getPreEmitDiagnostics(program).map(({ file, start, messageText }) => {
      return `line ${file && file.getLineAndCharacterOfPosition(start).line + 1}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
    });
    expect(complaints).toEqual([]);
  },
);
