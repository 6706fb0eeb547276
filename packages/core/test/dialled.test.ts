import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { DialledConnection } from '../dist/transport/node/dialled.js';

test.each([
  // Windows has many errors for which Node has no name.
  [{ code: 'UNKNOWN', syscall: 'connect' }, 'broken'],
  [{ code: 'EAI_AGAIN', syscall: 'getaddrinfo' }, 'broken'],
  [{ code: 'EHOSTUNREACH', syscall: 'connect' }, 'broken'],
  [{ code: 'EPROTO', syscall: 'write' }, 'foreign'],
  [{ code: 'ERR_SSL_WRONG_VERSION_NUMBER' }, 'foreign'],
])('a dial that fails with %j is %s', async (fields, expected) => {
  const server = createServer((socket) => socket.on('error', () => {})).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const address = { host: '127.0.0.1', port: server.address().port };
  const ending = await new Promise((resolve) => {
    const events = { ended: (...how) => resolve(how) };
    const { socket } = new DialledConnection(address, { key: Buffer.alloc(32), secure: false }, 0, {}, events);
    socket.destroy(Object.assign(new Error('it failed'), fields));
  });
  expect(ending).toEqual([expected, fields.code]);
});
