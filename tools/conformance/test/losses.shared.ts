// The tests of lost and paused ranks that run on each version of UCX too.
import { on, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { hash } from '@tutti/conformance/internal';
import { createThreadGroup } from '@tutti/core';
import { describe, expect, onTestFinished } from 'vitest';
import { testWith } from '../harness/needs.js';
import { isRunning, jobPath, tutti } from '../harness/processes.js';

const [FAULTS, PAUSED] = ['faults', 'paused'].map((name) => new URL(`../jobs/${name}.js`, import.meta.url));
/** TUTTI_TEST_KILLS sets how many seeds each transport gets. */
const SEEDS = [...Array(Number(process.env.TUTTI_TEST_KILLS ?? 3)).keys()];

async function asProcesses(size, finalSize, backend, env) {
  const job = tutti(
    ['run', '-n', size, '--mode', 'processes', '--backend', backend, '--keep-going', jobPath('survivor'), finalSize],
    env,
  );
  const pids = (await job.printed(size)).sort((a, b) => a.rank - b.rank).map(({ pid }) => pid);
  const reports = job.done.then(({ status, records, stderr }) => {
    expect([
      status,
      pids.filter(isRunning),
      stderr.replace(/^tutti run: rank \d was killed by SIGKILL\n/gm, ''),
    ]).toEqual([0, [], '']);
    return records.slice(size);
  });
  return { kill: (rank) => process.kill(pids[rank], 'SIGKILL'), reports };
}

async function asThreads(size, finalSize, backend, variables) {
  const env = { ...variables, TUTTI_BACKEND: backend };
  const workers = createThreadGroup(size).map(
    (ticket) =>
      new Worker(jobPath('survivor'), {
        argv: [finalSize],
        env,
        workerData: { ticket },
        transferList: ticket.transfer,
      }),
  );
  onTestFinished(() => Promise.all(workers.map((worker) => worker.terminate())));
  const inboxes = workers.map((worker) => on(worker, 'message'));
  await Promise.all(inboxes.map((inbox) => inbox.next()));
  const records = [];
  for (const worker of workers) worker.on('message', (record) => records.push(record));
  return {
    kill: (rank) => workers[rank].terminate(),
    reports: Promise.all(workers.map((worker) => once(worker, 'exit'))).then(() => records),
  };
}

/** Kills ranks from outside at seeded moments. */
export function killTests(transports) {
  describe.each(transports)('$name', ({ options: { mode, backend }, env, needs }) => {
    testWith(...needs).each(SEEDS)('seed %i', async (seed) => {
      const size = 3 + (hash(seed, 0) % 3);
      // Every third seed has a second victim, close enough behind to fall in or near the shrink.
      const victims = [seed % size, (seed + 1 + (hash(seed, 1) % (size - 1))) % size].slice(0, seed % 3 === 2 ? 2 : 1);
      const members = [...Array(size).keys()].filter((rank) => !victims.includes(rank));
      const { kill, reports } = await (mode === 'threads' ? asThreads : asProcesses)(
        size,
        members.length,
        backend,
        env,
      );
      await sleep(hash(seed, 2) % 500);
      const killedAt = Date.now();
      for (const victim of victims) {
        kill(victim);
        await sleep(hash(seed, 3) % 60);
      }
      const survivors = (await reports).sort((a, b) => a.rank - b.rank);
      expect(survivors.map((report) => [report.rank, report.members])).toEqual(members.map((rank) => [rank, members]));
      for (const { losses } of survivors) {
        expect(losses[0].at - killedAt).toBeLessThan(1000);
        for (const { code, ranks } of losses)
          expect([code, ranks.length > 0, ranks.filter((rank) => !victims.includes(rank))]).toEqual([
            'ERR_PEER_LOST',
            true,
            [],
          ]);
      }
    });
  });
}

export function transferLossTests(transports) {
  describe.each(transports)('$name', (transport) => {
    testWith(...transport.needs).each(['send', 'recv', 'put', 'get'])(
      'a peer that dies during a long %s is lost, and no crash',
      async (kind) => {
        const [survivor] = await transport.settle(FAULTS, 2, ['diesInTransfer', kind]);
        expect(survivor).toEqual({ code: 'ERR_PEER_LOST', isPrompt: true, size: 1 });
      },
    );
  });
}

export function pauseTests(transports) {
  describe.runIf(process.platform === 'linux').each(transports)('$name', (transport) => {
    testWith(...transport.needs)('a paused rank that resumes leaves the arrays of settled calls alone', async () => {
      expect(await transport.run(PAUSED, 3, { isAnywhere: true })).toEqual(
        Array(3).fill({ error: 'ERR_TIMEOUT', changed: 0 }),
      );
    });
  });
}
