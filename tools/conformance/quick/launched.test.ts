// The conformance suite on the sources. Node cannot load those in another thread, so the ranks get them joined, as text.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import suiteProgram from '@tutti/conformance/suite?program';
import { launch } from '@tutti/core';
import { expect, test } from 'vitest';
import { scratchFolder } from '../harness/processes.js';

test.each(['threads', 'processes'])('the suite passes on 2 %s', async (mode) => {
  const job = join(scratchFolder(), 'suite.cjs');
  writeFileSync(job, suiteProgram);
  expect(await launch(job, { ranks: 2, mode, backend: 'wasm-cpu', timeoutMs: 30_000 })).toEqual([{}, {}]);
});
