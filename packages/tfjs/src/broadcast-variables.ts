import { tensor, Variable } from '@tensorflow/tfjs-core';
import type { Collectives, Handle } from '@tutti/core';
import {
  checkCall,
  checkTensor,
  describe,
  entriesOf,
  inOwnClass,
  invalid,
  type Entry,
  type SharedOptions,
} from './tensors.js';

const NAME = 'broadcastVariables';
const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };

/** A variable, or a weight of a layer, which reads as one. */
type Weight = Variable | { read(): unknown };

function unwrap({ path, value }: Entry): unknown {
  const weight = value as { read?: () => unknown } | null | undefined;
  try {
    return typeof weight?.read === 'function' ? weight.read() : value;
  } catch (cause) {
    throw invalid(`${NAME}: \`${path}\` is disposed, or cannot be read.`, cause);
  }
}

function variableOf(entry: Entry): Entry<Variable> {
  const variable = checkTensor(NAME, { ...entry, value: unwrap(entry) }, Object.keys(ARRAYS));
  if (variable instanceof Variable) return { ...entry, value: variable as Variable };
  throw invalid(`${NAME}: \`${entry.path}\` is a tensor, which cannot change. Pass variables, such as model.weights.`);
}

const arrayFor = ({ dtype }: Variable): (typeof ARRAYS)[keyof typeof ARRAYS] => ARRAYS[dtype as keyof typeof ARRAYS];

/**
 * Assigns to every rank's variables the values that the root's have at the call. A list is matched by position, and
 * a map by name. The variables change together, and only on success.
 */
export function broadcastVariables(
  comm: Collectives,
  variables: readonly Weight[] | Readonly<Record<string, Weight>>,
  options: SharedOptions & { root: number },
): Handle<void> {
  const shared = checkCall(NAME, comm, options, ['root']);
  const { root } = options;
  if (!Number.isInteger(root) || root < 0 || root >= comm.size)
    throw invalid(`${NAME}: \`root\` must be an integer from 0 to ${comm.size - 1}, but is ${String(root)}.`);
  const entries = entriesOf(NAME, 'variables', variables).map(variableOf);
  let end = 0;
  const places = entries.map(({ value }) => [end, (end += value.size * arrayFor(value).BYTES_PER_ELEMENT)]);
  const packed = new Uint8Array(end);
  if (comm.rank === root) {
    entries.forEach(({ value }, i) => {
      const { buffer, byteOffset, byteLength } = inOwnClass(value, value.dataSync());
      packed.set(new Uint8Array(buffer, byteOffset, byteLength), places[i][0]);
    });
  }
  return comm.compose({ ...shared, name: NAME, signature: `root ${root}, ${describe(entries)}` }, function* (inner) {
    yield inner.broadcast(packed, { root });
    if (inner.rank === root) return;
    entries.forEach(({ value: variable }, i) => {
      if (variable.isDisposed) return;
      const values = new (arrayFor(variable))(packed.buffer.slice(places[i][0], places[i][1]));
      const received = tensor(values, variable.shape, variable.dtype);
      variable.assign(received);
      received.dispose();
    });
  });
}
