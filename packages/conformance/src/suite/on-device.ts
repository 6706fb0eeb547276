/** The array collectives of `exercise`, with their buffers moved to a device and back. */
import type { Communicator, Data, Device, DeviceBuffer, TypedArray } from '@tutti/core';
import { callByName, classOf, COLLECTIVE_NAMES, prepare, type Spec } from './exercise.js';
import { ok } from './expect.js';

const GUARD = 3;

interface DeviceSpec extends Spec {
  /** Which buffers are on the device. Both, by default. */
  readonly sides?: readonly ('data' | 'out')[];
}

const bytesOf = ({ buffer, byteOffset, byteLength }: TypedArray): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

/**
 * As `exercise`, on `device`. Views that overlap stay so, and the elements around them go too, so that a stray write on
 * the device shows.
 */
export async function exerciseOn(
  comm: Communicator,
  device: Device,
  { sides = ['data', 'out'], ...spec }: DeviceSpec,
): Promise<void> {
  const moved = new Map<ArrayBufferLike, { whole: TypedArray; buffer: DeviceBuffer }>();
  const originals = new Map<Data | undefined, TypedArray>();
  const move = async (array: TypedArray): Promise<DeviceBuffer> => {
    if (!moved.has(array.buffer)) {
      const whole = new (classOf(array))(array.buffer);
      moved.set(array.buffer, { whole, buffer: await device.upload(whole) });
    }
    const first = array.byteOffset / array.BYTES_PER_ELEMENT;
    const view = moved.get(array.buffer)!.buffer.subarray(first, first + array.length);
    originals.set(view, array);
    return view;
  };
  const { data, options, check } = prepare(comm, { offset: GUARD, ...spec, buffers: 'plain' });
  const input = data && sides.includes('data') ? await move(data) : data;
  const out = options.out && sides.includes('out') ? await move(options.out) : options.out;
  const result = await callByName<Data>(comm, spec.collective, input, { ...options, ...(out && { out }) });
  const written = originals.get(result) ?? result;
  ok(written === undefined || ArrayBuffer.isView(written), 'it resolves to what it wrote');
  for (const { whole, buffer } of moved.values()) {
    bytesOf(whole).set(bytesOf(await device.read(buffer)));
    buffer.dispose();
  }
  await check(written);
}

/** Every array collective once, on `device`. */
export async function exerciseAllOn(
  comm: Communicator,
  device: Device,
  spec: Omit<DeviceSpec, 'collective'>,
): Promise<void> {
  for (const collective of COLLECTIVE_NAMES) await exerciseOn(comm, device, { collective, ...spec });
}
