// `grow` and `join` by hand: how joiners find a job, and what cannot disturb it.
import { connect } from 'node:net';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { initAll } from '@tutti/core';
import { wasmCpu } from '@tutti/wasm-cpu';
import { expect, test } from 'vitest';
import { credentialsAt, dial } from '../../../packages/core/dist/membership/node/socket-connection.js';
import { hosts } from '../harness/namespaces.js';
import { freePort, node, scratchFolder, script, start, tutti, TUTTI } from '../harness/processes.js';

const TOKEN = 'a secret of this test';
const BASE = { TUTTI_TOKEN: TOKEN, TUTTI_BACKEND: 'wasm-cpu', TUTTI_ELASTIC: '1' };
const WASM_CPU = new URL('../../../packages/wasm-cpu/dist/node-index.js', import.meta.url);
const byRank = (records) => records.filter(({ sum }) => sum !== undefined).sort((a, b) => a.rank - b.rank);
const recordsOf = async (...jobs) => {
  const outcomes = await Promise.all(jobs.map(({ done }) => done));
  expect(outcomes.map(({ stderr }) => stderr.replace(/^tutti run: .*SIGKILL\n/, '')).join('')).toBe('');
  return byRank(outcomes.flatMap(({ records }) => records));
};

/** Members print their addresses and run `members`, which leaves the grown communicator in `comm`. Then all report. */
const job = (members, options = '') =>
  script(`
    import { wasmCpu } from '${WASM_CPU}';
    const first = await tutti.init({ ${options} });
    let comm = first;
    if (first.parentRanks === undefined) {
      const announce = () => console.log(JSON.stringify({ joinAddress: first.joinAddress }));
      ${members}
    }
    const data = await comm.allReduce(comm.alloc('f32', 100_000).fill(comm.rank + 1));
    const { rank, parentRanks, selection } = comm;
    console.log(JSON.stringify({ rank, parentRanks, sum: data.at(-1), transport: selection.details.transport }));
    await Promise.all([comm.close(), first.close()]);`);

const world = (parentRanks, more = {}) =>
  parentRanks.map((_, rank) =>
    expect.objectContaining({ rank, parentRanks, sum: (parentRanks.length * (parentRanks.length + 1)) / 2, ...more }),
  );
const run = (flags, path, env = BASE) => tutti(['run', ...flags, path], env);
const address = async () => `tcp://127.0.0.1:${await freePort()}`;
const file = () => pathToFileURL(join(scratchFolder(), 'meet, here')).href;

test('`tutti run --join` adds ranks after the members, and the old communicator still works', async () => {
  const path = job(`
    comm = await first.grow({ ranks: 1 });
    if ((await first.allReduce(1)) !== 2) throw new Error('the old communicator is wrong');
    comm = await (await comm.shrink()).grow({ ranks: 5, timeoutMs: 500 });`);
  const joiner = script(`
    let comm = await tutti.init();
    if (comm.size === 3) comm = await (await comm.shrink()).grow({ ranks: 5, timeoutMs: 500 });
    console.log(JSON.stringify({ rank: comm.rank, parentRanks: comm.parentRanks, sum: (await comm.allReduce(new Float32Array(100_000).fill(comm.rank + 1)))[0] }));`);
  const at = await address();
  const added = run(['-n', 2, '--join', '--rendezvous', ` ${at.toUpperCase()} `], joiner);
  const members = run(['-n', 2, '--rendezvous', at], path);
  expect(await recordsOf(members, added)).toEqual(world([0, 1, 2, -1]));
});

test.each([
  ['address', address, BASE],
  ['file, with no token', file, { ...BASE, TUTTI_TOKEN: '' }],
])("after rank 0 has died, a joiner still joins by the job's %s", async (_, place, env) => {
  const path = job(`
    if (first.rank === 0) await first.barrier().then(() => process.kill(process.pid, 'SIGKILL'));
    await first.barrier().then(() => first.barrier()).catch(() => undefined);
    const rest = await first.shrink();
    announce();
    comm = await rest.grow({ ranks: 1 });
    await rest.close();`);
  const at = await place();
  const members = run(['-n', 3, '--keep-going', '--rendezvous', at], path, env);
  await members.printed(2);
  const joiner = node([path], { ...env, TUTTI_JOIN: ' True\r', TUTTI_RENDEZVOUS: at });
  expect(await recordsOf(members, joiner)).toEqual(world([0, 1, -1]));
});

test('a replacement of rank 0 that has taken the address while the members were busy gives it back, and joins', async () => {
  const path = job(`
    await first.barrier();
    if (first.rank === 0) process.kill(process.pid, 'SIGKILL');
    for (const end = Date.now() + 1500; Date.now() < end; );
    await first.barrier().catch(() => undefined);
    const rest = await first.shrink();
    comm = await rest.grow({ ranks: 1 });
    await rest.close();`);
  const { status, records } = await run(['-n', 2, '--max-restarts', 1, '--rendezvous', await address()], path).done;
  expect([status, byRank(records)]).toEqual([0, world([0, -1])]);
});

