/** The few assertions that the suite needs. They import no code, so that they run wherever a rank does. */
import type { ErrorCode, TuttiError } from '@tutti/core';

/** Text that an error's message must hold. */
export type Pattern = string | RegExp;

/** How much of a long value is shown on either side of its first difference. */
const CONTEXT = 100;

const text = (value: unknown): string =>
  JSON.stringify(value, (_, part: unknown) => {
    if (typeof part === 'bigint') return `${part}n`;
    if (Object.is(part, -0)) return '<-0>';
    if (part === undefined || (typeof part === 'number' && !Number.isFinite(part))) return `<${part}>`;
    return ArrayBuffer.isView(part) ? Array.from(part as Uint8Array) : part;
  });

const around = (whole: string, at: number): string =>
  `${at > CONTEXT ? '...' : ''}${whole.slice(Math.max(0, at - CONTEXT), at + CONTEXT)}${whole.length > at + CONTEXT ? '...' : ''}`;

/** Fails, saying `what` should have been so. */
export function ok(condition: unknown, what: string): asserts condition {
  if (!condition) throw new Error(`not true: ${what}`);
}

/** Compares by value. A typed array equals a plain one of the same numbers, and -0 differs from 0. */
export function equal(actual: unknown, expected: unknown): void {
  const got = text(actual);
  const wanted = text(expected);
  if (got === wanted) return;
  let at = 0;
  while (got[at] === wanted[at]) at++;
  throw new Error(`expected ${around(wanted, at)}, got ${around(got, at)}`);
}

function check(thrown: unknown, code: ErrorCode, patterns: Pattern[]): TuttiError {
  const error = thrown as TuttiError | undefined;
  const message = error?.message ?? '';
  const fits = error?.name === 'TuttiError' && error.code === code && message.includes(code);
  const missing = patterns.find((pattern) =>
    typeof pattern === 'string' ? !message.includes(pattern) : !pattern.test(message),
  );
  if (fits && missing === undefined) return error;
  throw new Error(`expected ${code}${missing ? ` with ${String(missing)}` : ''}, got ${error?.stack ?? 'no error'}`);
}

/** Gives the error that `call` must throw. */
export function throws(call: () => unknown, code: ErrorCode, ...patterns: Pattern[]): TuttiError {
  try {
    call();
  } catch (error) {
    return check(error, code, patterns);
  }
  throw new Error(`expected ${code} from ${String(call)}`);
}

/** Gives the error that `promise` must reject with. */
export async function rejects(promise: Promise<unknown>, code: ErrorCode, ...patterns: Pattern[]): Promise<TuttiError> {
  const thrown = await promise.then(
    () => undefined,
    (error: unknown) => error,
  );
  return check(thrown, code, patterns);
}
