/**
 * The kinds of value that a setting may have. A flag, a variable and an option all go through these, so that a value
 * means the same in each. Text is read as people type it: in any case, and with spaces or a line's end round it.
 */

export interface Kind<T> {
  /** Describes a valid value, in words that can follow "must be" or "Write" in an error. */
  readonly wanted: string;
  /** Takes text, or a value of the setting's own type. Anything that is not of this kind gives undefined. */
  read(given: unknown): T | undefined;
}

const DIGITS = String.raw`\d+(?:_\d+)*`;
const NUMBER = String.raw`\+?(?:${DIGITS}(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?`;
const INFINITY = /^\+?inf(inity)?$/;

const plain = (text: string): string => text.trim().toLowerCase();
const numberOf = (digits: string): number => Number(digits.replaceAll('_', ''));

/** `parse` gives NaN for text that it cannot read. */
function numeric(wanted: string, parse: (text: string) => number, holds: (value: number) => boolean): Kind<number> {
  return {
    wanted,
    read(given) {
      const value = typeof given === 'string' ? parse(plain(given)) : given;
      // Adding 0 turns -0 into 0.
      return typeof value === 'number' && holds(value) ? value + 0 : undefined;
    },
  };
}

function parseNumber(text: string): number {
  if (INFINITY.test(text)) return Infinity;
  return new RegExp(`^${NUMBER}$`).test(text) ? numberOf(text) : NaN;
}

export const rangeOf = (least: number, most: number): string =>
  most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;

/** A whole number from `least` to `most`. */
export function integer(least: number, most = Number.MAX_SAFE_INTEGER): Kind<number> {
  const holds = (value: number): boolean => Number.isInteger(value) && value >= least && value <= most;
  return numeric(`an integer ${rangeOf(least, most)}`, parseNumber, holds);
}

/** A limit on how many times something may happen. */
export const LIMIT: Kind<number> = /* @__PURE__ */ numeric(
  'an integer of at least 0, or Infinity',
  parseNumber,
  (value) => value === Infinity || (Number.isSafeInteger(value) && value >= 0),
);

const TIME_UNITS: readonly [spellings: RegExp, ms: number][] = [
  [/^(ms|(msec|millisecond)s?)$/, 1],
  [/^(s|(sec|second)s?)$/, 1000],
  [/^(m|(min|minute)s?)$/, 60_000],
  [/^(h|(hr|hour)s?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
];

/**
 * Reads a time such as `500ms`, `1.5 min` or `1m30s` as milliseconds. A number without a unit counts units of `bareMs`.
 */
function parseTime(text: string, bareMs: number): number {
  let ms = parseNumber(text) * bareMs;
  if (Number.isNaN(ms)) {
    const parts = [...text.matchAll(new RegExp(String.raw`(${NUMBER})\s*([a-z]+)\s*`, 'gy'))];
    if (text === '' || parts.map(([whole]) => whole).join('') !== text) return NaN;
    const unitOf = (name: string): number => TIME_UNITS.find(([spellings]) => spellings.test(name))?.[1] ?? NaN;
    ms = parts.reduce((sum, [, digits, unit]) => sum + numberOf(digits) * unitOf(unit), 0);
  }
  // Otherwise 1.1s would be 1100.0000000000002, and messages would say so.
  return Number(ms.toPrecision(15));
}

/** A timeout, read as milliseconds. A number without a unit counts milliseconds. */
export const TIMEOUT: Kind<number> = /* @__PURE__ */ numeric(
  'a positive number of milliseconds, a time such as 30s or 2m, or Infinity',
  (text) => parseTime(text, 1),
  (ms) => ms > 0,
);

/** A time, read as milliseconds. A number without a unit counts seconds. */
export const SECONDS: Kind<number> = /* @__PURE__ */ numeric(
  'a time in seconds or with a unit, such as 30, 0.5, 500ms or 2m',
  (text) => parseTime(text, 1000),
  (ms) => ms >= 0,
);

/** K, M, G and T are powers of 1,024 however they are spelt, as in nccl-tests. A fraction of one is rounded to a byte. */
function parseSize(text: string): number {
  const match = new RegExp(String.raw`^(${NUMBER})\s*(?:([kmgt])i?)?(?:b|bytes?)?$`).exec(text);
  if (match === null) return NaN;
  const number = numberOf(match[1]);
  const unit = match[2] as string | undefined;
  return unit === undefined ? number : Math.round(number * 1024 ** (1 + 'kmgt'.indexOf(unit)));
}

/** A number of bytes, such as `512M`. `wanted` is how an error describes it. */
export function byteSize(wanted: string, least = 0, most = Number.MAX_SAFE_INTEGER): Kind<number> {
  return numeric(wanted, parseSize, (bytes) => Number.isInteger(bytes) && bytes >= least && bytes <= most);
}

export const SWITCH: Kind<boolean> = {
  wanted: '0 or 1, or a word such as false, true, no, yes, off or on',
  read(given) {
    const text = ['string', 'boolean', 'number'].includes(typeof given) ? plain(String(given)) : '';
    if (/^(1|true|yes|y|on)$/.test(text)) return true;
    return /^(0|false|no|n|off)$/.test(text) ? false : undefined;
  },
};

/** One of some names, in which `-` and `_` do not count: `all_reduce` and `AllReduce` are both `allreduce`. */
export function choice<T extends string>(names: readonly T[]): Kind<T> {
  const bare = (text: string): string => plain(text).replace(/[-_]/g, '');
  return {
    wanted: `one of ${names.join(', ')}`,
    read: (given) => (typeof given === 'string' ? names.find((name) => bare(name) === bare(given)) : undefined),
  };
}
