/** What a header declares, in C's own terms. */
import type { NumberType } from '@tutti/native-runtime';

export type CType = (
  | { readonly kind: 'void' | 'unknown' }
  | { readonly kind: 'number'; readonly type: NumberType; readonly isChar: boolean }
  /** An `opaque` record is declared and never defined. */
  | { readonly kind: 'enum' | 'record' | 'opaque'; readonly name: string }
  | { readonly kind: 'pointer'; readonly to: CType }
  | { readonly kind: 'array'; readonly of: CType; readonly length: number }
  | { readonly kind: 'function'; readonly result: CType; readonly params: readonly CType[] }
) & { /** The typedef by which it was written. */ readonly alias?: string; readonly isConst?: boolean };

export interface CFunction {
  /** The name that a program writes. A macro may turn it into a versioned symbol. */
  readonly name: string;
  readonly symbol: string;
  readonly result: CType;
  readonly params: readonly { readonly name: string; readonly type: CType }[];
  readonly isInline: boolean;
  readonly isDeprecated: boolean;
}

export interface CRecord {
  /** A C expression for its type, which an unnamed record has too. */
  readonly spelling: string;
  readonly isUnion: boolean;
  /** The fields of an anonymous member are listed as the record's own. Bit-fields are left out. */
  readonly fields: readonly { readonly name: string; readonly type: CType }[];
}

export interface CEnum {
  /** How C code names the enum's type. An unnamed enum has no spelling. */
  readonly spelling: string | undefined;
  readonly members: readonly string[];
}

export interface Declarations {
  readonly functions: readonly CFunction[];
  readonly records: ReadonlyMap<string, CRecord>;
  readonly enums: ReadonlyMap<string, CEnum>;
  /** The object-like macros whose values are numbers. */
  readonly macros: readonly string[];
  /** Each initialiser macro that the header has, by its record. */
  readonly initialisers: ReadonlyMap<string, string>;
}

/** The facts about a header that only a compiler can work out. */
export interface Measurements {
  readonly layouts: Readonly<Record<string, { size: number; alignment: number; offsets: Record<string, number> }>>;
  readonly enumTypes: Readonly<Record<string, NumberType>>;
  /** The values of enumerators and macros. Integers are bigints, and floats are numbers. */
  readonly values: ReadonlyMap<string, bigint | number>;
  /** The bytes of each record's initialiser, in hexadecimal. */
  readonly initial: Readonly<Record<string, string>>;
}

export type Header = Declarations & Measurements;

/** How to compile a header. */
export interface Source {
  readonly header: string;
  readonly flags: readonly string[];
}
