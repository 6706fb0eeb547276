// The real launchers, where loopback is the only network.
import { provide } from '@tutti/toolchain';
import { expect, test } from 'vitest';
import { isolatedHost } from '../harness/namespaces.js';
import { requires } from '../harness/needs.js';
import { jobPath, start } from '../harness/processes.js';

const AS_ROOT = { OMPI_ALLOW_RUN_AS_ROOT: '1', OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1' };

test.each([
  ['openmpi', () => ['--oversubscribe', '-n', 3]],
  ['mpich', () => ['-n', 3]],
  // A shell between the launcher and each rank, as `npm run` would put there.
  ['mpich', () => ['-n', 3, 'sh', '-c', '"$@"; exit', 'sh']],
  // Two agents cannot share torchrun's own default port.
  ['torch', (job) => ['--nproc-per-node', 3, '--master-port', 29_500 + job, '--no-python']],
])('%s runs two jobs at once with nothing set', { timeout: 900_000 }, async (name, flags) => {
  requires(name);
  const { program } = provide(name);
  const host = await isolatedHost();
  const jobs = [0, 1].map(
    (job) =>
      start([...host.enter, program, ...flags(job), process.execPath, jobPath('hello'), 100 * job], AS_ROOT).done,
  );
  for (const [job, { status, records, stderr }] of (await Promise.all(jobs)).entries()) {
    expect(
      records.sort((a, b) => a.rank - b.rank),
      stderr,
    ).toEqual([0, 1, 2].map((rank) => ({ rank, size: 3, localRank: expect.any(Number), sum: 3 + 300 * job })));
    // Open MPI does not always number a host's ranks in the world's order.
    expect([status, records.map(({ localRank }) => localRank).sort()]).toEqual([0, [0, 1, 2]]);
  }
});
