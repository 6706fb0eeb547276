// What a job gives away when its user has set nothing but, across hosts, a token.
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { need } from '@tutti/toolchain';
import { describe, expect, test } from 'vitest';
import { onDouble } from '../../../packages/native-cuda/test/double/environment.js';
import { hosts } from '../harness/namespaces.js';
import { CUDA_DOUBLE, testWith, UCX } from '../harness/needs.js';
import { freePort, jobPath, node, scratchFolder, script, start, TUTTI } from '../harness/processes.js';

const TOKEN = 'a secret of this test';
const ended = (ranks) => Promise.all(ranks.map(({ done }) => done));
const recordsOf = async (ranks) => (await ended(ranks)).flatMap(({ records }) => records);
const refusal = (pattern) => ({ code: 'ERR_RENDEZVOUS', message: expect.stringMatching(pattern) });

describe('by hand on loopback, with no token', () => {
  const folderIn = (tmp) => join(tmp, `tutti-${process.getuid()}`);
  const rankAt = (port, TMPDIR, env, job = jobPath('hello')) =>
    node([job], { TUTTI_WORLD_SIZE: 2, TUTTI_RENDEZVOUS: `127.0.0.1:${port}`, TMPDIR, ...env });

  test("only a process that can read the user's secret joins", async () => {
    const [port, own, others] = [await freePort(), scratchFolder(), scratchFolder()];
    const first = rankAt(port, own, { TUTTI_RANK: 0 });
    expect(await recordsOf([rankAt(port, others, { TUTTI_RANK: 1 })])).toMatchObject([
      refusal(/one user and one TMPDIR/),
    ]);
    expect(await recordsOf([first, rankAt(port, own, { TUTTI_RANK: 1 })])).toMatchObject([{ sum: 1 }, { sum: 1 }]);
    const modes = [folderIn(own), join(folderIn(own), 'secret')].map((path) => statSync(path).mode & 0o777);
    expect(modes).toEqual([0o700, 0o600]);
  });

  test('ranks that start together make one secret, and a running job turns away a joiner without it', async () => {
    const [port, own] = [await freePort(), scratchFolder()];
    const job = script(`
      const comm = await tutti.init({ elastic: true });
      console.log('{}');
      console.log(JSON.stringify({ size: (await comm.grow({ ranks: 1 })).size }));`);
    const members = [0, 1].map((TUTTI_RANK) => rankAt(port, own, { TUTTI_RANK }, job));
    await members[0].printed(1);
    expect(await recordsOf([rankAt(port, scratchFolder(), { TUTTI_JOIN: 1 })])).toMatchObject([
      refusal(/tokens differ/),
    ]);
    rankAt(port, own, { TUTTI_JOIN: 1 }, script('await tutti.init(); await sleep(60_000);'));
    expect((await members[0].printed(2))[1]).toEqual({ size: 3 });
  });

  test('a secret that has been emptied is an error, and not an open job', async () => {
    const [port, own] = [await freePort(), scratchFolder()];
    await ended([0, 1].map((TUTTI_RANK) => rankAt(port, own, { TUTTI_RANK })));
    writeFileSync(join(folderIn(own), 'secret'), '');
    expect(await recordsOf([rankAt(port, own, { TUTTI_RANK: 0 })])).toMatchObject([refusal(/secret is damaged/)]);
  });
});

/** UCX looks for cards in /sys, which shows those of the namespace that mounted it. */
const WITH_CARDS = ['unshare', '--mount', 'sh', '-c', 'mount -t sysfs sysfs /sys && exec "$@"', 'sh'];
const on = (host, args, env) =>
  start([...host.enter, ...WITH_CARDS, process.execPath, ...args], { TUTTI_TOKEN: TOKEN, UCX_TLS: 'tcp', ...env });
const ranksOn = (all, job, envOf) =>
  all.map((host, i) =>
    on(host, [job], { TUTTI_RANK: i, TUTTI_WORLD_SIZE: 2, TUTTI_RENDEZVOUS: all[0].address, ...envOf(i) }),
  );

/** Resolves to a function that gives every byte which has passed a host's card since. */
async function tap(host) {
  const file = join(scratchFolder(), 'packets');
  const sniffer = `
import socket, sys
card = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
card.bind(('eth0', 0))
out = open(sys.argv[1], 'wb', 0)
print('{}', flush=True)
while True: out.write(card.recv(1 << 17))`;
  await start([...host.enter, join(dirname(need('torch')), 'python'), '-c', sniffer, file]).printed(1);
  return () => readFileSync(file);
}

const WORDS = 'plain to see';
const REPORT = `
  const got = await comm.allGatherObject('${WORDS}');
  console.log(JSON.stringify({ got: got.length, chosen: comm.backend, ...comm.selection.details }));
  await sleep(100);
  await comm.close();`;
const warningsOf = async (ranks) =>
  (await ended(ranks)).flatMap(({ stderr }) => stderr.match(/TUTTI_NETWORK=trusted/g) ?? []);

