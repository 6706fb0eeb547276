import type * as tfjs from '@tensorflow/tfjs-core';
import { tensorDevice, type DType, type TensorDevice } from '@tutti/core';
import { inOwnClass, invalid, isLive } from './tensors.js';

/** The functions of TensorFlow.js that `tfjsDevice` uses. Pass the whole module, from `import * as tf`. */
export type TfjsModule = Pick<
  typeof tfjs,
  | 'add'
  | 'backend'
  | 'concat'
  | 'engine'
  | 'getBackend'
  | 'keep'
  | 'maximum'
  | 'minimum'
  | 'mul'
  | 'reshape'
  | 'slice'
  | 'tensor1d'
  | 'zeros'
>;

const NEEDED: readonly (keyof TfjsModule)[] = [
  'add',
  'backend',
  'concat',
  'engine',
  'getBackend',
  'keep',
  'maximum',
  'minimum',
  'mul',
  'reshape',
  'slice',
  'tensor1d',
  'zeros',
];

const DTYPES: Partial<Record<DType, 'float32' | 'int32'>> = { f32: 'float32', i32: 'int32' };
const DTYPE_OF: Partial<Record<string, DType>> = { float32: 'f32', int32: 'i32' };
const OPS = { sum: 'add', prod: 'mul', min: 'minimum', max: 'maximum' } as const;

/**
 * The ops whose results follow Tutti's rules. The host runs the others: the wasm backend's float minimum and maximum
 * can drop a NaN or the sign of a zero, and the cpu backend multiplies int32 as doubles, which loses the low bits.
 */
const EXACT: Partial<Record<DType, readonly string[]>> = { f32: ['sum', 'prod'], i32: ['sum', 'min', 'max'] };
/** The backends that are trusted with int32. WebGL holds it as floats. */
const WITH_INTEGERS = ['cpu', 'wasm'];

function backendOf(tf: TfjsModule): tfjs.KernelBackend {
  try {
    return tf.backend();
  } catch (cause) {
    throw invalid('tfjsDevice: TensorFlow.js has no backend ready. Import one, and await tf.ready() first.', cause);
  }
}

/** TensorFlow.js's current backend as a `Device`, whose `import` and `export` turn tensors into buffers and back. */
export function tfjsDevice(tf: TfjsModule): TensorDevice<tfjs.Tensor> {
  if (NEEDED.some((name) => typeof tf?.[name] !== 'function'))
    throw invalid("tfjsDevice: `tf` must be the module, as in import * as tf from '@tensorflow/tfjs'.");
  const backend = backendOf(tf);
  const name = tf.getBackend();
  const holds = (dtype: DType): boolean => dtype === 'f32' || (dtype === 'i32' && WITH_INTEGERS.includes(name));
  return tensorDevice<tfjs.Tensor>({
    name: `tfjs-${name}`,
    supports: (dtype, op) => holds(dtype) && (op === undefined || EXACT[dtype]!.includes(op)),
    inspect(value) {
      // A tensor of another backend is refused, although TensorFlow.js would accept it and silently download it.
      if (!isLive(value) || tf.engine().state.tensorInfo.get(value.dataId)?.backend !== backend) return undefined;
      return { dtype: DTYPE_OF[value.dtype] ?? value.dtype, shape: value.shape };
    },
    upload: (array, dtype) => tf.tensor1d(array as Float32Array, DTYPES[dtype]),
    download: async (tensor) => inOwnClass(tensor, await tensor.data()),
    downloadCopies: name === 'wasm',
    zeros: (dtype, length) => tf.zeros([length], DTYPES[dtype]),
    // A reshape shares the values, which `assign` replaces and never changes. On wasm, `clone` would copy them.
    clone: (tensor) => tf.reshape(tensor, [tensor.size]),
    slice: (tensor, begin, length) => tf.slice(tensor, begin, length),
    concat: (tensors) => tf.concat(tensors),
    combine: (op, left, right) => tf[OPS[op as keyof typeof OPS]](left, right),
    dispose: (tensor) => tensor.dispose(),
    keep: (tensor) => void tf.keep(tensor),
  });
}
