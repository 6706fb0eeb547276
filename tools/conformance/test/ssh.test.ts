// `tutti run --hosts` and `launch` with `hosts`, over OpenSSH between network namespaces.
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { spawn } from '@tutti/core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isRunning, jobPath, scratchFolder, script, start, TUTTI } from '../harness/processes.js';
import { onTwoHosts, sshHosts, until } from '../harness/ssh.js';
import { callTests, failure, MODULE } from './pool-tests.js';

const CORE = fileURLToPath(new URL('../../../packages/core', import.meta.url));
const ON_TCP = { TUTTI_BACKEND: 'wasm-cpu' };
const byRank = (records) => records.toSorted((a, b) => a.rank - b.rank);

const run = ({ desk, ssh }, args, env = {}, options = {}) =>
  start([...desk.enter, process.execPath, TUTTI, 'run', '--ssh', ssh, ...args], { ...ON_TCP, ...env }, options);

/** A job that says where each rank is, and then does `body`. */
const jobThat = (body) =>
  script(`
    const comm = await tutti.init();
    const say = (more) => console.log(JSON.stringify({ rank: comm.rank, host: process.env.HOST_NAME, pid: process.pid, ...more }));
    ${body}`);

/** The ranks and their children would run for ever, and could not see anything end. */
const SPINNING = `
  process.getBuiltinModule('node:child_process').spawn('sleep', ['1000']);
  say();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);`;

