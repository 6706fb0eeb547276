// Hosts that fall silent and come back, and hosts with another Node. ssh.test.ts has the rest.
import { join } from 'node:path';
import { spawn } from '@tutti/core';
import { need } from '@tutti/toolchain';
import { expect, onTestFinished, test } from 'vitest';
import { testWith } from '../harness/needs.js';
import { isRunning, script, start, TUTTI } from '../harness/processes.js';
import { sshHosts, until } from '../harness/ssh.js';
import { failure, MODULE } from './pool-tests.js';

test('a job heals once the first host, which was cut off, is back', async () => {
  const { hosts, desk, ssh } = await sshHosts();
  const healing = script(`
    let step = 0;
    await tutti.elastic({ save: () => step, restore: (saved) => (step = saved), minRanks: 3 }, async (comm, commit) => {
      if (step > 0) return console.log(JSON.stringify({ step, size: comm.size }));
      step = 7;
      await commit();
      console.log(JSON.stringify({ host: process.env.HOST_NAME, pid: process.pid }));
      for (;;) await comm.barrier().then(() => sleep(50));
    });`);
  const flags = ['--ssh', ssh, '--hosts', 'a:1,b:2', '--max-restarts', 1, '--backend', 'wasm-cpu'];
  const job = start([...desk.enter, process.execPath, TUTTI, 'run', ...flags, healing]);
  const { pid } = (await job.printed(3)).find(({ host }) => host === 'a');
  hosts[0].unplug();
  await until(() => job.output.stderr.includes('a has been silent'));
  expect(isRunning(pid)).toBe(false);
  hosts[0].plugIn();
  const { status, stderr, records } = await job.done;
  expect([status, records.slice(3)], stderr).toEqual([0, Array(3).fill({ step: 7, size: 3 })]);
});

test('a pool fails the call on a host that is cut off, and goes on once it is back', async () => {
  const { hosts, sshFromOutside } = await sshHosts();
  const pool = await spawn(MODULE, { hosts: 'a:2,b:1', ssh: sshFromOutside, backend: 'wasm-cpu', restarts: 1 });
  onTestFinished(() => pool.close({ timeoutMs: 0 }));
  const lost = failure(pool.at(2).nap(600_000));
  await until(() => pool.stats().running === 1);
  hosts[1].unplug();
  expect(await lost).toMatchObject({ code: 'ERR_PEER_LOST', ranks: [2] });
  hosts[1].plugIn();
  expect(await pool.all.sum(1)).toEqual([6, 6, 6]);
});

testWith('node 26')("a host that has no Node at the launcher's path uses the one on its PATH", async () => {
  const other = { before: `mount --bind /dev/null ${process.execPath}`, path: join(need('node 26'), '..') };
  const { sshFromOutside: ssh } = await sshHosts([{}, other]);
  const module = script('export const versions = (comm) => comm.allGatherObject(parseInt(process.versions.node));');
  await using pool = await spawn(module, { hosts: 'a,b', ssh, backend: 'wasm-cpu' });
  expect(await pool.all.versions()).toEqual(Array(2).fill([parseInt(process.versions.node), 26]));
});
