// The arithmetic rules as a plain loop. It shares no code with the product: narrow floats are rounded by searching a
// table of their values, and integers are bigints. A value is what its typed array stores, so a narrow float is its bits.

export const INTEGERS = ['i8', 'u8', 'i16', 'u16', 'i32', 'u32', 'i64', 'u64'];
export const NARROW = ['f16', 'bf16', 'f8e4m3', 'f8e5m2'];
export const DTYPES = [...INTEGERS, 'f32', 'f64', ...NARROW];

export const opsOf = (dtype) => [
  'sum',
  'prod',
  'min',
  'max',
  ...(INTEGERS.includes(dtype) ? ['and', 'or', 'xor'] : ['avg']),
];
export const bitsOf = (dtype) => Number(/\d+/.exec(dtype)[0]);

function format(exponentBits, mantissaBits, { infinity, saturates }) {
  const bias = 2 ** (exponentBits - 1) - 1;
  const finite = (2 ** exponentBits - 1) * 2 ** mantissaBits + (infinity ? 0 : 2 ** mantissaBits - 1);
  // One more than the finite codes: the value that the next would have, which is where rounding overflows.
  const values = Array.from({ length: finite + 1 }, (_, code) => {
    const [exponent, fraction] = [Math.floor(code / 2 ** mantissaBits), (code % 2 ** mantissaBits) / 2 ** mantissaBits];
    return exponent === 0 ? fraction * 2 ** (1 - bias) : (1 + fraction) * 2 ** (exponent - bias);
  });
  return { values, finite, infinity, saturates, sign: 2 ** (exponentBits + mantissaBits) };
}

const SHAPES = {
  f16: [5, 10, { infinity: true }],
  bf16: [8, 7, { infinity: true }],
  f8e4m3: [4, 3, { saturates: true }],
  f8e5m2: [5, 2, { infinity: true, saturates: true }],
};
const formats = {};
const formatOf = (dtype) => (formats[dtype] ??= format(...SHAPES[dtype]));

export function valueOf(dtype, stored) {
  if (!NARROW.includes(dtype)) return stored;
  const { values, finite, infinity, sign } = formatOf(dtype);
  const code = stored % sign;
  const magnitude = code < finite ? values[code] : code === finite && infinity ? Infinity : NaN;
  return stored >= sign ? -magnitude : magnitude;
}

function nearest(dtype, value) {
  const { values, finite, infinity, saturates, sign } = formatOf(dtype);
  if (Number.isNaN(value)) return sign - 1;
  const magnitude = Math.abs(value);
  let [low, high] = [0, finite];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (values[middle] <= magnitude) low = middle;
    else high = middle;
  }
  const half = (values[low] + values[high]) / 2;
  let code = magnitude < half || (magnitude === half && low % 2 === 0) ? low : high;
  if (code === finite && saturates && !(infinity && magnitude === Infinity)) code--;
  return code + (value < 0 || Object.is(value, -0) ? sign : 0);
}

export function store(dtype, value) {
  if (NARROW.includes(dtype)) return nearest(dtype, value);
  if (!INTEGERS.includes(dtype)) return dtype === 'f32' ? Math.fround(value) : value;
  const wrapped = BigInt[dtype[0] === 'u' ? 'asUintN' : 'asIntN'](bitsOf(dtype), BigInt(value));
  return bitsOf(dtype) === 64 ? wrapped : Number(wrapped);
}

const STEPS = {
  sum: (a, b) => a + b,
  avg: (a, b) => a + b,
  preMulSum: (a, b) => a + b,
  prod: (a, b) => a * b,
  min: (a, b) => (typeof a === 'bigint' ? (a < b ? a : b) : Math.min(a, b)),
  max: (a, b) => (typeof a === 'bigint' ? (a > b ? a : b) : Math.max(a, b)),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

function identity(dtype, op) {
  if (op !== 'min' && op !== 'max') return { prod: 1, and: -1 }[op] ?? 0;
  if (!INTEGERS.includes(dtype)) return op === 'min' ? Infinity : -Infinity;
  const least = dtype[0] === 'u' ? 0n : -(2n ** BigInt(bitsOf(dtype) - 1));
  return op === 'min' ? least - 1n : least;
}

/** ((x0 op x1) op x2) ... of one stored value from each rank. */
export function reduce(dtype, op, inputs, scalars) {
  if (inputs.length === 0) return store(dtype, identity(dtype, op));
  const round = INTEGERS.includes(dtype) ? BigInt : dtype === 'f64' ? Number : Math.fround;
  const terms = inputs.map((input, rank) => {
    const value = round(valueOf(dtype, input));
    return op === 'preMulSum' ? round(value * round(scalars[rank])) : value;
  });
  const total = terms.reduce((a, b) => round(STEPS[op](a, b)));
  return store(dtype, op === 'avg' ? round(total / inputs.length) : total);
}

/** Bit for bit, but for the payload of a NaN. */
export function same(dtype, a, b) {
  return Object.is(valueOf(dtype, a), valueOf(dtype, b));
}
