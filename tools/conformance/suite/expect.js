// The few assertions that the suite needs, with no import, so that it runs wherever a rank does.

const text = (value) =>
  JSON.stringify(value, (_, part) => {
    if (typeof part === 'bigint') return `${part}n`;
    if (part === undefined || Object.is(part, -0) || (typeof part === 'number' && !Number.isFinite(part))) {
      return Object.is(part, -0) ? '<-0>' : `<${part}>`;
    }
    return ArrayBuffer.isView(part) ? Array.from(part) : part;
  });

export function ok(condition, what) {
  if (!condition) throw new Error(`not true: ${what}`);
}

export function equal(actual, expected) {
  if (text(actual) !== text(expected)) throw new Error(`expected ${text(expected)}, got ${text(actual)}`);
}

function check(error, code, patterns) {
  const fits = error?.name === 'TuttiError' && error.code === code && error.message.includes(code);
  const missing = patterns.find((pattern) =>
    typeof pattern === 'string' ? !error?.message.includes(pattern) : !pattern.test(error?.message),
  );
  if (!fits || missing) throw new Error(`expected ${code} ${missing ?? ''}, got ${error?.stack ?? 'no error'}`);
  return error;
}

export function throws(call, code, ...patterns) {
  try {
    call();
  } catch (error) {
    return check(error, code, patterns);
  }
  throw new Error(`expected ${code} from ${call}`);
}

export async function rejects(promise, code, ...patterns) {
  return check(
    await promise.then(
      () => undefined,
      (error) => error,
    ),
    code,
    patterns,
  );
}