describe.concurrent('after a long silence', () => {
  test('a host that does not come back ends the job, unless the others may finish without it', async () => {
    const site = await sshHosts();
    const shrinking = script(`
    await tutti.elastic({ save: () => 0, restore() {} }, async (comm) => {
      console.log(JSON.stringify({ size: comm.size }));
      while (comm.size > 1 || process.argv[2] === 'endless') await comm.barrier().then(() => sleep(20));
    });`);
    const outcomes = [];
    for (const how of ['finishing', 'endless']) {
      const env = how === 'endless' ? { TUTTI_JOIN_TIMEOUT_MS: '18s' } : {};
      const job = run(site, ['--hosts', 'a,b', '--max-restarts', 5, shrinking, how], env);
      await job.printed(2);
      site.hosts[1].crash();
      outcomes.push(await job.done);
      await site.hosts[1].boot();
    }
    expect(outcomes).toMatchObject([
      { status: 0, records: [{ size: 2 }, { size: 2 }, { size: 1 }] },
      { status: 1, stderr: expect.stringMatching(/rank 1 could not be started again\. b cannot be reached .*refused/) },
    ]);
    await site.untilIdle();
  });

  test('a host that is cut off kills its ranks, and is named', async () => {
    const site = await sshHosts();
    const job = run(site, ['--hosts', 'a,b', jobThat(SPINNING)]);
    const [, { pid }] = byRank(await job.printed(2));
    site.hosts[1].unplug();
    const { status, stderr } = await job.done;
    expect([status, stderr]).toEqual([137, 'tutti run: rank 1 was lost with its host. b has been silent for 20 s\n']);
    // The server's own session stays until its TCP gives up.
    const commands = () => site.hosts[1].processes().map((one) => readFileSync(`/proc/${one}/comm`, 'utf8').trim());
    await until(() => !isRunning(pid) && commands().every((name) => name.startsWith('sshd')));
  });

  test('a command that is suspended for longer than that keeps its job', async () => {
    const site = await sshHosts();
    const body = `say(); if (comm.rank === 0) for await (const _ of process.stdin); say({ sum: await comm.allReduce(1) }); await comm.close();`;
    const job = run(site, ['--hosts', 'a,b', jobThat(body)]);
    const pids = (await job.printed(2)).map(({ pid }) => pid);
    job.child.kill('SIGTSTP');
    await until(() => pids.every((pid) => /^State:\s*T/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'))));
    await sleep(22_000);
    job.child.kill('SIGCONT');
    job.child.stdin.end();
    const { status, stderr, records } = await job.done;
    expect([status, stderr, records.slice(2).map(({ sum }) => sum)]).toEqual([0, '', [2, 2]]);
  });
});

test("ranks get their places, the user's text as it was typed, the input, and a token that is nowhere to be read", async () => {
  // Both hosts also have an address that they share, as with Docker, and b's login talks and has no Node on its PATH.
  const site = await sshHosts([{}, { login: 'printf "Welcome\\377"; echo motd >&2', path: '/nowhere' }]);
  for (const host of site.hosts) host.addCard('docker0', '172.17.0.1/16');
  const folder = join(scratchFolder(), `it's a "$HOME" \`id\`;\n é`);
  mkdirSync(folder);
  const args = ['two words', "it's", '"$HOME"', '`id`', '', '--hosts', 'a\nb', '*', '\\', '!ü'];
  const body = `
    const { TUTTI_TOKEN: token, TUTTI_TEST_OWN: own, PRIVATE: secret, GIVEN: given, NAMED: named } = process.env;
    const [args, folder, sum] = [process.argv.slice(2), process.cwd(), await comm.allReduce(comm.rank)];
    say({ localRank: comm.localRank, args, folder, sum, token, variables: { own, secret, given, named } });
    const hash = process.getBuiltinModule('node:crypto').createHash('sha1');
    for await (const bytes of process.stdin) hash.update(bytes);
    await comm.barrier();
    console.error(comm.rank, hash.digest('hex'));
    await comm.close();`;
  cpSync(jobThat(`const typed: number = 1; ${body}`), join(folder, "$job's.ts"));
  const env = { TUTTI_TEST_OWN: '$own', PRIVATE: 'stays here', NAMED: 'a b' };
  const flags = ['--hosts', `a:2,user@${site.hosts[1].address}:3`, '-n', 3, '-x', 'GIVEN=x=$y', '-x', 'NAMED'];
  const job = run(site, [...flags, '--max-restarts', 1, "$job's.ts", ...args], env, { cwd: folder });
  const records = byRank(await job.printed(3));
  const { token } = records[0];
  expect(records).toEqual(
    ['a', 'a', 'b'].map((host, rank) => ({
      ...{ rank, host, localRank: rank % 2, pid: expect.any(Number), args, folder, sum: 3, token },
      variables: { own: '$own', given: 'x=$y', named: 'a b' },
    })),
  );
  const read = (path) => {
    try {
      return readFileSync(path, 'latin1');
    } catch {
      // It is a folder or a socket, or has gone.
      return '';
    }
  };
  const commandLines = [site.desk, ...site.hosts].flatMap((host) =>
    host.processes().map((pid) => `/proc/${pid}/cmdline`),
  );
  const files = readdirSync(site.keys, { recursive: true }).map((name) => join(site.keys, name));
  expect([token.length, [...commandLines, ...files].filter((path) => read(path).includes(token))]).toEqual([64, []]);

  const input = Buffer.from(Uint32Array.from({ length: 2 ** 20 }, (_, i) => i * 2_654_435_761).buffer);
  job.child.stdin.end(input);
  const { status, stdout, stderr } = await job.done;
  const sha1 = (bytes) => process.getBuiltinModule('node:crypto').createHash('sha1').update(bytes).digest('hex');
  expect([status, stdout.split('\n').length, stderr.trim().split('\n').sort()]).toEqual([
    0,
    4,
    [`0 ${sha1(input)}`, `1 ${sha1('')}`, `2 ${sha1('')}`],
  ]);
  await site.untilIdle();
  expect(site.hosts.flatMap(({ home }) => readdirSync(home).filter((name) => name.startsWith('tutti-job')))).toEqual(
    [],
  );
});

test('every host that cannot run the job is named with its reason, and no rank starts', async () => {
  const [folder, elsewhere, older] = [
    scratchFolder(),
    script('console.log("{}")'),
    join(scratchFolder(), 'package.json'),
  ];
  writeFileSync(older, '{ "version": "0.1.0" }');
  const hide = (path) => `mount -t tmpfs none ${path}`;
  const site = await sshHosts([
    {},
    { before: hide(dirname(elsewhere)) },
    { before: `mount --bind /dev/null ${process.execPath}`, path: '/nowhere' },
    { before: `mount --bind ${older} ${CORE}/package.json` },
    { before: hide(CORE) },
    { login: 'echo This account is not available.; exit 1' },
  ]);
  const [a] = site.hosts;
  const more = `Host stranger\nHostName ${a.address}\nHost unknown\nHostName ${a.address}\nHostKeyAlias other\nUserKnownHostsFile none\n`;
  const config = join(site.keys, 'config');
  writeFileSync(config, more + readFileSync(config, 'utf8'));
  const hosts = `a,b,c,d,e,f,stranger,unknown,192.0.2.99,${site.desk.address}`;
  const { status, stdout, stderr } = await run(site, ['--hosts', hosts, elsewhere], {}, { cwd: folder }).done;
  expect([status, stdout, stderr.trim().split(/\n +/)]).toEqual([
    1,
    '',
    [
      'tutti: ERR_RENDEZVOUS: the job cannot start on every host.',
      `b has no script ${elsewhere}.`,
      expect.stringMatching(/^c has no Node, at /),
      expect.stringMatching(/^d has Tutti 0\.1\.0 in .*, and the job needs \d/),
      expect.stringMatching(/^e has no Tutti\. Install version /),
      'f cannot be reached (status 1): This account is not available.',
      expect.stringMatching(/^stranger cannot be reached .*Permission denied .*use a key or ssh-agent/),
      expect.stringMatching(/^unknown cannot be reached .*Host key verification failed\. Run `ssh unknown` once/),
      expect.stringMatching(/^192\.0\.2\.99 cannot be reached .*(No route to host|timed out)/),
      expect.stringMatching(/^192\.0\.2\.7 cannot be reached .*Connection refused/),
    ],
  ]);
  const cwd = join(dirname(elsewhere), 'work');
  mkdirSync(cwd);
  const noFolder = await run(site, ['--hosts', 'a,b', jobPath('hello')], {}, { cwd }).done;
  expect(noFolder).toMatchObject({ status: 1, stderr: expect.stringContaining(`b has no folder ${cwd}.`) });
  await site.untilIdle();
});

test('a host whose temporary folder is full is named with that cause', async () => {
  const site = await sshHosts([{}, { before: 'mount -t tmpfs -o nr_inodes=1 none /mnt', login: 'export TMPDIR=/mnt' }]);
  expect(await run(site, ['--hosts', 'a,b', '--max-restarts', 0, jobPath('hello')]).done).toMatchObject({
    status: 137,
    stderr: expect.stringMatching(/b has failed: ENOSPC/),
  });
  await site.untilIdle();
});

test('a login that hangs is given up at the timeout, or at Ctrl-C', async () => {
  const site = await sshHosts([{ login: 'echo Accept the terms? >&2; touch "$HOME/asked"; cat >/dev/null; exit' }]);
  const interrupted = run(site, ['--hosts', 'a', jobPath('hello')]);
  await until(() => readdirSync(site.hosts[0].home).includes('asked'));
  interrupted.child.kill('SIGINT');
  expect(await interrupted.done).toMatchObject({ status: 130, stderr: '' });
  expect(await run(site, ['--hosts', 'a', jobPath('hello')], { TUTTI_JOIN_TIMEOUT_MS: '1s' }).done).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('a did not answer within 1000 ms'),
  });
  await site.untilIdle();
});

