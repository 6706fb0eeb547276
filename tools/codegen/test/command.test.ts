import { appendFileSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { need } from '@tutti/toolchain';
import { expect } from 'vitest';
import { testWith } from '../../conformance/harness/needs.js';
import { node, scratchFolder } from '../../conformance/harness/processes.js';

const test = testWith('compiler', 'emscripten', 'nccl');
const codegen = (...args) => node([fileURLToPath(new URL('../dist/main.js', import.meta.url)), ...args]).done;

test('a new function fails the check until it is accounted for', async () => {
  const headers = scratchFolder();
  cpSync(join(need('nccl'), 'include/nccl.h'), join(headers, 'nccl.h'));
  appendFileSync(join(headers, 'nccl.h'), 'ncclResult_t ncclTeleport(ncclComm_t comm);\n');
  const { status, stderr } = await codegen('nccl', '--headers', headers, '--check');
  expect([status, stderr]).toEqual([1, expect.stringMatching(/These are not: ncclTeleport\n$/)]);
});

test.each([[['mpi']], [['--headers', '/usr/include']], [['ucp', '--headers', '/nowhere']]])(
  'bad arguments get advice: %j',
  async (args) => {
    const { status, stderr } = await codegen(...args);
    expect([status, stderr]).toEqual([1, expect.stringMatching(/Usage: npm run codegen|has no ucp\/api\/ucp.h/)]);
  },
);
