/** `comm.device` where there is no GPU: buffers in the backend's fastest host memory. */
import type { Extent } from '../backend/device-link.js';
import type { HostMemory } from '../backend/link.js';
import { allocate, free } from '../data/allocations.js';
import { overlap } from '../data/arrays.js';
import { copyArray, piecesOf } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { BaseDevice } from './base-device.js';

function view({ memory, offset, length }: Extent<TypedArray>): TypedArray {
  return memory.subarray(offset, offset + length);
}

/** The source, or a copy of it if it overlaps the target at a shift. */
function apartFrom(target: TypedArray, source: TypedArray): TypedArray {
  if (!overlap(source, target) || source.byteOffset === target.byteOffset) return source;
  // A Buffer's own `slice` makes no copy.
  return Uint8Array.prototype.slice.call(source);
}

/** Every method has finished its work by the time that it returns. */
export class HostDevice extends BaseDevice<TypedArray> {
  constructor(host: HostMemory) {
    super('host', {
      view,
      supports: () => true,
      alloc: (dtype, length) => allocate('device.alloc', host, dtype, length),
      free: (memory) => free('dispose', memory),
      write: (to, array) => copyArray(view(to), apartFrom(view(to), array)),
      read: (from, into) => copyArray(into, view(from)),
      reduce(op, source, destination) {
        const from = piecesOf(apartFrom(view(destination), view(source)));
        const spec = { dtype: source.dtype, op, prefixes: false, ranks: 1, scales: undefined };
        piecesOf(view(destination)).forEach((to, i) => host.fold(spec, [to, from[i]], [to]));
      },
      synchronize() {},
    });
  }
}