test('a thread joins threads by a joinAddress, shares their heap, and is missed when it is terminated', async () => {
  const joiner = script(`
    import { workerData } from 'node:worker_threads';
    const comm = await tutti.init({ join: true, rendezvous: workerData });
    await comm.barrier();
    setInterval(() => {}, 1000);`);
  const path = script(`
    import { Worker } from 'node:worker_threads';
    const first = await tutti.init({ elastic: true });
    const worker = first.rank === 1 && new Worker(${JSON.stringify(joiner)}, { workerData: first.joinAddress });
    const comm = await first.grow({ ranks: 1 });
    await comm.barrier();
    if (worker) await worker.terminate();
    const { code, ranks } = await comm.barrier({ timeoutMs: 5000 }).catch((error) => error);
    const rest = await comm.shrink();
    console.log(JSON.stringify({ transport: comm.selection.details.transport, code, ranks, size: rest.size }));
    await Promise.all([first, comm, rest].map((one) => one.close()));`);
  const { records, stderr } = await run(['-n', 2], path, {}).done;
  expect([records, stderr]).toEqual([
    Array(2).fill({ transport: 'shared heap', code: 'ERR_PEER_LOST', ranks: [2], size: 2 }),
    '',
  ]);
});

test('joiners that die, stop or fail while joining do not fail the members, or keep a healthy one out', async () => {
  const at = await address();
  const path = job(
    `announce(); await new Promise((resolve) => process.stdin.once('data', resolve)); process.stdin.destroy(); comm = await first.grow({ timeoutMs: 1000 });`,
  );
  const env = { ...BASE, TUTTI_RENDEZVOUS: at, TUTTI_SHARED_HEAP: '0' };
  const member = node([path], { ...env, TUTTI_WORLD_SIZE: 1, TUTTI_RANK: 0 });
  await member.printed(1);
  /** Says when it has found the job, which is when its backend's name is read. */
  const joiner = (open) =>
    node(
      [
        job(
          '',
          `join: true, backend: { ...wasmCpu, get name() { console.log('{}'); return 'wasm-cpu'; }, async open(group, events) { ${open}; return wasmCpu.open(group, events); } }`,
        ),
      ],
      env,
    );
  const all = [
    joiner(''),
    joiner(''),
    joiner(`process.kill(process.pid, 'SIGKILL')`),
    joiner(`throw new tutti.TuttiError('ERR_OUT_OF_MEMORY', 'no room')`),
    joiner(`await new Promise(() => {})`),
  ];
  await Promise.all(all.map((one) => one.printed(2)));
  await new Promise((resolve) => setTimeout(resolve, 200));
  all[1].child.kill('SIGSTOP');
  member.child.stdin.write('go\n');
  expect(await recordsOf(member, all[0])).toEqual(world([0, -1]));
  expect((await all[3].done).stderr).toContain('ERR_OUT_OF_MEMORY: no room');
});