test('hosts meet on whichever network they share, IPv6 too, and are told if there is none', async () => {
  const site = await sshHosts();
  const [a, b] = site.hosts;
  b.ip(`route add unreachable ${a.address}`);
  expect(await run(site, ['--hosts', 'a,b', jobPath('hello')]).done).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/a has no address that all the hosts can reach\. b cannot reach it at 192\.0\.2\.1/),
  });
  for (const [i, host] of [a, b, site.desk].entries()) host.ip(`address add 2001:db8::${i + 1}/64 dev eth0 nodad`);
  const { records, stderr } = await run(site, ['--hosts', 'a,[2001:db8::2]:2', jobPath('hello')]).done;
  expect([stderr, records.map(({ sum }) => sum)]).toEqual(['', [3, 3, 3]]);
});

test("a failure or a signal stops every host's ranks, with the status that one host would give", async () => {
  const site = await sshHosts();
  const failing = jobThat(`await comm.close(); if (comm.rank === 1) process.exit(7); ${SPINNING}`);
  expect(await run(site, ['--hosts', 'a,b', failing]).done).toMatchObject({
    status: 7,
    stderr: 'tutti run: rank 1 on b exited with code 7\n',
  });
  await site.untilIdle();

  const handling = jobThat(`
    process.on('SIGUSR2', () => say()).on('SIGINT', () => (comm.rank === 0 ? process.exit(5) : say()));
    setInterval(() => {}, 1000);
    say();`);
  const job = run(site, ['--hosts', 'a,b', '--tag-output', handling]);
  const count = (pattern) => job.output.stdout.match(pattern)?.length;
  await until(() => count(/^\[[01]\] \{/gm) === 2);
  job.child.kill('SIGUSR2');
  await until(() => count(/^\[[01]\] \{/gm) === 4);
  job.child.kill('SIGINT');
  await until(
    () => count(/^\[[01]\] \{/gm) === 5 && !isRunning(Number(/"host":"a","pid":(\d+)/.exec(job.output.stdout)[1])),
  );
  // A signal that follows at once would be taken for an echo of the first.
  await sleep(1000);
  job.child.kill('SIGINT');
  expect(await job.done).toMatchObject({
    status: 5,
    stderr: expect.stringContaining('killed rank 1, which did not end'),
  });
  await site.untilIdle();
});

test('nothing outlives a command that is killed, or an agent that is', async () => {
  const site = await sshHosts();
  const killed = run(site, ['--hosts', 'a,b', jobThat(SPINNING)]);
  await killed.printed(2);
  killed.child.kill('SIGKILL');
  await site.untilIdle();

  const job = run(site, ['--hosts', 'a,b', jobThat(SPINNING)]);
  const [, { pid }] = byRank(await job.printed(2));
  process.kill(Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]), 'SIGKILL');
  expect(await job.done).toMatchObject({
    status: 137,
    stderr: expect.stringMatching(/^tutti run: rank 1 was lost with its host\. b has closed its connection/),
  });
  await site.untilIdle();
});

test('a slow reader holds the ranks back, and then gets every line whole', async () => {
  const site = await sshHosts();
  const [lines, progress] = [4000, join(scratchFolder(), 'progress')];
  const body = `
    for (let i = 1; i <= ${lines}; i++) {
      console.log(\`\${comm.rank} \${i} \`.padEnd(4000, '.'));
      if (comm.rank === 1) process.getBuiltinModule('node:fs').appendFileSync('${progress}', '.');
    }
    await comm.close();`;
  writeFileSync(progress, '');
  const job = run(site, ['--hosts', 'a,b', jobThat(body)]);
  job.child.stdout.pause();
  await until(() => readFileSync(progress).length > 100);
  await sleep(1000);
  expect(readFileSync(progress).length).toBeLessThan(lines / 4);
  job.child.stdout.resume();
  const { status, stdout } = await job.done;
  const next = [1, 1];
  const wrong = stdout.match(/.+/g).filter((line) => line !== `${line[0]} ${next[line[0]]++} `.padEnd(4000, '.'));
  expect([status, wrong.length, next]).toEqual([0, 0, [lines + 1, lines + 1]]);
});

test('two jobs of one command line and one token run side by side, and keep the name that their checkpoints go by', async () => {
  const site = await sshHosts();
  const job = jobThat(`
    say({ id: process.env.TUTTI_JOB_ID ?? 'none', all: await comm.allGatherObject(process.env.TUTTI_TEST_NAME) });
    await comm.close();`);
  const names = ['first', 'second'];
  const env = (name) => ({ TUTTI_TOKEN: 'a secret of this test', TUTTI_TEST_NAME: name });
  const both = await Promise.all(names.map((name) => run(site, ['--hosts', 'a,b', job], env(name)).done));
  expect(both).toMatchObject(
    names.map((name) => ({ status: 0, records: Array(2).fill({ id: 'none', all: [name, name] }) })),
  );
});

test("at the user's own rendezvous, the same command again is refused, and --join is let in", async () => {
  const site = await sshHosts();
  const growing = script(`
    await tutti.elastic({ save: () => 0, restore() {} }, async (comm, commit) => {
      console.log(JSON.stringify({ size: comm.size }));
      while (comm.size < 3) await commit().then(() => sleep(20));
    });`);
  const env = { ...ON_TCP, TUTTI_TOKEN: 'a secret of this test' };
  const rest = ['--rendezvous', site.hosts[0].address, growing];
  const first = run(site, ['--hosts', 'a,b', ...rest], env);
  await first.printed(2);
  expect(await run(site, ['--hosts', 'a,b', ...rest], env).done).toMatchObject({
    status: 1,
    records: [],
    stderr: expect.stringMatching(/already running/),
  });
  const joining = start([...site.desk.enter, process.execPath, TUTTI, 'run', '-n', 1, '--join', ...rest], env);
  expect(await Promise.all([first.done, joining.done])).toMatchObject([
    { status: 0, records: [2, 2, 3, 3].map((size) => ({ size })) },
    { status: 0, records: [{ size: 3 }] },
  ]);
});

test('--max-restarts starts every rank of a plain script again, for one restart', async () => {
  const site = await sshHosts();
  const job = jobThat(`
    await comm.barrier();
    if (comm.rank === 0 && process.env.TUTTI_RESTARTS === undefined) process.kill(process.pid, 'SIGKILL');
    say({ sum: await comm.allReduce(1), restarts: process.env.TUTTI_RESTARTS });
    await comm.close();`);
  const { status, stderr, records } = await run(site, ['--hosts', 'a,b', '--max-restarts', 1, job]).done;
  expect([status, records], stderr).toMatchObject([0, Array(2).fill({ sum: 2, restarts: '1' })]);
});

test("--max-restarts replaces a lost rank, and the rendezvous' own host once it is back", async () => {
  const site = await sshHosts();
  const stop = join(scratchFolder(), 'stop');
  const healing = script(`
    let state = { step: 0, total: 0 };
    await tutti.elastic({ save: () => state, restore: (saved) => (state = saved), minRanks: 3 }, async (comm, commit) => {
      const from = state.step;
      do {
        state = { step: state.step + 1, total: state.total + (await comm.allReduce(state.step)) };
        await commit();
        if (state.step === from + 2) console.log(JSON.stringify({ from, host: process.env.HOST_NAME, pid: process.pid }));
        await sleep(20);
      } while ((await comm.allReduce(Number(process.getBuiltinModule('node:fs').existsSync('${stop}')))) === 0);
    });
    console.log(JSON.stringify(state));`);
  const job = run(site, ['--hosts', 'a:1,b:2', '--max-restarts', 2, healing]);
  process.kill((await job.printed(3)).find(({ host }) => host === 'b').pid, 'SIGKILL');
  await job.printed(6);
  site.hosts[0].crash();
  await until(() => job.output.stderr.includes('restart 2 of 2'));
  await site.hosts[0].boot();
  const healed = (await job.printed(9)).slice(3);
  writeFileSync(stop, '');
  const { status, stderr, records } = await job.done;
  const { step } = records.at(-1);
  expect([status, records.slice(9)], stderr).toEqual([0, Array(3).fill({ step, total: (3 * step * (step - 1)) / 2 })]);
  expect(healed.map(({ from }, i) => from >= (i < 3 ? 2 : 4))).toEqual(Array(6).fill(true));
  expect(stderr).toMatch(
    /rank [12] on b was killed by SIGKILL\. A new rank.*\n.*rank 0 was lost with its host\. a has closed/,
  );
  await site.untilIdle();
});

test('launch gives the results or the failure of ranks on hosts, of which this one needs no ssh', async () => {
  const site = await sshHosts([{}]);
  const module = script(`
    export default async (comm, { numbers, throwsOn }) => {
      if (comm.rank === throwsOn) throw new RangeError('no shard');
      return [process.env.HOST_NAME ?? 'here', (await comm.allReduce(numbers)).at(-1)];
    };`);
  writeFileSync(join(site.keys, 'ssh'), `#!/bin/sh\nexec ${site.ssh} "$@"\n`, { mode: 0o755 });
  const program = script(`
    const numbers = Float64Array.from({ length: 500_000 }, (_, i) => i);
    const results = await tutti.launch('${module}', { hosts: ['localhost', 'a:2'], data: { numbers } });
    const failures = [];
    for (const options of [{ hosts: 'localhost,a', data: { numbers, throwsOn: 1 } }, { hosts: '${site.desk.address}' }])
      await tutti.launch('${module}', options).catch(({ code, ranks, message }) => failures.push({ code, ranks, message }));
    console.log(JSON.stringify({ results, failures }));`);
  const PATH = `${site.keys}:${process.env.PATH}`;
  expect(await start([...site.desk.enter, process.execPath, program], { ...ON_TCP, PATH }).done).toMatchObject({
    status: 0,
    stderr: '',
    records: [
      {
        results: ['here', 'a', 'a'].map((host) => [host, 3 * 499_999]),
        failures: [
          { code: 'ERR_ABORTED', ranks: [1], message: expect.stringContaining('no shard') },
          { code: 'ERR_RENDEZVOUS', message: expect.stringContaining('Connection refused') },
        ],
      },
    ],
  });
  await site.untilIdle();
});

describe('a pool on two hosts', () => callTests(onTwoHosts()));

test('a pool outlives the loss of either host, and names a host that cannot start it', async () => {
  const site = await sshHosts();
  const options = { ssh: site.sshFromOutside, backend: 'wasm-cpu', restarts: 3 };
  const pool = await spawn(MODULE, { ...options, hosts: 'a:2,b:1' });
  onTestFinished(() => pool.close({ timeoutMs: 0 }));
  for (const [i, rank] of [0, 2].entries()) {
    const lost = failure(pool.at(rank).nap(60_000));
    await until(() => pool.stats().running === 1);
    site.hosts[i].crash();
    expect(await lost).toMatchObject({ code: 'ERR_PEER_LOST', message: expect.stringContaining('lost with its host') });
    const waiting = pool.all.sum(1);
    await site.hosts[i].boot();
    expect(await waiting).toEqual([6, 6, 6]);
  }
  expect(pool.stats().restarts).toBe(3);
  await pool.close();
  await expect(spawn(MODULE, { ...options, hosts: `a,${site.desk.address}` })).rejects.toThrow(
    /ERR_RENDEZVOUS.*192\.0\.2\.3 cannot be reached/s,
  );
  await site.untilIdle();
});
