// Arrays of gigabytes.
import { expect, test } from 'vitest';
import { jobPath, tutti } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';

test.each(['threads', 'processes'])('%s move a plain array of more than 4 GiB', { timeout: 300_000 }, async (mode) => {
  const { records, stderr } = await tutti(
    ['run', '-n', 2, '--mode', mode, '--backend', 'wasm-cpu', jobPath('beyond-views')],
    mode === 'processes' ? OVER_TCP : {},
  ).done;
  const inWindow = mode === 'threads' ? 'ERR_OUT_OF_MEMORY' : true;
  expect(records, stderr).toEqual([{ broadcast: true, message: true, reduce: true, inWindow }]);
});