test('strangers, and ranks that do not fit the job, are told why and leave it undisturbed', async () => {
  const [port, path] = [await freePort(), job(`announce(); comm = await first.grow({ ranks: 1 });`)];
  const at = `127.0.0.1:${port}`;
  const members = run(['-n', 2, '--rendezvous', at], path);
  const [{ joinAddress }] = await members.printed(2);
  for (const listening of [port, Number(new URL(joinAddress).port)])
    for (const bytes of ['GET / HTTP/1.1\r\n\r\n', `tutti/1\n${'x'.repeat(56)}`, ''])
      connect(listening, '127.0.0.1')
        .on('error', () => {})
        .unref()
        .write(bytes);

  const refused = async (env) => (await node([path], { ...BASE, TUTTI_RENDEZVOUS: at, ...env }).done).stderr;
  const errors = await Promise.all([
    refused({ TUTTI_JOIN: 1, TUTTI_TOKEN: 'a guess' }),
    refused({ TUTTI_JOIN: 1, TUTTI_TOKEN: '', TUTTI_RENDEZVOUS: joinAddress }),
    refused({ TUTTI_JOIN: 1, TUTTI_BACKEND: 'ucx' }),
    refused({ TUTTI_RANK: 0, TUTTI_WORLD_SIZE: 2 }),
    refused({ TUTTI_JOIN: 1, TUTTI_RENDEZVOUS: '' }),
  ]);
  expect(errors).toEqual(
    [
      /turned this joining rank away: their tokens differ/,
      /turned this joining rank away: their tokens differ/,
      /the job runs on wasm-cpu, and this joining rank asks for ucx/,
      /a job is already running at this rendezvous/,
      /`join` needs to know where the job is/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );

  const host = '127.0.0.1';
  for (const [request, answer] of [
    [{ join: { version: 999 } }, /the job speaks version \d+ of the protocol, and this joining rank version 999/],
    ...[{ type: 'of another release' }, { join: null }, { constructor: {} }, {}].map((unknown) => [
      unknown,
      /does not understand this request. Install the same release/,
    ]),
  ]) {
    const { connection } = await dial({ host, port }, credentialsAt(host, TOKEN), {
      signal: new AbortController().signal,
    });
    connection.send(request);
    expect((await connection.receive()).error.message).toMatch(answer);
  }

  const joiner = node([path], {
    ...BASE,
    TUTTI_JOIN: 1,
    TUTTI_RENDEZVOUS: `127.0.0.1:${await freePort()}, ${joinAddress}`,
  });
  expect(await recordsOf(members, joiner)).toEqual(world([0, 1, -1]));
});

test('a job that was not started to accept joiners says so, and so does the joiner', async () => {
  const [at, path] = [await address(), job(`announce(); comm = await first.grow({ ranks: 1 }); await sleep(1500);`)];
  const env = { ...BASE, TUTTI_ELASTIC: '0' };
  const members = run(['-n', 2, '--rendezvous', at], path, env);
  expect(await members.printed(2)).toEqual([{}, {}]);
  const joiner = node([path], { ...env, TUTTI_JOIN: 1, TUTTI_RENDEZVOUS: at, TUTTI_JOIN_TIMEOUT_MS: 300 });
  expect((await joiner.done).stderr).toMatch(
    /could not join within 300 ms.*No job that accepts joining ranks answers at 127/,
  );
  const { records, stderr } = await members.done;
  expect([byRank(records), stderr]).toEqual([world([0, 1]), expect.stringContaining('does not accept joining ranks')]);
});

test('a member that is lost while the others wait for joiners fails their grow, and a signal does too', async () => {
  const path = script(`
    const first = await tutti.init();
    const growing = first.grow({ ranks: 1 });
    if (first.rank === 1) await sleep(100).then(() => process.exit(1));
    const lost = await growing.catch((error) => error);
    const rest = await first.shrink();
    const aborted = await rest.grow({ ranks: 1, signal: rest.rank === 0 ? AbortSignal.timeout(100) : undefined }).catch((error) => error);
    console.log(JSON.stringify({ codes: [lost.code, aborted.code], ranks: [lost.ranks, aborted.ranks] }));
    await Promise.all([first.close(), rest.close()]);`);
  const { records } = await run(['-n', 3, '--keep-going'], path).done;
  expect(records).toEqual(Array(2).fill({ codes: ['ERR_PEER_LOST', 'ERR_ABORTED'], ranks: [[1], [0]] }));
});

test("a user's backend grows only if it says that it can", async () => {
  const [comm] = await initAll(1, { backend: { name: 'mine', probe: wasmCpu.probe, open: wasmCpu.open } });
  expect(() => comm.grow()).toThrow('ERR_UNSUPPORTED: grow: the backend mine does not say that it `canGrow`.');
  await comm.close();
});

const on = (host, flags, path) => start([...host.enter, process.execPath, TUTTI, 'run', ...flags, path], BASE);

test("a job on one host grows onto another by its file, and the joiners share that host's heap", async () => {
  const [[a, b], at, path] = [await hosts(2), file(), job(`announce(); comm = await first.grow({ ranks: 2 });`)];
  const members = on(a, ['-n', 2, '--rendezvous', at], path);
  expect((await members.printed(1))[0].joinAddress).toMatch(/^tcp:\/\/127\.0\.0\.1:/);
  const joiners = on(b, ['-n', 2, '--join', '--rendezvous', at], path);
  expect(await recordsOf(members, joiners)).toEqual(world([0, 1, -1, -1], { transport: 'shared heap and tcp' }));
});

test("where the job's address has gone with its host, a member's joinAddress serves", async () => {
  const [a, b, c] = await hosts(3);
  const path = job(`
    await first.barrier();
    if (first.rank === 0) process.kill(process.pid, 'SIGKILL');
    await first.barrier().catch(() => undefined);
    const rest = await first.shrink();
    announce();
    comm = await rest.grow({ ranks: 1 });
    await rest.close();`);
  const at = `${a.address}:29500`;
  const [, member] = [a, b].map((host, i) =>
    on(host, ['-n', 1, '--nnodes', 2, '--node-rank', i, '--rendezvous', at], path),
  );
  const [{ joinAddress }] = await member.printed(1);
  a.unplug();
  const joiner = on(c, ['-n', 1, '--join', '--rendezvous', `${at},${joinAddress}`], path);
  expect(await recordsOf(member, joiner)).toEqual(world([0, -1]));
});
