/** A device that only holds data. It is built on core's `BaseDevice`, and so is no part of the reference. */
import { BaseDevice, type Device, type TypedArray } from '@tutti/core';
import { CLASSES, copy, zeros } from '../reference/devices.js';

/** A device with no reductions, which finishes each copy a moment after its call. */
export function passiveDevice(): Device {
  return new BaseDevice<TypedArray>('passive', {
    supports: (dtype) => dtype in CLASSES,
    alloc: zeros,
    free() {},
    write: ({ memory, offset }, array) => Promise.resolve(copy(array, memory, offset)),
    read: ({ memory, offset, length }, into) => Promise.resolve(copy(memory.subarray(offset, offset + length), into)),
    synchronize() {},
  });
}
