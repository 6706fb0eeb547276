// The conformance suite on the sources, where a failure's stack points at them.
import { runSuite } from '@tutti/conformance/suite';
import { initAll } from '@tutti/core';
import { expect, test } from 'vitest';

test('the suite passes on 3 ranks in one thread', async () => {
  const comms = await initAll(3, { backend: 'wasm-cpu', timeoutMs: 30_000 });
  const complaints = await Promise.all(comms.map((comm) => runSuite(comm).finally(() => comm.close())));
  expect(complaints).toEqual([{}, {}, {}]);
});
