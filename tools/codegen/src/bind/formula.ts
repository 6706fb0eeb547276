/** Where the runtime's table has a function, the generator's has the text of its formula, which is emitted as that function. */
import type { Formula } from '@tutti/native-runtime';

export class Code {
  constructor(readonly text: string) {}
}

export function formula<T>(text: string): Formula<T> {
  return new Code(text) as unknown as Formula<T>;
}

export function formulaText(value: Formula<unknown>): string {
  return (value as unknown as Code).text;
}
