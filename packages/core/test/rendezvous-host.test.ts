import { expect, onTestFinished, test } from 'vitest';
import { Guest } from '../dist/node/rendezvous/guest.js';
import { Host } from '../dist/node/rendezvous/host.js';

test('rank 0 learns of a failure that came before it had joined its own rendezvous', async () => {
  const credentials = { key: Buffer.alloc(32), secure: false };
  const host = new Host(2, 'here');
  onTestFinished(() => host.stopListening());
  const port = await host.listen('127.0.0.1', 0, credentials);
  for (const [rank, size] of [
    [1, 3],
    [0, 2],
  ]) {
    const guest = await Guest.knock({ host: '127.0.0.1', port }, credentials, rank, 5000);
    expect(guest).toBeInstanceOf(Guest);
    guest.send({ hello: { size, host: 'one' } });
    await expect(guest.receive()).rejects.toThrow(/rank 1 expects a world of 3/);
  }
});
