/** Windows on UCX beside UCX's own benchmark, between two processes of this host. */
import { join } from 'node:path';
import { install, LIBRARIES } from '@tutti/toolchain';
import { median, rounded, runAlone, TUTTI } from '../running.js';

const CASES = [
  { access: 'put', bytes: 2 ** 20, test: 'ucp_put_bw', calls: 20_000 },
  { access: 'get', bytes: 2 ** 20, test: 'ucp_get', calls: 20_000 },
  { access: 'fetch-add', bytes: 8, test: 'ucp_fadd', calls: 5_000_000 },
];

type Case = (typeof CASES)[number];

/** Microseconds for each call, over the whole run. */
async function perftest({ test, bytes, calls }: Case): Promise<number> {
  const program = join(install('ucx', LIBRARIES.ucx), 'bin/ucx_perftest');
  const pair = `"$0" >/dev/null & sleep 0.5; "$0" 127.0.0.1 -t ${test} -s ${bytes} -n ${calls} -f -v; wait`;
  const lines = (await runAlone(['sh', '-c', pair, program])).split('\n').filter((line) => /^\s*\d+,/.test(line));
  // The last column is calls a second, which keeps more digits than the latency does.
  return 1e6 / Number(lines.at(-1)!.split(',').at(-1));
}

async function tutti({ access, bytes }: Case, sharedHeap: string): Promise<number> {
  const flags = ['-n', '2', '--backend', 'ucx', '-b', String(bytes), '-e', String(bytes), '--json'];
  const output = await runAlone([...TUTTI, 'bench', access, ...flags], { TUTTI_SHARED_HEAP: sharedHeap });
  return (JSON.parse(output) as { time: number }[])[0].time;
}

export async function compareOneSided(rounds: number): Promise<object[]> {
  const rows: object[] = [];
  for (const one of CASES) {
    const times: number[][] = [];
    for (let round = 0; round < rounds; round++)
      times.push([await perftest(one), await tutti(one, '1'), await tutti(one, '0')]);
    const [theirs, own, unshared] = [0, 1, 2].map((i) => median(times.map((round) => round[i])));
    const us = { ucx_perftest: rounded(theirs), tutti: rounded(own), withoutHeap: rounded(unshared) };
    rows.push({ access: one.access, bytes: one.bytes, ...us, speedUp: rounded(theirs / own) });
  }
  return rows;
}
