/**
 * What a header cannot say. A string called a formula is a TypeScript expression over the function's parameters, or the
 * record's fields; it is copied into the bindings, where the compiler checks it.
 */
import type { Scope } from '../header/declarations.js';
import type { HandleRules, Table } from '@tutti/native-runtime';

/** Of a parameter, a field or a result. Without one, a pointer to a constant goes in, and one to a number or handle comes out. */
export interface Note {
  readonly role?: 'in' | 'out' | 'inout' | 'late' | 'context' | 'hidden';
  /** It may be null. */
  readonly optional?: boolean;
  /** The caller does not give it: it is this number, this constant or `sizeof(record)`. */
  readonly fixed?: number | string;
  /** Host memory of this many bytes, as a formula. With `handle`, the memory that the handle stands for. */
  readonly bytes?: string;
  /** A pointer that is only a number here, such as a GPU's. With `bytes`, either will do. */
  readonly address?: boolean;
  /** A `void *` or the like that is a handle of this type. */
  readonly handle?: string;
  readonly releases?: boolean;
  readonly usable?: string;
  readonly fresh?: boolean;
  /** A pointer to as many elements as this parameter or field says; going in, it is set from the list. '' for none. */
  readonly count?: string;
  /** A formula for how many of them the library filled. */
  readonly filled?: string;
  readonly each?: Note;
  /** An array of `char` that holds a string. For a parameter, the room that it is given. */
  readonly text?: true | number;
  readonly shift?: number;
  /** A result's statuses that are answers and not failures. 'any' returns every one. */
  readonly also?: readonly string[] | 'any';
}

export interface CallbackNote {
  /** A header's function types do not keep their parameters' names. */
  readonly params: string;
  readonly context: string;
  readonly once?: boolean;
  /** The constant that it returns to the library. */
  readonly returns?: string;
  /** Where `record.field` has `flag`, `buffer` is not copied but left with the library as a handle. */
  readonly keeps?: {
    readonly buffer: string;
    readonly when: string;
    readonly flag: string;
    readonly handle: string;
    readonly returns: string;
  };
}

export interface MaskNote {
  /** `field_mask` by default. */
  readonly field?: string;
  /** A field's bit is this and its name in capitals, unless `bits` has another ending, or null for none. */
  readonly prefix: string;
  readonly bits?: Readonly<Record<string, string | null>>;
  /** The prefix of the bits that the caller may add. */
  readonly flags?: string;
}

export interface Annotations extends Scope {
  readonly title: string;
  readonly loadsWith?: Table['loadsWith'];
  readonly status: {
    readonly type: string;
    readonly successes: string;
    readonly text: string;
    readonly orPointer?: string;
  };
  /** Lists of names are strings, split at white space. */
  readonly bound: string;
  /** By reason. */
  readonly excluded: Readonly<Record<string, string>>;
  /** Deprecated without the attribute that would say so. They are left out unless bound. */
  readonly deprecated?: string;
  /** An inline function, as the exported one that it calls and the constants that it adds. */
  readonly inline?: Readonly<
    Record<string, { readonly calls: string; readonly with: Readonly<Record<string, string>> }>
  >;
  /** Keys are `owner.name`, where either may be a list, the owner `*`, and a result's name `return`. The closest wins. */
  readonly notes: Readonly<Record<string, Note>>;
  /** For lists of functions: a formula that must hold, and what to say otherwise. */
  readonly requires?: Readonly<Record<string, readonly (readonly [string, string])[]>>;
  readonly handles: Readonly<
    Record<string, Omit<HandleRules, 'pendingWhile'> & { readonly pendingWhile?: readonly [string, string] }>
  >;
  /** Handle types that another library has under another name. */
  readonly renamed?: Readonly<Record<string, string>>;
  readonly callbacks?: Readonly<Record<string, CallbackNote>>;
  readonly masks?: Readonly<Record<string, MaskNote>>;
  /** Enums whose values may be combined or made at run time, and the members that only count the others. */
  readonly openEnums?: string;
  readonly sentinels?: RegExp;
}

export const names = (list: string | undefined): string[] => list?.split(/\s+/).filter(Boolean) ?? [];
