/** `comm.device` where there is no GPU: buffers in the backend's fastest host memory. */
import { platform } from '#platform';
import type { Extent } from '../backend/device-link.js';
import type { HostMemory } from '../backend/link.js';
import { allocate, free } from '../data/allocations.js';
import { bytesOf, overlap } from '../data/arrays.js';
import type { TypedArray } from '../data/dtypes.js';
import { BaseDevice } from './base-device.js';

function view({ memory, offset, length }: Extent<TypedArray>): TypedArray {
  return memory.subarray(offset, offset + length);
}

/** All work is done within the call. */
export class HostDevice extends BaseDevice<TypedArray> {
  constructor(host: HostMemory) {
    super('host', {
      view,
      supports: () => true,
      alloc: (dtype, length) => allocate('device.alloc', host, dtype, length),
      free: (memory) => free('dispose', memory),
      write: (to, array) => bytesOf(view(to)).set(bytesOf(array)),
      read: (from, into) => platform.copy(bytesOf(into), bytesOf(view(from))),
      reduce(op, source, destination) {
        const [from, to] = [bytesOf(view(source)), bytesOf(view(destination))];
        const shifted = overlap(from, to) && from.byteOffset !== to.byteOffset;
        const spec = { dtype: source.dtype, op, prefixes: false, ranks: 1, scales: undefined };
        host.fold(spec, [to, shifted ? from.slice() : from], [to]);
      },
      synchronize() {},
    });
  }
}
