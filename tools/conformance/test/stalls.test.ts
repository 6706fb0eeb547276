// What a user is told when ranks wait for each other, or disagree.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { testWith } from '../harness/needs.js';
import { scratchFolder, script, tutti } from '../harness/processes.js';
import { LAUNCHED } from '../transports.js';

const START = `const comm = checkTransport(await tutti.init({ timeoutMs: 2000 })), peer = 1 - comm.rank, data = new Float32Array(2);`;
const END = 'await sleep(2500); process.exit(0);';
const warningsIn = (text) => text.match(/TuttiWarning[^]*?timeoutMs: Infinity`/g) ?? [];

describe.concurrent.each(LAUNCHED.slice(0, 3))('$name', ({ options: { mode, backend }, env: variables, needs }) => {
  const test = testWith(...needs);
  const run = (body, env) =>
    tutti(['run', '-n', 2, '--mode', mode, '--backend', backend, script(`${START}\n${body}`)], { ...variables, ...env })
      .done;

  test('ranks that both receive first get one warning, which is in the trace too', async () => {
    const folder = scratchFolder();
    const { stderr } = await run(`comm.recv(data, { from: peer }).catch(() => {}); ${END}`, {
      TUTTI_TRACE_DIR: folder,
    });
    expect(warningsIn(stderr)).toEqual([expect.stringMatching(/rank 0: .*recv.*from 1[^]*rank 1: .*recv.*from 0/)]);
    const events = [0, 1].flatMap(
      (rank) => JSON.parse(readFileSync(join(folder, `rank-${rank}.json`), 'utf8')).traceEvents,
    );
    expect(events.filter(({ name }) => name === 'stall')).toMatchObject([
      { args: { report: expect.stringContaining('recv') } },
    ]);
  });

  test('the warning names a message whose tag nobody asked for', async () => {
    const { stderr } = await run(`
      if (comm.rank === 0) await comm.send(data, { to: 1, tag: 1 });
      else comm.recv(data, { from: 0, tag: 2 }).catch(() => {});
      ${END}`);
    expect(warningsIn(stderr)).toEqual([expect.stringMatching(/tag 2[^]*tag 1/)]);
  });

  test('a receive that says it may wait for ever does not warn', async () => {
    const { status, stderr } = await run(
      `comm.recv(data, { from: peer, timeoutMs: Infinity }).catch(() => {}); ${END}`,
    );
    expect([status, stderr]).toEqual([0, '']);
  });

  test('ranks that are all blocked on receives fail', async () => {
    const { status, stderr } = await run('comm.recv(data, { from: peer }).waitSync();');
    expect([status, stderr]).toEqual([1, expect.stringMatching(/ERR_DEADLOCK[^]*rank 0: .*recv[^]*script\.mjs:4/)]);
  });

  test('so do ranks that are blocked on a probe and a receive', async () => {
    const { status, stderr } = await run(
      '(comm.rank ? comm.recv(data, { from: 0 }) : comm.probe({ from: 1 })).waitSync();',
    );
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/ERR_DEADLOCK[^]*rank 0: .*probe\(from 1[^]*rank 1: .*recv/),
    ]);
  });

  test('a rank that is blocked on one that is only slow does not', async () => {
    const { status, stdout } = await run(`
      if (comm.rank === 0) console.log(comm.recvObject({ from: 1 }).waitSync().value);
      else await sleep(2500).then(() => comm.sendObject('late', { to: 0 }));`);
    expect([status, stdout]).toEqual([0, 'late\n']);
  });

  test("a mismatch is printed once, and with TUTTI_CALL_STACKS its stack starts at the user's line", async () => {
    const body = `await sleep(100 * comm.rank);\nawait comm.allReduce(new Float32Array(300_000 + comm.rank));`;
    const { status, stderr } = await run(body, { TUTTI_CALL_STACKS: '1' });
    expect([status, stderr.match(/ERR_MISMATCH: /g).length]).toEqual([1, 1]);
    expect(/\n +at .*/.exec(stderr)[0]).toMatch(/script\.mjs:5:/);
  });

  test('without it, the stack of a timeout says how to get that line', async () => {
    const { stderr } = await run('await (comm.rank === 0 ? comm.barrier({ timeoutMs: 200 }) : sleep(1500));');
    expect(stderr).toMatch(/ERR_TIMEOUT[^]*TUTTI_CALL_STACKS=1/);
  });
});
