/** A formula as the generator holds it: its text, in the place of the function that the bindings will have. */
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
