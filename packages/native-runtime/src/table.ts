/** The table that describes a library's functions. The generator writes it, and the rest of this package runs it. */

/** The C types of numbers, by their signedness and their bits. */
export type NumberType = 'i8' | 'u8' | 'i16' | 'u16' | 'i32' | 'u32' | 'i64' | 'u64' | 'f32' | 'f64';

/** An expression over a function's parameters, or over the fields of a record. */
export type Formula<T> = (values: never) => T;
/** A formula for a number of elements or bytes. */
export type Count = Formula<number | bigint>;

/** How a C value looks from JavaScript. */
export type Shape =
  /** With `shift`, the value is a positive number that C keeps above some low bits, which stay zero. */
  | { readonly kind: 'number'; readonly type: NumberType; readonly shift?: number }
  | { readonly kind: 'enum'; readonly type: NumberType; readonly name: string }
  | { readonly kind: 'string'; readonly optional?: boolean }
  /** Arrays that lie within their record. */
  | { readonly kind: 'text' | 'bytes'; readonly length: number }
  | { readonly kind: 'array'; readonly of: Shape; readonly length: number }
  | { readonly kind: 'record'; readonly name: string }
  | HandleShape
  /** Host memory of at least `bytes`. Where a callback leaves it with the library, `kept` names its handle. */
  | {
      readonly kind: 'buffer';
      readonly bytes: Count;
      readonly optional?: boolean;
      readonly orAddress?: boolean;
      readonly kept?: string;
    }
  | { readonly kind: 'pointer'; readonly to: Shape; readonly optional?: boolean }
  /** `count` is how many elements the library may fill, and `filled` how many it has. A list that is passed in needs neither. */
  | {
      readonly kind: 'list';
      readonly of: Shape;
      readonly count?: Count;
      readonly filled?: Count;
      readonly optional?: boolean;
    }
  | { readonly kind: 'callback'; readonly name: string };

/** An opaque pointer to an object of the type `name`. */
export interface HandleShape {
  readonly kind: 'handle';
  readonly name: string;
  readonly optional?: boolean;
  /** The call ends the handle. */
  readonly releases?: boolean;
  /** The handle stands for this much host memory. */
  readonly bytes?: Count;
  /** Where this is false, the handle only shows that something is there, and comes closed. */
  readonly usable?: Formula<boolean>;
  /** A callback brings a new object, not one that the caller already has. */
  readonly fresh?: boolean;
}

/** A parameter or a field. Without a role, the caller gives it. */
export interface Slot {
  readonly name: string;
  readonly shape: Shape;
  /**
   * `out` is returned; `inout` is given and returned; `late` is written after the call has returned; `printed` is a
   * stream whose text is returned; `length` is that of `lists`; `context` identifies the callback before it.
   */
  readonly role?: 'out' | 'inout' | 'late' | 'printed' | 'length' | 'context' | 'fixed';
  readonly lists?: readonly string[];
  readonly value?: number;
}

/** A field of a record. */
export interface Field extends Slot {
  readonly offset: number;
  /** Its bit in the record's mask. */
  readonly bit?: number;
}

/** How a struct or a union lies in memory. */
export interface RecordLayout {
  readonly size: number;
  readonly union?: boolean;
  readonly fields: readonly Field[];
  /** The field that says which others are set, and the bits of it that are flags for the caller to give. */
  readonly mask?: { readonly name: string; readonly flags: number };
  /** The bytes of its initialiser macro, in hexadecimal. */
  readonly initial?: string;
}

/** The lifetime of one type of handle. */
export interface HandleRules {
  /** The type of the handle that it is made from. That one cannot be released first, unless `endsWithParent`. */
  readonly parent?: string;
  readonly endsWithParent?: boolean;
  /** The library goes on using the buffers of the call that made it. */
  readonly holdsBuffers?: boolean;
  /** The handle's operation is pending while this function returns this status. If it is released then, its parent holds its buffers. */
  readonly pendingWhile?: readonly [string, number];
  /** The function that releases the handle if its thread ends first. */
  readonly atExit?: string;
  /** A handle of this type can be made from an address that another library gave. */
  readonly adoptable?: boolean;
}

/** What a function returns. */
export type Result =
  | { readonly kind: 'void' }
  | { readonly kind: 'value'; readonly shape: Shape }
  /** A status that is not a success is thrown, unless it is among `also`. */
  | { readonly kind: 'status'; readonly also?: readonly number[] }
  /** Null, a negative status, or a handle. */
  | { readonly kind: 'statusOrHandle'; readonly shape: HandleShape };

/** A function of the library. */
export interface Signature {
  readonly symbol: string;
  readonly params: readonly Slot[];
  readonly result: Result;
  /** Each condition that the library assumes without checking, with the message for a call that breaks it. */
  readonly requires?: readonly (readonly [Formula<boolean>, string])[];
}

/** A type of callback. With `once`, each callback that is registered runs at most once. */
export interface CallbackSignature {
  readonly params: readonly Slot[];
  readonly once?: boolean;
}

/** Everything that the bindings know about one library. */
export interface Table {
  readonly title: string;
  /** A variable and the value that it has while the library loads, unless the user has set it. */
  readonly loadsWith?: readonly [string, string];
  readonly status: { readonly type: string; readonly successes: readonly number[]; readonly text: string };
  /** The names of each enum's values. One that takes other values too has no entry. */
  readonly enums: Readonly<Record<string, Readonly<Record<string, string>>>>;
  readonly handles: Readonly<Record<string, HandleRules>>;
  readonly records: Readonly<Record<string, RecordLayout>>;
  readonly callbacks: Readonly<Record<string, CallbackSignature>>;
  readonly functions: Readonly<Record<string, Signature>>;
}

/** Returns how many bytes a value takes within a record or a list. */
export function sizeOf(shape: Shape, { records }: Pick<Table, 'records'>): number {
  if (shape.kind === 'number' || shape.kind === 'enum') return Number(shape.type.slice(1)) / 8;
  if (shape.kind === 'text' || shape.kind === 'bytes') return shape.length;
  if (shape.kind === 'array') return shape.length * sizeOf(shape.of, { records });
  return shape.kind === 'record' ? records[shape.name].size : 8;
}
