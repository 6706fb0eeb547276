/** `comm.device` always has `readInto`, though the device of a user's backend need not. */
import { typeOfArray } from '../../data/arrays.js';
import { copyArray } from '../../data/bytes.js';
import { checkFreeHere } from '../../data/claims.js';
import type { Device, DeviceBuffer } from '../../data/device.js';
import type { TypedArray } from '../../data/dtypes.js';
import { isDeviceBuffer } from '../../device/regions.js';
import { invalid } from '../../errors.js';
import { show } from '../../wording.js';

const WHERE = 'device.readInto';

function readThrough(device: Device, buffer: DeviceBuffer, array: TypedArray, offset = 0): Promise<TypedArray> {
  if (!isDeviceBuffer(buffer)) throw invalid(`${WHERE}: \`buffer\` must be a DeviceBuffer, but is ${show(buffer)}.`);
  typeOfArray(WHERE, 'array', array, buffer.dtype);
  checkFreeHere(WHERE, array, true);
  return device.read(buffer, offset, array.length).then((copy) => (copyArray(array, copy), array));
}

/** The device gains the method itself, so that it stays the `device` of its buffers. Only a frozen one gets a stand-in. */
export function withReadInto(device: Device): Required<Device> {
  if (device.readInto !== undefined) return device as Required<Device>;
  const readInto = readThrough.bind(undefined, device);
  if (Reflect.defineProperty(device, 'readInto', { value: readInto })) return device as Required<Device>;
  return new Proxy({} as Required<Device>, {
    has: (_, name): boolean => name === 'readInto' || name in device,
    get(_, name): unknown {
      const value: unknown = Reflect.get(device, name);
      return name === 'readInto' ? readInto : typeof value === 'function' ? value.bind(device) : value;
    },
  });
}
