/**
 * Moves values between tensors and arrays. New arrays as long as a model's gradients would make V8 collect all its
 * garbage every few steps, which costs more than sending them. So a step allocates none where the backend allows.
 */
import { backend, getBackend, keep, reshape, tensor, type Tensor } from '@tensorflow/tfjs-core';
import type { Values } from '../tensors.js';

/** The backends whose tensors are in host memory. On the others, `dataSync` stalls the GPU or is not available. */
const ON_HOST = ['cpu', 'wasm', 'tensorflow'];

/**
 * Passes a tensor's values to `use`, which must not keep them. It does so at once if it can, and otherwise returns a
 * promise. Either way the caller may dispose the tensor as soon as this returns.
 */
export function read(source: Tensor, use: (values: Values) => void): Promise<void> | undefined {
  if (ON_HOST.includes(getBackend())) {
    // The wasm backend can show a tensor where it lies, while its `dataSync` makes a copy.
    const wasm = backend() as { typedArrayFromHeap?(source: Tensor): Values };
    use(wasm.typedArrayFromHeap?.(source) ?? source.dataSync());
    return undefined;
  }
  // A reshape keeps the values without a copy.
  const held = keep(reshape(source, source.shape));
  return held
    .data()
    .then(use)
    .finally(() => held.dispose());
}

/** A tensor that does not share `values`. Only the wasm backend copies them by itself. */
export const tensorOf = (values: Float32Array, shape: number[]): Tensor =>
  tensor(getBackend() === 'wasm' ? values : values.slice(), shape);

/** Arrays that are free to be used again. They are held weakly, so they go once training has ended. */
let spares: WeakRef<Float32Array>[] = [];

/** An array with any contents. */
export function takeArray(length: number): Float32Array {
  const spare = spares.find((one) => one.deref()?.length === length);
  spares = spares.filter((one) => one !== spare && one.deref() !== undefined);
  return spare?.deref() ?? new Float32Array(length);
}

/** Nothing may use the array any more, nor a view of it. */
export function giveBack(array: Float32Array): void {
  spares.push(new WeakRef(array));
}
