import { TuttiError } from '@tutti/core';
import type { CallOptions, Collectives, Data, DeviceBuffer, DType, FloatDType, Handle, NativeF16 } from '@tutti/core';
import { checkChoice, checkOptions, invalid, refuse, show, tagOf } from './checks.js';
import type { Compressor, Floats } from './compressor.js';
import { HOST_ARRAYS, isDeviceBuffer, onDevice, onHost } from './exchange/call.js';

const NAME = 'allReduceCompressed';
const KNOWN = ['compressor', 'residual', 'op', 'dtype', 'algorithm', 'reproducible', 'label', 'signal', 'timeoutMs'];

/** A buffer of floats that `allReduceCompressed` takes. An unsigned array holds the bits of narrow floats. */
export type Gradient = Floats | Uint16Array | Uint8Array | NativeF16 | DeviceBuffer<FloatDType>;

/** The options of `allReduceCompressed`. */
export interface CompressedOptions<Residual extends Floats = Floats> extends Omit<
  CallOptions<FloatDType>,
  'algorithm'
> {
  /** How to compress the data. It must be of the same kind and settings on every rank. */
  compressor: Compressor;
  /**
   * Holds what compression has dropped, which the next call adds back. It must be as long as the data, and start as
   * zeros. It changes only if the call succeeds. With `null`, what is dropped is lost.
   */
  residual?: Residual | null;
  /** Whether to sum or to average the ranks' data. The default is `'sum'`. */
  op?: 'sum' | 'avg';
}

const FLOATS: Record<string, FloatDType> = { Float32Array: 'f32', Float64Array: 'f64', Float16Array: 'f16' };
const BITS: Record<string, readonly unknown[]> = { Uint16Array: ['f16', 'bf16'], Uint8Array: ['f8e4m3', 'f8e5m2'] };

function dtypeOf(data: unknown, given: unknown): FloatDType {
  const isBuffer = isDeviceBuffer(data);
  const tag = isBuffer ? '' : (tagOf(data) ?? refuse(NAME, 'data', 'a typed array or a DeviceBuffer of floats', data));
  const own = tag in FLOATS ? FLOATS[tag] : (data as { dtype?: DType }).dtype;
  if (own !== undefined && given !== undefined && given !== own)
    throw invalid(`${NAME}: \`data\` holds ${own}, but \`dtype\` is ${show(given)}. \`dtype\` converts nothing.`);
  const dtype = own ?? (given as DType);
  if (isBuffer ? dtype in HOST_ARRAYS : tag in FLOATS || BITS[tag]?.includes(dtype)) return dtype as FloatDType;
  const hint = tag in BITS ? `, or pass \`dtype\` if these are the bits of ${BITS[tag].join(' or ')}` : '';
  const what = isBuffer ? `holds ${own}` : `is ${show(data)}`;
  throw invalid(`${NAME}: \`data\` must hold floats, but ${what}. Use allReduce for integers${hint}.`);
}

/** Gathered payloads may be twice as long as the data, and Node 20 has no array of over 2^32 bytes. */
function checkLength(length: number, dtype: FloatDType): void {
  const most = dtype === 'f64' ? 2 ** 28 : 2 ** 29;
  if (length <= most) return;
  throw new TuttiError(
    'ERR_UNSUPPORTED',
    `${NAME}: it takes at most ${most} ${dtype}, not ${length}. Split the tensor.`,
  );
}

function checkCompressor(value: unknown): Compressor {
  const compressor = value as Partial<Compressor> | null | undefined;
  if (typeof compressor?.exchange === 'function' && typeof compressor.name === 'string') return value as Compressor;
  return refuse(NAME, 'compressor', 'a Compressor, such as topK({ ratio: 0.01 })', value);
}

function checkResidual(value: unknown, data: Data, dtype: DType, compressor: Compressor): Floats | undefined {
  const kind = dtype === 'f64' ? 'Float64Array' : 'Float32Array';
  if (value === undefined && compressor.needsResidual) {
    throw invalid(
      `${NAME}: ${compressor.name} drops most of a gradient, so it needs a \`residual\`: pass the same ` +
        `new ${kind}(${data.length}) to every call, or null to lose what is dropped.`,
    );
  }
  if (value === undefined || value === null) return undefined;
  if (tagOf(value) !== kind) refuse(NAME, 'residual', `a ${kind} for ${dtype} data`, value);
  const residual = value as Floats;
  if (residual.length !== data.length)
    throw invalid(
      `${NAME}: \`residual\` must have ${data.length} elements, as \`data\` does, but has ${residual.length}.`,
    );
  if (isDeviceBuffer(data)) return residual;
  const gap = residual.byteOffset - data.byteOffset;
  if (residual.buffer === data.buffer && gap < data.byteLength && -gap < residual.byteLength)
    throw invalid(`${NAME}: \`residual\` overlaps \`data\`, and both are written.`);
  return residual;
}

/** Sums or averages floats in place, sending them compressed. Every rank gets the same bits. */
export function allReduceCompressed<T extends Gradient>(
  comm: Collectives,
  data: T,
  options: CompressedOptions<T extends Float64Array | DeviceBuffer<'f64'> ? Float64Array : Float32Array>,
): Handle<T> {
  if (typeof comm?.compose !== 'function') refuse(NAME, 'comm', 'a Communicator', comm);
  const given = checkOptions(NAME, options, KNOWN);
  const { reproducible, label, signal, timeoutMs } = options;
  if (given.algorithm !== undefined)
    throw invalid(`${NAME}: \`algorithm\` cannot apply, as the compressor decides how its payloads travel.`);
  const dtype = dtypeOf(data, given.dtype);
  const op = checkChoice(NAME, 'op', given.op === undefined ? 'sum' : given.op, ['sum', 'avg']);
  const compressor = checkCompressor(given.compressor);
  checkLength(data.length, dtype);
  const residual = checkResidual(given.residual, data, dtype, compressor);
  const { length } = data;
  compressor.check?.(length);

  const call = { compressor, dtype, length, residual, reduction: { op, reproducible } };
  const signature = `${dtype} x ${length}${isDeviceBuffer(data) ? ' on a device' : ''}, ${op}, ${compressor.name}`;
  const writes = residual === undefined ? [data] : [data, residual];
  return comm.compose({ name: NAME, signature, writes, reproducible, label, signal, timeoutMs }, function* (inner) {
    yield* isDeviceBuffer(data) ? onDevice(inner, call, data) : onHost(inner, call, data);
    return data;
  });
}
