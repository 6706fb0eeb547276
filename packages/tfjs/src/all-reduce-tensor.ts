import { keep, tensor, type Rank, type Tensor } from '@tensorflow/tfjs-core';
import type { Collectives, Handle, Op } from '@tutti/core';
import { callInOrder } from './overlap/call-order.js';
import { read } from './overlap/host-memory.js';
import { typeOf } from './state/stored-tensor.js';
import { arrayFor, checkCall, checkTensor, labelled, type SharedOptions } from './tensors.js';

const NAME = 'allReduceTensor';

/**
 * Reduces a float32 or int32 tensor over the ranks, element by element, and gives every rank the same bits. The default
 * `op` is `'sum'`. It resolves to a new tensor of the same shape, which the caller must dispose. `input` is not changed,
 * and may be disposed as soon as the call returns.
 */
export function allReduceTensor<R extends Rank>(
  comm: Collectives,
  input: Tensor<R>,
  options: SharedOptions & { op?: Op<'f32'> | Op<'i32'> } = {},
): Handle<Tensor<R>> {
  const shared = checkCall(NAME, comm, options, ['op']);
  checkTensor(NAME, { key: 'tensor', path: 'tensor', value: input }, ['float32', 'int32']);
  const { shape, dtype, size } = input;
  // The label makes the ranks compare their shapes, and not only their lengths.
  const reduction = { ...labelled(NAME, shared, typeOf(input)), op: options.op as Op<'f32'> };
  const values = new (arrayFor(input))(size);
  return callInOrder(
    comm,
    read(input, (own) => values.set(own)),
    () => comm.allReduce(values as Float32Array, reduction),
    // The result gets `keep`, because `waitSync` may be called inside a `tidy`.
    () => keep(tensor(values, shape, dtype)),
  );
}
