// Other runtimes than the one that runs the tests.
import { join } from 'node:path';
import { SCENARIO_NAMES } from '@tutti/conformance/suite';
import { need } from '@tutti/toolchain';
import { describe, expect } from 'vitest';
import { testWith } from '../harness/needs.js';
import { jobPath, scratchFolder, script, start, TUTTI } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';
import { POOL_SCENARIOS } from '../jobs/pool-scenarios.js';

/** Processes on `wasm-cpu` use TCP, which is the part that leans on the runtime. */
const runOn = (runtime, flags, ...job) =>
  start(
    [...[runtime].flat(), TUTTI, 'run', '-n', 2, ...flags, ...job],
    flags.join() === onCpu('processes').join() ? OVER_TCP : {},
  ).done;
const OTHERS = { bun: [], deno: ['run', '-A'] };
const commandOf = (name) => [need(name), ...OTHERS[name]];
const onCpu = (mode) => ['--mode', mode, '--backend', 'wasm-cpu'];

describe('the newest Node', () => {
  const test = testWith('node 26');

  test.each(['threads', 'processes'])('passes the suite on %s', { timeout: 400_000 }, async (mode) => {
    const { records, stderr } = await runOn(need('node 26'), onCpu(mode), jobPath('suite'), '.');
    expect(records, stderr).toEqual(Array(2).fill({ ran: SCENARIO_NAMES.length, complaints: {} }));
  });

  test('keeps long messages and short collectives apart over TCP, in plain and in shared buffers', async () => {
    const job = script(`
      const comm = checkTransport(await tutti.init());
      const peer = 1 - comm.rank;
      let wrong = 0;
      for (let round = 0; round < 60; round++) {
        const [data, out] = [0, 1].map(() => new Int32Array(new (round % 3 ? ArrayBuffer : SharedArrayBuffer)(2 ** 22)));
        for (let i = 0; i < data.length; i++) data[i] = i + round + comm.rank;
        const moving = [comm.send(data, { to: peer }), comm.recv(out, { from: peer })];
        for (let i = 0; i < 8; i++) wrong += (await comm.allReduce(Int32Array.of(i + comm.rank)))[0] !== 2 * i + 1;
        await Promise.all(moving);
        wrong += out.some((value, i) => value !== i + round + peer);
      }
      const shared = await comm.allReduce(new Float32Array(new SharedArrayBuffer(2 ** 23)).fill(comm.rank + 1));
      console.log(JSON.stringify({ wrong, summed: shared.every((value) => value === 3) }));
      await comm.close();`);
    const { records, stderr } = await runOn(need('node 26'), onCpu('processes'), job);
    expect(records, stderr).toEqual(Array(2).fill({ wrong: 0, summed: true }));
  });
});

describe.each(Object.keys(OTHERS))('%s', (name) => {
  const test = testWith(name);
  const run = (flags, ...job) => runOn(commandOf(name), flags, ...job);

  test.each(['threads', 'processes'])('passes the suite on %s', { timeout: 400_000 }, async (mode) => {
    const { records, stderr } = await run(onCpu(mode), jobPath('suite'), '.');
    expect(records, stderr).toEqual(Array(2).fill({ ran: SCENARIO_NAMES.length, complaints: {} }));
  });

  test.each(['threads', 'processes'])('keeps a pool of %s right under traffic', async (mode) => {
    const { records, status, stderr } = await start([...commandOf(name), jobPath('pool-under-traffic'), mode]).done;
    expect({ records, status }, stderr).toEqual({ records: [{ passed: Object.keys(POOL_SCENARIOS) }], status: 0 });
  });

  test('moves plain arrays over TCP on a full heap', async () => {
    const { records, stderr } = await run(onCpu('processes'), jobPath('full-heap'));
    expect(records, stderr).toEqual(Array(2).fill({ wrong: 0 }));
  });

  test('runs a job whatever backends are installed', async () => {
    const { records, stderr } = await run(['--mode', 'processes'], jobPath('hello'));
    expect(records, stderr).toMatchObject(Array(2).fill({ size: 2, sum: 1 }));
  });
});

testWith(
  'bun',
  'deno',
  'node 26',
)("ranks on four runtimes read each other's objects", async () => {
  const env = { TUTTI_WORLD_SIZE: 4, TUTTI_RENDEZVOUS: `file://${join(scratchFolder(), 'meet')}` };
  const commands = [[process.execPath], [need('node 26')], commandOf('bun'), commandOf('deno')];
  const ends = await Promise.all(
    commands.map((command, rank) => start([...command, jobPath('objects')], { ...env, TUTTI_RANK: rank }).done),
  );
  expect(ends).toMatchObject(Array(4).fill({ status: 0, stderr: '' }));
});
