// The scenarios, and a killed rank, in each way that data can move on this machine.
import { beside, runWorld, summarize } from '../worlds.js';

/** The scenarios on host memory run in only one world, as the GPU makes no difference to them. */
const ON_DEVICE = '^GPU|device';

const sharedWorlds = ({ sharing }) => [
  { title: '3 processes on one GPU, by CUDA IPC', mode: 'processes', ranks: 3, env: sharing('direct') },
  { title: '3 processes on one GPU, staged', mode: 'processes', ranks: 3, env: sharing('staged') },
];

/** Reports on the results of `suite.js`, and on the scenarios for which there was no time. */
export function judge(report, title, results) {
  const { ran, wanted, details, failures } = summarize(results);
  if (failures.length > 0) return report.add('FAILED', title, failures);
  if (wanted === 0) return report.add('FAILED', `${title}: no scenario matches --only`);
  report.add('pass', `${title}: ${ran} scenarios (${details.transport})`);
  if (ran < wanted) report.add('skipped', `${wanted - ran} more: out of time. Raise --minutes, or use --parts`);
}

export async function suite(report, budget, machine, { only }) {
  const { gpus, env } = machine;
  const worlds = [
    { title: '1 rank', mode: 'initAll', ranks: 1, env },
    { title: '3 threads on one GPU', mode: 'threads', ranks: 3, env: machine.sharing('direct') },
    ...sharedWorlds(machine),
  ];
  if (gpus === 1) report.add('skipped', 'NCCL between GPUs, as processes, threads and initAll: there is one GPU');
  else {
    worlds.push({ title: `${gpus} threads, a GPU each`, mode: 'threads', ranks: gpus, env });
    worlds.push({ title: `${gpus} ranks of initAll, a GPU each`, mode: 'initAll', ranks: gpus, env });
  }
  // It matters most and takes longest, so it counts double, and comes last to get what the others leave.
  worlds.push({ ...machine.overNccl(gpus === 1 ? 3 : 2), mode: 'processes' });
  for (const [i, world] of worlds.entries()) {
    const isLast = i === worlds.length - 1;
    const share = budget.share(isLast ? 1 : 1 / (worlds.length - i + 1));
    const data = JSON.stringify({ pattern: only ?? (isLast ? '' : ON_DEVICE), deadline: share.deadline });
    await report.attempt(world.title, share, async () => {
      const results = await runWorld(beside('suite.js'), world.mode, world.ranks, data, world.env, share.limitMs);
      judge(report, world.title, results);
    });
  }
}

export async function kills(report, budget, machine) {
  const worlds = [machine.overNccl(3), ...sharedWorlds(machine)];
  for (const [i, { title, ranks, env }] of worlds.entries()) {
    const share = budget.share(1 / (worlds.length - i));
    await report.attempt(title, share, async () => {
      const results = await runWorld(beside('kill.js'), 'processes', ranks, '', env, share.limitMs);
      const errors = results.flatMap(({ error }, rank) => (rank === 1 && /SIGKILL/.test(error) ? [] : (error ?? [])));
      if (errors.length > 0) report.add('FAILED', title, errors);
      else report.add('pass', `${title}: the others shrink and go on (${results[0].transport})`);
    });
  }
}
