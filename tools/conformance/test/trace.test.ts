import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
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

describe.each(['threads', 'processes'])('the calls that are pending on %s', (mode) => {
  const STUCK = `
    const comm = await tutti.init();
    await comm.barrier();
    if (comm.rank === 1) await sleep(600_000);
    const calls = [comm.allReduce(1), comm.barrier(), comm.recv(new Uint8Array(1), { from: 1 })];`;
  const PENDING = ['allReduce(f64 x 1, sum)', 'barrier()', 'recv(u8 x 1, from 1, tag 0)'];
  const pendingIn = (folder) =>
    JSON.parse(readFileSync(join(folder, 'rank-0.json'), 'utf8')).traceEvents.flatMap(({ args }) =>
      args?.pending ? args.call : [],
    );
  const run = (folder, body) => tutti(['run', '-n', 2, '--mode', mode, script(body)], { TUTTI_TRACE_DIR: folder });

  test.each(['SIGINT', 'SIGKILL'])('are in the trace of a job that is stopped by %s', async (signal) => {
    const folder = scratchFolder();
    const job = run(folder, `${STUCK} await Promise.all(calls);`);
    await vi.waitFor(() => expect(pendingIn(folder)).toEqual(PENDING), 30_000);
    job.child.kill(signal);
    await job.done;
    const { traceEvents } = JSON.parse(readFileSync(join(folder, 'rank-0.json'), 'utf8'));
    // A process may outlive its peer for long enough to see the calls fail.
    const unfinished = traceEvents.filter(({ args }) => args?.pending || args?.error === 'ERR_PEER_LOST');
    expect(unfinished.map(({ args }) => args.call).sort()).toEqual(PENDING);
  });

  test('are in the trace of a rank that throws', async () => {
    const folder = scratchFolder();
    await run(folder, `${STUCK} throw new Error('it fails');`).done;
    expect(pendingIn(folder)).toEqual(PENDING);
  });

  test('are there just once after they have finished', async () => {
    const folder = scratchFolder();
    const job = `const comm = await tutti.init();
      if (comm.rank === 1) await sleep(400);
      await comm.allReduce(1, { label: 'é' });
      await comm.close();`;
    await run(folder, job).done;
    const text = readFileSync(join(folder, 'rank-0.json'), 'utf8');
    const slices = JSON.parse(text).traceEvents.filter(({ ph }) => ph === 'X');
    expect([slices.map(({ args }) => args.pending), text.endsWith(']}\n')]).toEqual([[undefined], true]);
  });
});