describe('across hosts', () => {
  const test = testWith(...UCX, 'torch');

  test.each([
    [{}, 'wasm-cpu', 'tcp', false, 1],
    [{ TUTTI_BACKEND: 'wasm-cpu' }, 'wasm-cpu', 'tcp', false, 0],
    [{ TUTTI_BACKEND: 'wasm-cpu', TUTTI_NETWORK: ' Trusted\r' }, 'wasm-cpu', 'tcp', true, 0],
    [{ TUTTI_NETWORK: 'trusted' }, 'ucx', 'ucx', true, 0],
    [{ TUTTI_BACKEND: 'ucx' }, 'ucx', 'ucx', true, 0],
  ])('%j takes %s over %s; the data can be read: %s', async (env, chosen, transport, isReadable, warnings) => {
    const all = await hosts(2);
    const packets = await tap(all[0]);
    const ranks = ranksOn(all, script(`const comm = await tutti.init(); ${REPORT}`), () => env);
    expect(await recordsOf(ranks), JSON.stringify(await ended(ranks))).toMatchObject(
      Array(2).fill({ got: 2, chosen, transport }),
    );
    expect(await warningsOf(ranks)).toHaveLength(warnings);
    expect([packets().length > 1000, packets().includes(WORDS), packets().includes(TOKEN)]).toEqual([
      true,
      isReadable,
      false,
    ]);
  });

  test('a job that auto has put on ucx on one host is encrypted once it grows onto another', async () => {
    const all = await hosts(2);
    const packets = await tap(all[0]);
    const meeting = { TUTTI_RENDEZVOUS: all[0].address, TUTTI_ELASTIC: 1 };
    const grows = script(`const comm = await (await tutti.init()).grow({ ranks: 1 }); ${REPORT}`);
    const ranks = [
      on(all[0], [TUTTI, 'run', '-n', 2, '--rendezvous', all[0].address, grows], { ...meeting, UCX_TLS: 'all' }),
      // One rank's consent does not speak for the others.
      on(all[1], [script(`const comm = await tutti.init(); ${REPORT}`)], {
        ...meeting,
        TUTTI_JOIN: 1,
        TUTTI_BACKEND: 'ucx',
      }),
    ];
    expect(await recordsOf(ranks)).toMatchObject(Array(3).fill({ got: 3, transport: expect.stringMatching(/tcp$/) }));
    expect([packets().includes(WORDS), await warningsOf(ranks)]).toEqual([false, [expect.anything()]]);
  });

  test('ranks and joiners that differ in their trust are told so', async () => {
    const all = await hosts(2);
    const differing = ranksOn(all, jobPath('hello'), (i) => ({ TUTTI_NETWORK: ['trusted', ''][i] }));
    expect(await recordsOf(differing)).toMatchObject(Array(2).fill(refusal(/rank 0: +trusted\n.*rank 1: +untrusted/s)));

    const waits = script(`await tutti.init(); console.log('{}'); await sleep(60_000);`);
    const flags = ['-n', 2, '--network', 'Trusted', '--rendezvous', all[0].address];
    await on(all[0], [TUTTI, 'run', ...flags, waits], { TUTTI_ELASTIC: 1, TUTTI_BACKEND: 'wasm-cpu' }).printed(2);
    const joiner = on(all[1], [jobPath('hello')], { TUTTI_JOIN: 1, TUTTI_RENDEZVOUS: all[0].address });
    expect(await recordsOf([joiner])).toMatchObject([refusal(/for trusted, and this joining rank for untrusted/)]);
  });

  test.each(['tcp', 'file', 'joiner'])('a short token is refused beyond loopback: %s', async (kind) => {
    const all = await hosts(2);
    const env = { TUTTI_TOKEN: 'fifteen letters', TUTTI_JOIN_TIMEOUT_MS: 2500, TUTTI_JOIN: +(kind === 'joiner') };
    if (kind === 'file') env.TUTTI_RENDEZVOUS = `file://${join(scratchFolder(), 'meet')}`;
    const records = await recordsOf(ranksOn(all, jobPath('hello'), () => env));
    expect(records).toMatchObject([refusal(/at least 16 characters, and its token has 15/), refusal(/TUTTI_TOKEN/)]);
  });
});

testWith(...CUDA_DOUBLE, ...UCX).each([
  [{}, /network is not trusted/, 'tcp', 1],
  [{ TUTTI_NETWORK: 'trusted' }, /^NCCL$/, 'ucx', 0],
  [{ TUTTI_BACKEND: 'cuda' }, /^NCCL$/, 'ucx', 0],
])('with %j, GPUs on two hosts go by %s', async (env, transport, hostTransport, warnings) => {
  const job = script(`
    const comm = await tutti.init({ gpu: Number(process.env.TUTTI_RANK) });
    const buffer = comm.device.alloc('f32', 1000);
    await comm.device.write(buffer, new Float32Array(1000).fill(comm.rank + 1));
    await comm.allReduce(buffer);
    console.log(JSON.stringify({ sum: (await comm.device.read(buffer)).at(-1), chosen: comm.backend, ...comm.selection.details }));
    await comm.close();`);
  const settings = await onDouble({ DOUBLE_GPUS: 2, TUTTI_BACKEND: '', NCCL_SOCKET_IFNAME: 'lo', ...env });
  const ranks = ranksOn(await hosts(2), job, () => settings);
  expect(await recordsOf(ranks), JSON.stringify(await ended(ranks))).toMatchObject(
    Array(2).fill({ sum: 3, chosen: 'cuda', transport: expect.stringMatching(transport), hostTransport }),
  );
  expect(await warningsOf(ranks)).toHaveLength(warnings);
});

testWith(...UCX)('on one host without a shared heap, auto opens no port that is not behind the token', async () => {
  const job = script(`const comm = await tutti.init(); ${REPORT}`);
  const run = node([TUTTI, 'run', '-n', 2, '--mode', 'processes', job], { TUTTI_SHARED_HEAP: 0 });
  expect(await recordsOf([run])).toMatchObject(Array(2).fill({ transport: 'tcp' }));
});
