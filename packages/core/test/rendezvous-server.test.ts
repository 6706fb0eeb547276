import { expect, onTestFinished, test } from 'vitest';
import { RendezvousClient } from '../dist/membership/node/client.js';
import { RendezvousServer } from '../dist/membership/node/rendezvous-server.js';

test('rank 0 learns of a failure that came before it had joined its own rendezvous', async () => {
  const credentials = { key: Buffer.alloc(32), secure: false };
  const server = new RendezvousServer(2, 'here');
  onTestFinished(() => server.stopListening());
  const port = await server.listen('127.0.0.1', 0, credentials);
  for (const [rank, size] of [
    [1, 3],
    [0, 2],
  ]) {
    const client = await RendezvousClient.connect({ host: '127.0.0.1', port }, credentials, rank, 5000);
    expect(client).toBeInstanceOf(RendezvousClient);
    client.send({ hello: { size, host: 'one' } });
    await expect(client.receive()).rejects.toThrow(/rank 1 expects a world of 3/);
  }
});

test('another rank 0 that comes first is a duplicate, and so are all told who come after it', async () => {
  const credentials = { key: Buffer.alloc(32), secure: false };
  const server = new RendezvousServer(4, 'here');
  onTestFinished(() => server.stopListening());
  const port = await server.listen('127.0.0.1', 0, credentials);
  const answers = [];
  for (const [rank, isRival] of [[0, true], [0], [1], [1]]) {
    const client = await RendezvousClient.connect({ host: '127.0.0.1', port }, credentials, rank, 5000);
    client.send({ hello: { size: 4, host: 'one', isRival } });
    answers.push(client.receive().catch(({ message }) => message));
    // The host's own rank 0 hears last.
    if (rank > 0 || isRival) await answers.at(-1);
  }
  expect(await Promise.all(answers)).toEqual(Array(4).fill(expect.stringContaining('rank 0 joined twice')));
});
