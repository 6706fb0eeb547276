import { describe, expect } from 'vitest';
import { testWith, UCX, ucxVersion } from '../../../tools/conformance/harness/needs.js';
import { script, tutti } from '../../../tools/conformance/harness/processes.js';
import { libraryTests } from './addon.shared.js';
import { transportTests } from './transport.shared.js';

transportTests('ucx 1.18');
transportTests('oldest ucx');

describe('oldest ucx', () => {
  const env = ucxVersion('oldest ucx');
  libraryTests(env, ['oldest ucx']);

  testWith(...UCX, 'oldest ucx')('auto takes it among processes, and shows its transports', async () => {
    const job = script(`
      const comm = await tutti.init();
      const sum = (await comm.allReduce(comm.alloc('f32', 100_000).fill(comm.rank + 1))).at(-1);
      console.log(JSON.stringify({ ...comm.selection, ...comm.capabilities, sum }));
      await comm.close();`);
    const flags = ['-n', 2, '--mode', 'processes', '--network', 'trusted'];
    const { records } = await tutti(['run', ...flags, job], { ...env, TUTTI_SHARED_HEAP: '0' }).done;
    const details = { transports: 'cma/memory, sysv/memory' };
    expect(records).toMatchObject(
      Array(2).fill({ chosen: 'ucx', details, blocking: true, passiveTarget: true, sum: 3 }),
    );
  });
});
