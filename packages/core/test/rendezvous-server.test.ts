import { expect, onTestFinished, test } from 'vitest';
import { RendezvousServer } from '../dist/membership/node/rendezvous-server.js';
import { dial } from '../dist/membership/node/socket-connection.js';

const credentials = { key: Buffer.alloc(32), secure: false };

/** Starts a server, and returns it with a function that sends it a request as some rank. */
async function serve(options) {
  const server = new RendezvousServer('here', options);
  onTestFinished(() => server.listener.close());
  const port = await server.listener.listen('127.0.0.1', 0, credentials);
  const request = async (rank, message) => {
    const dialled = await dial({ host: '127.0.0.1', port }, credentials, {
      rank,
      signal: new AbortController().signal,
    });
    onTestFinished(() => dialled.connection?.close());
    dialled.connection?.send(message);
    return dialled.connection ?? dialled.reason;
  };
  return { server, request };
}

const errorFrom = async (connection) => (await connection.receive()).error.message;
const hello = (size, isRival?) => ({ hello: { size, host: 'one', isRival } });

test('rank 0 learns of a failure that came before it had joined its own rendezvous', async () => {
  const { request } = await serve({ size: 2 });
  expect(await errorFrom(await request(1, hello(3)))).toMatch(/rank 1 expects a world of 3/);
  expect(await errorFrom(await request(0, hello(2)))).toMatch(/rank 1 expects a world of 3/);
});

test('another rank 0 that comes first is a duplicate, and so are all told who come after it', async () => {
  const { request } = await serve({ size: 4 });
  const answers = [];
  for (const [rank, isRival] of [[0, true], [0], [1], [1]]) {
    answers.push(errorFrom(await request(rank, hello(4, isRival))));
    // The host's own rank 0 hears last.
    if (rank > 0 || isRival) await answers.at(-1);
  }
  expect(await Promise.all(answers)).toEqual(Array(4).fill(expect.stringContaining('rank 0 joined twice')));
});

async function startTwo(request) {
  const ranks = await Promise.all([0, 1].map((rank) => request(rank, hello(2))));
  const answers = await Promise.all(ranks.map((connection) => connection.receive()));
  expect(answers).toMatchObject([{ welcome: { localRank: 0 } }, { welcome: { localRank: 1 } }]);
  return ranks;
}

test('the address is free once every rank has arrived', async () => {
  const { request } = await serve({ size: 2 });
  await startTwo(request);
  expect(await request(0, hello(2))).toBe('refused');
});

test('a job that accepts joiners never lets go of its address, and a second start does not disturb it', async () => {
  const { server, request } = await serve({ size: 2, mayJoin: true, keepsListener: true });
  const ranks = await startTwo(request);
  const standby = await request(0, { standby: {} });
  expect(await errorFrom(await request(0, hello(2, true)))).toMatch(/a job is already running/);
  expect(await (await request(0, { join: { version: 1 } })).receive()).toBe(undefined);

  ranks.forEach((connection, rank) => connection.send({ value: 10 + rank }));
  expect(await Promise.all(ranks.map((one) => one.receive()))).toEqual(Array(2).fill({ values: [10, 11] }));
  server.listener.handlers.join = (connection, { version }) => connection.send({ version });
  expect(await (await request(0, { join: { version: 7 } })).receive()).toEqual({ version: 7 });

  expect(standby.isOpen).toBe(true);
  server.listener.close();
  await standby.closed;
});
