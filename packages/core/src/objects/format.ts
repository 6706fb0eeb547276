/**
 * Structured clone as bytes, in one format on every runtime. V8's own differs between its versions, and browsers have none.
 *
 * A value is its tag and then its parts. Counts are LEB128, and numbers little-endian. A view is written as its own bytes
 * and not its whole buffer, which for an array from `alloc` is the heap. Objects and keys are numbered as they are first
 * met, and written again as that number.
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
}

/** Below this length, a loop beats a call of the runtime's encoder. */
export const SHORT_STRING = 24;

/** Keys that repeat come early. Past this many, they are likely those of a dictionary. */
export const NUMBERED_KEYS = 4096;
