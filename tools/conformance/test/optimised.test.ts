// What must hold once V8 has optimised a call.
import { expect, test } from 'vitest';
import { node, script } from '../harness/processes.js';

test.each([2, 3000])('a hot loop that has seen a resizable array refuses a detached one of %i', async (length) => {
  const job = script(`
    const comm = await tutti.init({ backend: 'wasm-cpu' });
    const arrays = [new Float32Array(new ArrayBuffer(${4 * length}, { maxByteLength: ${8 * length} })), new Float32Array(${length})];
    const calls = [(data) => comm.allReduce(data), (data) => comm.sendRecv(data, arrays[0], { to: 0, from: 0 })];
    for (let i = 0; i < 60_000; i++) for (const call of calls) await call(arrays[i % 2]);
    structuredClone(arrays[1].buffer, { transfer: [arrays[1].buffer] });
    for (const call of calls) {
      try { await call(arrays[1]); } catch ({ code }) { console.log(code); }
    }
    await comm.close();`);
  expect((await node([job]).done).stdout).toBe('ERR_INVALID_ARGUMENT\n'.repeat(2));
});
