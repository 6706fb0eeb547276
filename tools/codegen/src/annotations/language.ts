/**
 * The language of the annotations, which say what a header cannot. A string that is called a formula is a TypeScript expression over the function's parameters, or the
 * record's fields; it is copied into the bindings, where the compiler checks it.
 */
import type { HandleRules, Table } from '@tutti/native-runtime';
import type { Scope } from '../header/declarations.js';

/**
 * What a parameter, a field or a result is for. Without a hint, a pointer to a constant is an input, and a pointer to a
 * number or a handle is an output.
 */
export interface Hint {
  readonly role?: 'in' | 'out' | 'inout' | 'late' | 'context' | 'hidden';
  /** The pointer may be null. */
  readonly optional?: boolean;
  /** The caller does not give the value, which is always this number, this constant or `sizeof(record)`. */
  readonly fixed?: number | string;
  /** A formula for the size of the host memory that is pointed to. With `handle`, it is the memory that the handle stands for. */
  readonly bytes?: string;
  /** JavaScript sees the pointer as a number, as it must an address on a GPU. With `bytes`, it may give a number or a typed array. */
  readonly address?: boolean;
  /** The untyped pointer is a handle of this type. */
  readonly handle?: string;
  /** The call releases the handle. */
  readonly releases?: boolean;
  /** A formula that says whether the handle may be used. If not, it arrives closed. */
  readonly usable?: string;
  /** The handle that a callback gets is a new object. */
  readonly fresh?: boolean;
  /** The pointer is a list, and this parameter or field holds its length. An input sets that from the list. Write '' if there is none. */
  readonly count?: string;
  /** A formula for how many of the elements the library filled. */
  readonly filled?: string;
  /** The hint for each element of the list. */
  readonly each?: Hint;
  /** The array of `char` holds a string. For a parameter, give the number of bytes to set aside for it. */
  readonly text?: true | number;
  /** C keeps the number above this many low bits, which stay zero. */
  readonly shift?: number;
  /** The statuses, besides success, that the function returns and does not throw. With 'any' it throws none. */
  readonly also?: readonly string[] | 'any';
}

export interface CallbackHint {
  /** The names of the parameters, which a header's function types do not keep. */
  readonly params: string;
  readonly context: string;
  readonly once?: boolean;
  /** The constant that the callback returns to the library. */
  readonly returns?: string;
  /** If the field that `when` names has `flag` set, `buffer` is not copied. It stays with the library, and arrives as a handle. */
  readonly keeps?: {
    readonly buffer: string;
    readonly when: string;
    readonly flag: string;
    readonly handle: string;
    readonly returns: string;
  };
}

export interface MaskHint {
  /** The field that holds the mask. The default is `field_mask`. */
  readonly field?: string;
  /** A field's bit is named by this prefix and the field's name in capitals. `bits` gives another ending, or null if it has no bit. */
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
  /** The functions to bind. Like every list of names here, it is a string that is split at white space. */
  readonly bound: string;
  /** The functions that are left out, keyed by the reason. */
  readonly excluded: Readonly<Record<string, string>>;
  /** The deprecated functions that the header does not mark as such. They are left out unless `bound` lists them. */
  readonly deprecated?: string;
  /** For each inline function, the exported function that it calls and the constants that it passes. */
  readonly inline?: Readonly<
    Record<string, { readonly calls: string; readonly with: Readonly<Record<string, string>> }>
  >;
  /**
   * A key is `owner.name`, and either part may be a list. A result's name is `return`. The owner `*` stands for any
   * function or record that has no hint of its own for that name.
   */
  readonly hints: Readonly<Record<string, Hint>>;
  /** For lists of functions: a formula that must hold, and what to say otherwise. */
  readonly requires?: Readonly<Record<string, readonly (readonly [string, string])[]>>;
  readonly handles: Readonly<
    Record<string, Omit<HandleRules, 'pendingWhile'> & { readonly pendingWhile?: readonly [string, string] }>
  >;
  /** Handle types that another library has under another name. */
  readonly renamed?: Readonly<Record<string, string>>;
  readonly callbacks?: Readonly<Record<string, CallbackHint>>;
  readonly masks?: Readonly<Record<string, MaskHint>>;
  /** The enums whose values may be combined, or made at run time. */
  readonly openEnums?: string;
  /** Matches the members of enums that only count the others. */
  readonly sentinels?: RegExp;
}

export const names = (list: string | undefined): string[] => list?.split(/\s+/).filter(Boolean) ?? [];
