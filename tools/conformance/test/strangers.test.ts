// Connections to a job's own ports, from something that is not one of its ranks.
import { once } from 'node:events';
import { connect } from 'node:net';
import { hash } from '@tutti/conformance/internal';
import { expect, onTestFinished, test } from 'vitest';
import { freePort, node, onProgressThreads, script } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';

const TOKEN = 'the secret of this test';

const REPORT_LISTENERS = `
  const { Server } = process.getBuiltinModule('node:net');
  const { listen } = Server.prototype;
  const print = (value) => process.getBuiltinModule('node:fs').writeSync(1, JSON.stringify(value) + '\\n');
  Server.prototype.listen = function (...args) {
    return listen.apply(this, args).once('listening', () => print(this.address()));
  };`;

/** Reports each address that it listens on, and reduces until rank 0 gets SIGUSR2. */
const RANK = `
  ${REPORT_LISTENERS}
  ${onProgressThreads(REPORT_LISTENERS)}
  let stop = 0;
  process.on('SIGUSR2', () => (stop = 1));
  const comm = checkTransport(await tutti.init());
  const before = process.memoryUsage.rss();
  let wrong = 0;
  while ((await comm.allReduce(stop)) === 0) {
    if ((await comm.allReduce(Int32Array.of(comm.rank + 1)))[0] !== 3) wrong++;
    await sleep(5);
  }
  console.log(JSON.stringify({ wrong, grownMiB: (process.memoryUsage.rss() - before) / 2 ** 20 }));
  await comm.close();`;

function dial(port) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  const received = [];
  socket.on('data', (bytes) => received.push(bytes));
  return { socket, closed: new Promise((resolve) => socket.on('close', () => resolve(Buffer.concat(received)))) };
}

const noise = (length, salt) => Buffer.from(Array.from({ length }, (_, i) => hash(salt, i)));
const GREETINGS = [
  Buffer.from('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n'),
  Buffer.from([255, 255, 255, 255]),
  Buffer.concat([Buffer.from('tutti/1\n'), noise(56, 0)]),
  Buffer.concat([Buffer.from('tutti/1\n'), Buffer.alloc(2 ** 24, 255)]),
  ...[1, 7, 64, 65, 5000].map((length) => noise(length, length)),
];

/** Resolves once every talker has been dropped. Returns the silent ones. */
async function pester(port) {
  const silent = Array.from({ length: 300 }, () => dial(port));
  await Promise.all(silent.map(({ socket }) => once(socket, 'connect')));
  for (const greeting of GREETINGS) {
    const { socket, closed } = dial(port);
    socket.write(greeting);
    const reply = await closed;
    expect([reply.length <= 65, reply.includes(TOKEN)]).toEqual([true, false]);
  }
  // Only so many are kept waiting.
  await silent[0].closed;
  return silent;
}

test('strangers are dropped, at the rendezvous and at the data ports, and the job never notices', async () => {
  const env = {
    ...OVER_TCP,
    TUTTI_BACKEND: 'wasm-cpu',
    TUTTI_WORLD_SIZE: 2,
    TUTTI_RENDEZVOUS: `127.0.0.1:${await freePort()}`,
    TUTTI_TOKEN: TOKEN,
  };
  const first = node([script(RANK)], { ...env, TUTTI_RANK: 0 });
  await pester((await first.printed(1))[0].port);
  const second = node([script(RANK)], { ...env, TUTTI_RANK: 1 });
  const listeners = [...(await first.printed(2)), ...(await second.printed(1))];
  expect(listeners.map(({ address }) => address)).toEqual(Array(3).fill('127.0.0.1'));
  const silent = [...(await pester(listeners[1].port)), ...(await pester(listeners[2].port))];
  await Promise.all(silent.map(({ closed }) => closed));
  first.child.kill('SIGUSR2');
  for (const { status, records, stderr } of await Promise.all([first.done, second.done])) {
    expect([status, stderr, records.at(-1).wrong]).toEqual([0, '', 0]);
    expect(records.at(-1).grownMiB).toBeLessThan(64);
  }
});
