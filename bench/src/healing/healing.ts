/** How soon a job heals, and a soak of seeded kills. */
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { need } from '@tutti/toolchain';
import { median, rounded } from '../running.js';
import { Job, type Setting } from './job.js';

const SIZE = 3;
const SETTINGS: Record<string, Setting> = {
  threads: { mode: 'threads', env: {} },
  "a host's heap": { mode: 'processes', env: {} },
  tcp: { mode: 'processes', env: { TUTTI_SHARED_HEAP: '0' } },
  'ucx over tcp': { mode: 'processes', env: { TUTTI_BACKEND: 'ucx', UCX_TLS: 'tcp', UCX_NET_DEVICES: 'lo' } },
};

async function onEach(restarts: number, run: (job: Job) => Promise<object>): Promise<object[]> {
  need('ucx');
  const rows = [];
  for (const [on, setting] of Object.entries(SETTINGS)) {
    const job = new Job(setting, SIZE, restarts);
    rows.push({ on, ...(await run(job).finally(() => job.dispose())) });
  }
  return rows;
}

function nodeStartMs(): number {
  const before = performance.now();
  spawnSync(process.execPath, ['--input-type=module', '-e', '']);
  return performance.now() - before;
}

/**
 * Kills each rank in turn, and times how long it takes until a whole world has finished a step. It also times the start
 * of a bare Node.
 */
export function timeHealing(rounds: number): Promise<object[]> {
  return onEach(SIZE * rounds, async (job) => {
    const [heals, starts]: number[][] = [[], []];
    let { ids } = await job.healed();
    for (let kill = 0; kill < SIZE * rounds; kill++) {
      await sleep(200);
      starts.push(nodeStartMs());
      const killedAt = Date.now();
      job.kill(ids[kill % SIZE]);
      const step = await job.healed();
      heals.push(step.at - killedAt);
      ids = step.ids;
    }
    await job.finish();
    return { 'heal ms': median(heals), 'slowest ms': Math.max(...heals), "Node's start ms": rounded(median(starts)) };
  });
}

/**
 * Kills ranks at seeded moments. Up to a third of the kills come while the job is still healing, and may hit a
 * replacement that is joining. In the second half one rank is spared, and its memory is measured after a fifth of that
 * half and at the end.
 */
export function soak(kills: number): Promise<object[]> {
  return onEach(kills, async (job) => {
    let draws = 0;
    const below = (count: number): number => createHash('sha256').update(`${draws++}`).digest().readUInt32LE() % count;
    let spared: number | undefined;
    let early: Awaited<ReturnType<Job['measureMemory']>> | undefined;
    for (let done = 0; done < kills;) {
      const { ids } = await job.healed();
      if (done >= kills / 2) spared ??= ids[0];
      if (done >= 0.6 * kills) early ??= await job.measureMemory(spared!);
      for (let isFirst = true; done < kills && (isFirst || below(3) === 0); isFirst = false) {
        await sleep(below(isFirst ? 30 : 300));
        const victims = [...job.alive].filter((id) => id !== spared);
        // Some rank must keep the state.
        if (!isFirst && ids.filter((id) => job.alive.has(id)).length < 2) break;
        job.kill(victims[below(victims.length)]);
        done++;
      }
    }
    const { ids } = await job.healed();
    const late = await job.measureMemory(spared ?? ids[0]);
    const both = (of: (held: typeof late) => number): string => [early ?? late, late].map(of).map(rounded).join(' to ');
    return {
      kills,
      steps: await job.finish(),
      'resident MiB': both(({ rss }) => rss / 2 ** 20),
      'JS heap MiB': both(({ heap }) => heap / 2 ** 20),
      descriptors: both(({ descriptors }) => descriptors),
    };
  });
}
