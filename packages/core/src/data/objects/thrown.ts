/**
 * Serialises a thrown value for a remote caller. A throw cannot be refused, so whatever in it cannot be cloned is left
 * out. Errors keep what a structured clone drops: their names, and fields such as `code`.
 */
import { messageOf, shorten } from '../../wording.js';
import { ERRORS, Tag } from './format.js';
import { serialize, Writer, type ErrorParts } from './serialize.js';

/** It stands for a field whose getter has thrown. As a symbol it cannot be cloned, so the field is left out. */
const UNREADABLE = Symbol('unreadable');
const CLASSES: Readonly<Record<string, new (...args: never[]) => Error>> = { ...ERRORS, AggregateError };

class ThrownWriter extends Writer {
  protected override read(source: object, key: string): unknown {
    try {
      return super.read(source, key);
    } catch {
      return UNREADABLE;
    }
  }

  protected override open(value: unknown): void {
    const { length } = this.out;
    try {
      super.open(value);
    } catch (refusal) {
      if (this.out.length > length) throw refusal;
      this.out.count(Tag.OMITTED);
    }
  }

  protected override partsOf(error: Error, isDom: boolean): ErrorParts {
    const given = this.read(error, 'name');
    const name = isDom
      ? String(given)
      : (Object.keys(CLASSES).find((one) => error instanceof CLASSES[one] || one === given) ?? 'Error');
    const listed = new Set(Object.keys(error));
    if (given !== name && !Object.hasOwn(error, 'name')) listed.add('name');
    // A subclass may have its message or its code behind a getter.
    const inherited = isDom ? [] : ['message', 'code'].filter((key) => this.read(error, key));
    const keys = new Set(['stack', ...inherited, ...Object.getOwnPropertyNames(error)]);
    return { name, source: error, unlisted: [...keys].filter((key) => !listed.has(key)), listed: [...listed] };
  }
}

/** What cannot be cloned at all, such as a function, or is past a limit, travels as its text. */
export function packThrown(thrown: unknown): Uint8Array {
  const asText = (): Uint8Array => serialize(shorten(messageOf(thrown), 2 ** 20));
  try {
    const writer = new ThrownWriter();
    writer.value(thrown);
    const bytes = writer.finish();
    return (bytes[0] as Tag) === Tag.OMITTED ? asText() : bytes;
  } catch {
    return asText();
  }
}
