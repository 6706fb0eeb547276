// Flags and variables as people type them, through the real command.
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder, script, start, TUTTI, tutti } from '../../../tools/conformance/harness/processes.js';

const REPORT = `const comm = await tutti.init();
  const { isMainThread } = await import('node:worker_threads');
  if (comm.rank === 0) console.log(JSON.stringify({ size: comm.size, isMainThread, args: process.argv.slice(2) }));
  await comm.close();`;
const ON_CPU = { TUTTI_BACKEND: 'wasm-cpu' };

test.each([
  [['run', '-np', '2', '--mode', 'Processes'], true],
  [['run', '--np=2', '--mode= THREADS\r', '--backend', 'Wasm_CPU '], false],
  [['run', '-n=2', '--Max_Restarts', 'inf', '--grace', '1m30s', '--network', 'Trusted'], false],
  [['Run', '--nproc_per_node', ' 2\r', '--node_rank=0', '--keepGoing'], false],
  [['run', '-n2'], false],
])("%j starts two ranks, and leaves the script's own arguments as they are", async (words, isMainThread) => {
  const args = ['-np', '--Node_Rank= 3\r', ' '];
  const { status, records } = await tutti([...words, script(REPORT), ...args], ON_CPU).done;
  expect([status, records]).toEqual([0, [{ size: 2, isMainThread, args }]]);
});

test('the script, the rendezvous and the traces may be in the home folder', async () => {
  const [home, cwd] = [scratchFolder(), scratchFolder()];
  writeFileSync(join(home, 'job.mjs'), `import '${script(REPORT)}';`);
  const env = { ...ON_CPU, HOME: home, TUTTI_TRACE_DIR: '~/traces\r' };
  const command = [process.execPath, TUTTI, 'run', '-n', 2, '--rendezvous', 'file:~/meet', '~/job.mjs\r'];
  const { status, records } = await start(command, env, { cwd }).done;
  expect([status, records, readdirSync(cwd)]).toMatchObject([0, [{ size: 2 }], []]);
  expect(readdirSync(join(home, 'traces'))).toEqual(['rank-0.json', 'rank-1.json']);
});

test.each(['threads', 'processes'])('TUTTI_TIMEOUT_MS takes a unit, on %s', async (mode) => {
  const job = script('const comm = await tutti.init(); await (comm.rank === 0 ? comm.barrier() : sleep(20_000));');
  const { stderr } = await tutti(['run', '-n', 2, '--mode', mode, job], { ...ON_CPU, TUTTI_TIMEOUT_MS: '0.3 S\r' })
    .done;
  expect(stderr).toMatch(/ERR_TIMEOUT.*\b300 ms/);
});

test("launch takes the command's values", async () => {
  const home = scratchFolder();
  const job = `export default async (comm) => {
      const { code, message } = comm.rank === 0 ? await comm.barrier().catch((error) => error) : await new Promise((done) => setTimeout(done, 1500, {}));
      return { pid: process.pid, heap: process.env.TUTTI_HEAP_BYTES, code, message };
    };`;
  writeFileSync(join(home, 'job.mjs'), job);
  const options = { ranks: '2\n', mode: ' Processes', backend: 'WASM-CPU\r', timeoutMs: '0.3s', heapBytes: '64M' };
  const main = `const [{ value }] = await tutti.launchSettled('~/job.mjs', ${JSON.stringify(options)});
    console.log(JSON.stringify({ ...value, isApart: value.pid !== process.pid }));`;
  expect((await start([process.execPath, script(main)], { HOME: home }).done).records).toMatchObject([
    { isApart: true, heap: String(2 ** 26), code: 'ERR_TIMEOUT', message: expect.stringContaining('300 ms') },
  ]);
});

test("spawn, and a rank's own variables, take them too", async () => {
  const job = JSON.stringify(script('export const size = (comm) => comm.size;'));
  const main = `const pool = await tutti.spawn(${job}, { ranks: '2', mode: 'Threads', restarts: 'inf', joinTimeoutMs: '1 min' });
    console.log(JSON.stringify({ sizes: await pool.all.size() }));
    await pool.close();`;
  expect((await start([process.execPath, script(main)], ON_CPU).done).records).toEqual([{ sizes: [2, 2] }]);
  const env = { ...ON_CPU, TUTTI_WORLD_SIZE: '+2\r', TUTTI_RENDEZVOUS: `FILE:${scratchFolder()}/meet\r` };
  const ranks = ['00', ' 1\r'].map((rank) => start([process.execPath, script(REPORT)], { ...env, TUTTI_RANK: rank }));
  expect(await Promise.all(ranks.map(({ done }) => done))).toMatchObject([{ records: [{ size: 2 }] }, { status: 0 }]);
});

test('TUTTI_JOIN means to the command what it means to a rank', async () => {
  const run = async (value) => (await tutti(['run', '-n', 1, script('')], { TUTTI_JOIN: value }).done).stderr;
  expect(await run('Yes\r')).toMatch(/--join needs --rendezvous/);
  expect(await run('maybe')).toMatch(/`TUTTI_JOIN` must be auto, 0 or 1/);
});

test('bench takes its names and sizes in any case', async () => {
  const words =
    'All_Reduce -np 2 -b 1k -e=1KiB -d F64 -o Max --buffers Plain --pattern REPEAT --algorithm RS_AG --json\r';
  const { stdout } = await tutti(['bench', ...words.split(' '), '\r'], ON_CPU).done;
  expect(JSON.parse(stdout)).toMatchObject([
    { ranks: 2, size: 1024, type: 'f64', op: 'max', buffers: 'plain', pattern: 'repeat', algorithm: 'rs-ag', wrong: 0 },
  ]);
});

test.each([
  [['run', '-np'], /--ranks.*argument missing/],
  [['run', '-np', 'two', 'job.js'], /'two' is invalid.*from 1 to 1024/],
  [['run', '-n', '2', '--mode', 'fibers', 'job.js'], /one of threads, processes/],
  [['run', '-n', '2', '--join=no', 'job.js'], /unknown option '--join=no'/],
  [['bench', '-n', '2', '--algorithm', 'fastest'], /one of .*rs-ag/],
  [['doctor\r', '--jsno'], /unknown option '--jsno'/],
])('tutti %j exits 2 and says why', async (words, message) => {
  const { status, stderr } = await tutti(words).done;
  expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
});
