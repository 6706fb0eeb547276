import { expect } from 'vitest';
import { node, script } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';

/** In a process of its own, whose memory is the job's alone. */
export async function measure(mode, name, argument) {
  const job = new URL('../jobs/memory.js', import.meta.url);
  const options = JSON.stringify({ ranks: 2, mode, backend: 'wasm-cpu', data: [name, argument] });
  const { records, stderr } = await node(
    [script(`console.log(JSON.stringify({ all: await tutti.launch('${job}', ${options}) }))`)],
    mode === 'processes' ? OVER_TCP : {},
  ).done;
  expect(stderr).toBe('');
  return records[0].all;
}

export async function expectFlat(mode, name, argument) {
  for (const { heap, rss } of await measure(mode, name, argument)) {
    expect(heap).toBeLessThan(1);
    // The engine's young generation may still be growing to its full size.
    expect(rss).toBeLessThan(48);
  }
}
