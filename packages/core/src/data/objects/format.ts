/**
 * Structured clone as bytes, in one format on every runtime. V8's own differs between its versions, and browsers have none.
 * The bytes only travel between ranks of one release, and are never stored.
 *
 * A value is its tag and then its parts. Counts are LEB128, and numbers little-endian. Objects and keys are numbered as
 * they are first met, and written again as that number. The bytes of views and buffers follow the value, in a table that
 * `buffer-table.ts` describes.
 */
export const enum Tag {
  UNDEFINED,
  NULL,
  FALSE,
  TRUE,
  COUNT,
  DOUBLE,
  BIGINT,
  /** A short string. */
  ASCII,
  UTF8,
  /** A string with a lone surrogate, which UTF-8 cannot hold. */
  UTF16,
  /** An object that has been written before, as its number. */
  AGAIN,
  OBJECT,
  ARRAY,
  /** A long array of numbers, as doubles. */
  NUMBERS,
  /** An array with holes, or with other properties. */
  SPARSE,
  MAP,
  SET,
  VIEW,
  BUFFER,
  DATE,
  REGEXP,
  BOXED,
  ERROR,
  DOM_EXCEPTION,
  /** An object that `postMessage` carries beside the bytes, as its index among those. */
  ATTACHED,
  /** A view of such an object. */
  ATTACHED_VIEW,
  /** A part of a thrown value that cannot be cloned. */
  OMITTED,
}

/** Below this length, a loop beats a call of the runtime's encoder. */
export const SHORT_STRING = 24;

/** How many keys get numbers. Keys that repeat come early, and any past this many are likely those of a dictionary. */
export const NUMBERED_KEYS = 4096;

/** The classes that a clone of an error keeps, besides `Error`. */
export const ERRORS: Readonly<Record<string, ErrorConstructor>> = {
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
};

/** A value as it goes by `postMessage`. Among threads, what has no bytes to copy is `attached`, such as shared memory. */
export interface Packed {
  readonly bytes: Uint8Array;
  readonly attached?: readonly object[];
}
