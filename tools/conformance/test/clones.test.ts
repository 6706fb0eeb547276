// The values that pass between `launch` and its ranks, and the state that `elastic` goes back to.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { encode, F16Bits, initAll, launch } from '@tutti/core';
import { describe, expect, test } from 'vitest';
import { node, scratchFolder, script, TUTTI } from '../harness/processes.js';

function moduleOf(text) {
  const path = join(scratchFolder(), 'job.mjs');
  writeFileSync(path, text);
  return path;
}

describe.each(['threads', 'processes'])('launch on %s', (mode) => {
  const run = (body, data) => launch(moduleOf(`export default ${body}`), { ranks: 1, mode, backend: 'wasm-cpu', data });

  test('takes and gives deep values with joined views, and copies arrays from alloc', async () => {
    const [comm] = await initAll(1);
    const flat = comm.alloc('f32', 4);
    let list = { flat, bias: flat.subarray(2), half: encode('f16', [1]), error: new DOMException('no', 'AbortError') };
    for (let i = 0; i < 20_000; i++) list = { next: list };
    let [copy] = await run('(_, data) => data', list).finally(() => comm.close());
    for (let i = 0; i < 20_000; i++) copy = copy.next;
    copy.flat.fill(5);
    expect([[...copy.bias], copy.flat.buffer.byteLength, flat[0]]).toEqual([[5, 5], 16, 0]);
    expect([copy.half instanceof F16Bits, copy.error.name]).toEqual([true, 'AbortError']);
  });

  test('copies `data` at the call', async () => {
    const data = { list: [1], array: Int32Array.of(2) };
    const job = run('(_, data) => data', data);
    data.list.pop();
    data.array.fill(0);
    expect(await job).toEqual([{ list: [1], array: Int32Array.of(2) }]);
  });

  test('shares shared memory or refuses it', async () => {
    const shared = new Int32Array(new SharedArrayBuffer(4));
    const given = run('(_, array) => array.fill(7)', shared);
    if (mode === 'threads') {
      const [result] = await given;
      expect([shared[0]++, result[0]]).toEqual([7, 8]);
    } else {
      await expect(given).rejects.toThrow(/ERR_INVALID_ARGUMENT.*`data`.*SharedArrayBuffer/);
      await expect(run('() => new Int8Array(new SharedArrayBuffer(1))')).rejects.toThrow(/result.*SharedArrayBuffer/);
    }
  });

  test('rejects with a DOMException that a rank has thrown', async () => {
    const { code, cause } = await run("() => atob('%')").catch((error) => error);
    expect([code, cause instanceof DOMException, cause.name]).toEqual(['ERR_ABORTED', true, 'InvalidCharacterError']);
    expect(cause.stack).toMatch(/job\.mjs/);
  });
});

test.each(['threads', 'processes'])("elastic's state keeps its views joined through a heal, on %s", async (mode) => {
  const job = script(`
    const flat = new Float32Array(4);
    let state = { step: 0, flat, bias: flat.subarray(2) };
    await tutti.elastic({ save: () => state, restore: (saved) => (state = saved) }, async (comm, commit) => {
      while (state.step < 4) {
        if (comm.rank === 2 && comm.size === 3 && state.step === 2 && !process.env.TUTTI_RESTARTS) process.exit(1);
        await comm.barrier();
        state.flat[3] += ++state.step;
        await commit();
      }
      if (comm.rank === 0) console.log(JSON.stringify({ bias: [...state.bias], isRestored: state.flat !== flat }));
    });`);
  const { records, stderr } = await node([TUTTI, 'run', '-n', 3, '--mode', mode, '--max-restarts', 1, job]).done;
  expect(records, stderr).toEqual([{ bias: [0, 10], isRestored: true }]);
});
