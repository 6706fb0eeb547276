import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder, script, tutti } from '../harness/processes.js';

const JOB = `
  const comm = await tutti.init();
  for (let i = 0; i < 1500; i++) await comm.allReduce(1, { label: 'a "quoted" step' });
  await (await comm.dup()).allGatherObject(0);
  await Promise.all([comm.sendObject(0, { to: 1 - comm.rank }), comm.recvObject({ from: 'any' })]);
  await comm.barrier();
  if (comm.rank === 1) await sleep(100), process.exit(3);
  await comm.barrier().catch(() => {});`;

test.each(['threads', 'processes'])(
  'each rank of %s writes a whole trace, even one that dies, and a second run keeps the first',
  async (mode) => {
    const folder = join(scratchFolder(), 'new');
    for (let run = 0; run < 2; run++)
      await tutti(['run', '-n', 2, '--mode', mode, '--keep-going', script(JOB)], { TUTTI_TRACE_DIR: folder }).done;
    expect(readdirSync(folder).sort()).toEqual(['rank-0.2.json', 'rank-0.json', 'rank-1.2.json', 'rank-1.json']);
    const [survivor, victim] = [0, 1].map((rank) =>
      JSON.parse(readFileSync(join(folder, `rank-${rank}.json`), 'utf8')),
    );
    expect([survivor.otherData, victim.otherData.rank]).toEqual([{ format: 'tutti-trace', version: 1, rank: 0 }, 1]);
    expect(victim.traceEvents.length).toBeGreaterThan(1000);

    const named = (name) => survivor.traceEvents.filter((event) => event.name === name);
    const steps = named('allReduce');
    expect(steps).toHaveLength(1500);
    expect(steps[0]).toMatchObject({
      ph: 'X',
      pid: 0,
      args: { call: `allReduce(f64 x 1, sum, label 'a "quoted" step')`, algorithm: 'inline' },
    });
    expect(steps.every((step, i) => step.dur >= 0 && (i === 0 || step.ts >= steps[i - 1].ts + steps[i - 1].dur))).toBe(
      true,
    );
    // Perfetto requires the slices of a track to nest, as the rounds of allGatherObject do within it.
    const slices = survivor.traceEvents.filter(({ ph }) => ph === 'X');
    const endOf = ({ ts, dur }) => ts + dur;
    const crosses = (a, b) => a.tid === b.tid && a.ts < b.ts && b.ts < endOf(a) && endOf(a) < endOf(b);
    expect(slices.filter((a) => slices.some((b) => crosses(a, b)))).toEqual([]);
    expect(named('allGather').filter(({ tid }) => tid === named('allGatherObject')[0].tid)).toHaveLength(2);
    expect(named('allGatherObject')[0].tid).not.toBe(steps[0].tid);
    expect(named('recvObject').map(({ ph }) => ph)).toEqual(['b', 'e']);
    expect(named('barrier').map(({ args }) => args.error)).toEqual([undefined, 'ERR_PEER_LOST']);
  },
);
