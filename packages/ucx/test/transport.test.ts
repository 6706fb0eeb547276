import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { testWith, UCX } from '../../../tools/conformance/harness/needs.js';
import { scratchFolder, script, tutti } from '../../../tools/conformance/harness/processes.js';
import { rdmaPorts } from '../dist/link/devices.js';
import { transportTests } from './transport.shared.js';

transportTests('ucx');

describe.each([{ UCX_TLS: 'tcp' }, { TUTTI_SHARED_HEAP: '0' }])('with %j', (env) => {
  testWith(...UCX).each([
    ['process.exit(0)', 0],
    ["throw new Error('boom')", 1],
  ])('a process ends cleanly by %s while UCX is open in its progress thread', async (ending, code) => {
    const body = `
      const comm = await tutti.init();
      await comm.allReduce(comm.alloc('f32', 1e6));
      await comm.barrier();
      process.on('exit', (code) => console.log(JSON.stringify({ code })));
      ${ending};`;
    const flags = ['run', '-n', 2, '--mode', 'processes', '--backend', 'ucx', '--keep-going', script(body)];
    const { stdout, stderr, records } = await tutti(flags, env).done;
    expect(records).toEqual([{ code }, { code }]);
    expect(stdout + stderr).not.toMatch(/UCX +(WARN|ERROR)|SIG[A-Z]+|Assertion/);
  });
});

test('RDMA ports that are not active are left out', () => {
  const root = scratchFolder();
  const states = { 'a/ports/1': '4: ACTIVE\n', 'a/ports/2': '1: DOWN\n', 'b/ports/1': '2: INIT\n' };
  for (const [port, state] of Object.entries(states)) {
    mkdirSync(join(root, port), { recursive: true });
    writeFileSync(join(root, port, 'state'), state);
  }
  expect(rdmaPorts(root)).toEqual(['a:1']);
});
