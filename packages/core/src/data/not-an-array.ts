/** The error for a value that was given where a typed array is needed, with advice that fits the value. */
import { invalid, type TuttiError } from '../errors.js';
import { show } from '../wording.js';

function adviceFor(value: unknown): string {
  if (Array.isArray(value)) return ' Convert it with Float64Array.from(), or use an object collective.';
  if (typeof value !== 'object' || value === null) return '';
  if (show(value).startsWith('a Proxy')) return " Pass the array itself, as from Vue's toRaw().";
  if (show(value) === 'a GPUBuffer')
    return " Wrap it with @tutti/web, as in webgpuDevice(gpu).wrap(buffer, 'f32', length).";
  if (value instanceof Promise) return ' Await it first.';
  if (value instanceof DataView || 'byteLength' in value)
    return ' Make a view of it, such as new Float32Array(buffer).';
  if (['shape', 'dims', 'dtype'].some((name) => name in value)) {
    return (
      " For another library's tensor, pass the typed array of its data, or wrap it with a device: " +
      'tfjsDevice() of @tutti/tfjs for TensorFlow.js, and tensorDevice() for any other.'
    );
  }
  return '';
}

export function notAnArray(where: string, name: string, value: unknown): TuttiError {
  let advice = '';
  try {
    advice = adviceFor(value);
  } catch {
    // Any access to a Proxy may throw. The error then has no advice.
  }
  return invalid(`${where}: \`${name}\` must be a typed array, but is ${show(value)}.${advice}`);
}
