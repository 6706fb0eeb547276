// Host memory on `cuda` goes by the best parts that are installed.
import { expect } from 'vitest';
import { hosts } from '../../../tools/conformance/harness/namespaces.js';
import { CUDA_DOUBLE, testWith, UCX } from '../../../tools/conformance/harness/needs.js';
import { script, start, tutti } from '../../../tools/conformance/harness/processes.js';
import { onDouble } from './double/environment.js';

const test = testWith(...CUDA_DOUBLE, ...UCX);
const JOB = `
  const comm = await tutti.init({ backend: 'cuda' });
  const { blocking } = comm.capabilities;
  const handle = comm.allReduce(comm.alloc('f32', 300_000).fill(comm.rank + 1));
  const sum = handle.waitSync().at(-1);
  console.log(JSON.stringify({ hostTransport: comm.selection.details.hostTransport, blocking, sum }));
  await comm.close();`;

test.each([
  [{}, 'shared heap'],
  [{ TUTTI_SHARED_HEAP: '0' }, 'ucx'],
  [{ TUTTI_SHARED_HEAP: '0', TUTTI_UCX_LIBRARY: '/nowhere/libucp.so.0' }, 'tcp'],
])('with %j, processes use %s', async (env, hostTransport) => {
  const { records, stderr } = await tutti(['run', '-n', 2, '--mode', 'processes', script(JOB)], await onDouble(env))
    .done;
  expect([records, stderr]).toEqual([Array(2).fill({ hostTransport, blocking: true, sum: 3 }), '']);
});

test('hosts that UCX cannot connect go on to TCP, with one warning', async () => {
  const all = await hosts(2);
  all.forEach((host, i) => host.addCard('aaa0', `${['198.51.100', '203.0.113'][i]}.1/24`));
  const meeting = { TUTTI_TOKEN: 'a secret of this test', TUTTI_WORLD_SIZE: 2, TUTTI_RENDEZVOUS: all[0].address };
  const env = await onDouble({ ...meeting, UCX_TLS: 'tcp', UCX_NET_DEVICES: 'aaa0' });
  // UCX looks for cards in /sys, which shows those of the namespace that mounted it.
  const withCards = ['unshare', '--mount', 'sh', '-c', 'mount -t sysfs sysfs /sys && exec "$@"', 'sh'];
  const ended = await Promise.all(
    all.map(
      ({ enter }, rank) =>
        start([...enter, ...withCards, process.execPath, script(JOB)], { ...env, TUTTI_RANK: rank }).done,
    ),
  );
  const errors = ended.map(({ stderr }) => stderr).join('');
  expect(
    ended.flatMap(({ records }) => records),
    errors,
  ).toEqual(Array(2).fill({ hostTransport: 'tcp', blocking: true, sum: 3 }));
  expect(errors.match(/ucx could not start, so TCP is tried/g)).toHaveLength(1);
});
