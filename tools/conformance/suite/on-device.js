// The array collectives of `exercise`, with their buffers moved to a device and back.
import { COLLECTIVES, prepare } from './exercise.js';
import { ok } from './expect.js';

const GUARD = 3;

/**
 * As `exercise`, with `data`, `out` or both on `device`, as `sides` says. Views that overlap stay so, and the elements
 * around them go too, so that a stray write on the device shows.
 */
export async function exerciseOn(comm, device, { sides = ['data', 'out'], ...spec }) {
  const moved = new Map();
  const originals = new Map();
  const move = async (array) => {
    if (!moved.has(array.buffer)) {
      const whole = new array.constructor(array.buffer);
      moved.set(array.buffer, { whole, buffer: await device.upload(whole) });
    }
    const first = array.byteOffset / array.BYTES_PER_ELEMENT;
    const view = moved.get(array.buffer).buffer.subarray(first, first + array.length);
    originals.set(view, array);
    return view;
  };
  const call = async (data, options) => {
    const input = data && sides.includes('data') ? await move(data) : data;
    const out = options.out && sides.includes('out') ? await move(options.out) : options.out;
    const result = await comm[spec.collective](input, { ...options, ...(out && { out }) });
    ok(result === undefined || ArrayBuffer.isView(result) || originals.has(result), 'it resolves to what it wrote');
    for (const { whole, buffer } of moved.values()) {
      whole.set(await device.read(buffer));
      buffer.dispose();
    }
    return originals.get(result) ?? result;
  };
  const bound = (name) => comm[name].bind(comm);
  const face = { rank: comm.rank, size: comm.size, [spec.collective]: call };
  for (const name of ['alloc', 'free', 'preMulSum']) face[name] = bound(name);
  const { start, check } = prepare(face, { offset: GUARD, ...spec, buffers: 'plain' });
  await check(await start());
}

export async function exerciseAllOn(comm, device, spec) {
  for (const collective of Object.keys(COLLECTIVES)) await exerciseOn(comm, device, { collective, ...spec });
}
