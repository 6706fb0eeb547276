// A backend that was written before `readInto` has a device without it.
import { plainDevice } from '@tutti/conformance/internal';
import { init } from '@tutti/core';
import { wasmCpu } from '@tutti/wasm-cpu';
import { expect, test } from 'vitest';

test.each([
  ['a device', (device) => device],
  ['a frozen device', (device) => Object.freeze({ ...device })],
])('comm.device has readInto, on %s that has none', async (name, prepare) => {
  const device = prepare(plainDevice());
  const open = async (...all) =>
    Object.assign(await wasmCpu.open(...all), { deviceLink: { device, refuses: () => undefined } });
  const comm = await init({ backend: { ...wasmCpu, name: 'older', open } });
  expect(comm.device === device).toBe(name === 'a device');
  const buffer = await comm.device.upload(Int32Array.of(1, 2, 3, 4));
  const whole = new Int32Array(4);
  const part = whole.subarray(1, 3);
  expect(await comm.device.readInto(buffer, part, 2)).toBe(part);
  expect([...whole]).toEqual([0, 3, 4, 0]);
  expect(() => comm.device.readInto(buffer, new Float32Array(1))).toThrow(/device.readInto: `array` holds f32/);
  expect(() => comm.device.readInto(whole, part)).toThrow(/`buffer` must be a DeviceBuffer/);
  await expect(comm.device.readInto(buffer, whole, 1)).rejects.toThrow('out of bounds');
  await comm.close();
});
