// Who gets past a gateway. Its job is a port that counts connections, and its visitors are plain WebSockets.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { init } from '@tutti/core';
import { PROTOCOL_VERSION } from '@tutti/core/gateway';
import { attachGateway, gateway } from '@tutti/web';
import { describe, expect, test, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { onTestFinished } from '../../../../tools/conformance/harness/current-test.js';
import { startDecoy, startGateway, until } from './world.js';

const toMember = (message) => JSON.stringify({ type: 'member', message });
const JOIN = toMember({ join: { version: PROTOCOL_VERSION } });

async function guarded(options = {}) {
  const job = await startDecoy();
  return Object.assign(await startGateway({ rendezvous: `127.0.0.1:${job.port}`, ...options }), { job });
}

/** `ended` resolves to the socket's status and reason, or to the HTTP status of a failed upgrade. */
function visit(url, messages, options = {}, protocols = ['tutti']) {
  const socket = new WebSocket(url, protocols, options).on('error', () => {});
  socket.on('open', () => messages.forEach((message) => socket.send(message)));
  onTestFinished(() => socket.terminate());
  const ended = new Promise((resolve) => {
    socket.on('close', (code, reason) => resolve(`${code} ${reason}`));
    socket.on('unexpected-response', (_, { statusCode }) => resolve(`HTTP ${statusCode}`));
  });
  return { socket, ended };
}

function warnings() {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([message]) => message);
}

describe('admit', () => {
  test('sees the request, may be async, and lets a visitor through to the job', async () => {
    const { url, job } = await guarded({
      admit: async ({ headers, url }) => `${headers.cookie} ${url}` === 'a=1 /tutti?b',
    });
    expect(await visit(url, [JOIN]).ended).toBe('4000 `admit` did not let it in.');
    expect(job.connections).toBe(0);
    visit(`${url}?b`, [JOIN], { headers: { cookie: 'a=1' } });
    await until(() => job.connections > 0);
  });

  test.each([
    ['returns nothing', () => undefined, []],
    ['resolves to false', async () => false, []],
    ['returns a string', () => 'false', ['`admit` returned a string, and only `true` admits a visitor.']],
    ['throws', () => JSON.parse('{'), [expect.stringContaining('`admit` threw')]],
    ['rejects', () => Promise.reject(new Error('no database')), [expect.stringContaining('no database')]],
  ])('refuses if it %s', async (_, admit, warned) => {
    const [{ url, job, attached }, said] = [await guarded({ admit }), warnings()];
    for (let i = 0; i < 2; i++) expect(await visit(url, [JOIN]).ended).toBe('4000 `admit` did not let it in.');
    expect([job.connections, attached.visitors, said()]).toEqual([0, 0, warned]);
  });

  test('has only so many requests to decide at once', async () => {
    const undecided = [];
    const { url, job } = await guarded({ admit: () => new Promise((resolve) => undecided.push(resolve)) });
    const visits = Array.from({ length: 257 }, () => visit(url, [JOIN]).ended);
    expect(await Promise.race(visits)).toBe('HTTP 503');
    for (const decide of undecided) decide(false);
    await Promise.all(visits);
    expect([undecided.length, job.connections]).toEqual([256, 0]);
  });
});

test('other origins are refused before `admit` is asked, unless they are listed', async () => {
  const admit = vi.fn(() => false);
  const { url, host, job } = await guarded({ admit, origins: [' HTTPS://Friend.example:443/ '] });
  const others = [
    'https://other.example',
    'http://friend.example',
    'https://friend.example.other.example',
    'null',
    `http://${host}0`,
  ];
  for (const origin of others) expect(await visit(url, [JOIN], { origin }).ended).toMatch(/^4000 .*own origin/);
  expect(admit).not.toHaveBeenCalled();
  for (const origin of ['https://friend.example', `http://${host}`, `https://${host}`])
    expect(await visit(url, [JOIN], { origin }).ended).toMatch(/^4000 `admit`/);
  expect(job.connections).toBe(0);
});

test("on plain HTTP, a name that merely resolves to the server is not the server's own origin", async () => {
  const { url } = await guarded({ admit: () => false, origins: ['http://listed.example:8'] });
  const from = (scheme, host) => visit(url, [JOIN], { origin: `${scheme}://${host}`, headers: { host } }).ended;
  for (const host of ['rebound.example:8', '127.0.0.1.example']) expect(await from('http', host)).toMatch('plain HTTP');
  for (const host of ['listed.example:8', 'localhost:8', '[::1]:8', '192.0.2.1'])
    expect(await from('http', host)).toMatch('`admit`');
  expect(await from('https', 'proxied.example')).toMatch('`admit`');
});

test('a visitor past `maxVisitors` is refused, until another has left', async () => {
  const { url, attached } = await guarded({ maxVisitors: 1 });
  const first = visit(url, []);
  await once(first.socket, 'open');
  expect(await visit(url, []).ended).toBe('4000 it already has 1 (`maxVisitors`).');
  first.socket.close();
  await until(() => attached.visitors === 0);
  const { ended } = visit(url, []);
  await until(() => attached.visitors === 1);
  attached.close();
  expect(await ended).toBe('1006 ');
});

const link = { link: 1, run: 'r', rank: 1, size: 2, endpoints: [] };

test.each([
  ['text that is no JSON', 'GET / HTTP/1.1'],
  ['null', 'null'],
  ['an unknown type', '{"type":"constructor"}'],
  ['no bytes', new Uint8Array(0)],
  ['bytes for no link', new Uint8Array(100)],
  ['a request to join with no version', toMember({ join: {} })],
  ["another of a member's requests", toMember({ hello: { size: 1 } })],
  ['a value out of turn', toMember({ value: 0 })],
  ['a kind that objects inherit', toMember({ type: 'toString' })],
  ['a link before it is invited', JSON.stringify({ type: 'listen', ...link })],
  ['a dial', JSON.stringify({ type: 'dial', link: 1, address: { host: '127.0.0.1', port: 1 } })],
  ['an acknowledgement of nothing', '{"type":"read","cost":1}'],
])('a visitor that sends %s is dropped before it reaches the job', async (_, garbage) => {
  const { url, job, attached } = await guarded();
  expect(await visit(url, [garbage, JOIN]).ended).toMatch(/^4000 it broke the protocol: /);
  await until(() => attached.visitors === 0);
  expect(job.connections).toBe(0);
});

test('so is one of another release, one that floods, and one whose message is too long', async () => {
  const { url, job } = await guarded();
  expect(await visit(url, [toMember({ join: { version: -1 } })]).ended).toMatch(/^4000 .*Reload the page/);
  expect(await visit(url, [...Array(10_000).fill('{"type":"leave"}'), JOIN]).ended).toMatch(/^4000 .*once/);
  expect(await visit(url, [new Uint8Array(2 ** 21), JOIN]).ended).toMatch(/^100[69]/);
  expect(await visit(url, [JOIN], {}, []).ended).toBe('HTTP 403');
  expect(job.connections).toBe(0);
});

test("the server's other WebSockets keep working, and a path that nobody serves is answered", async () => {
  const { server, host, job } = await guarded();
  attachGateway(server, { rendezvous: `127.0.0.1:${job.port}`, path: '/second', admit: () => false });
  expect(await visit(`ws://${host}/second`, []).ended).toMatch(/^4000 `admit`/);
  expect(await visit(`ws://${host}/chat`, []).ended).toBe('HTTP 404');
  const chat = new WebSocketServer({ noServer: true });
  server.on('upgrade', (request, socket, head) => {
    if (request.url === '/chat') chat.handleUpgrade(request, socket, head, (one) => one.close(1000, 'hello'));
  });
  expect(await visit(`ws://${host}/chat`, []).ended).toBe('1000 hello');
});

describe('wrong arguments', () => {
  const right = { rendezvous: '127.0.0.1:1', admit: () => true };

  test.each([
    [{ admit: undefined }, '`admit` must be a function'],
    [{ admit: true }, '`admit` must be a function'],
    [{ rendezvous: undefined }, 'set `rendezvous` or TUTTI_RENDEZVOUS'],
    [{ rendezvous: 'http://a' }, 'not a kind of rendezvous'],
    [{ token: ' ' }, '`token` is empty'],
    [{ origin: [] }, 'no option `origin`'],
    [{ origins: 'https://a.example' }, 'must be an array'],
    ...['*', 'null', 'a.example', 'https://*.example', 'https://a.example/page'].map((one) => [
      { origins: [one] },
      '`origins` has',
    ]),
    [{ path: 'tutti' }, '`path` must start with one slash'],
    [{ maxVisitors: 0 }, '`maxVisitors` must be an integer'],
  ])('attachGateway refuses %j', (wrong, why) => {
    expect(() => attachGateway(createServer(), { ...right, ...wrong })).toThrow(why);
  });

  test('attachGateway needs a server', () => expect(() => attachGateway(() => {}, right)).toThrow('needs a server'));

  test('gateway takes the address of a WebSocket or of a page, and a visitor takes no token', async () => {
    expect(gateway(' HTTPS://Example.org/tutti?a#b\n').url).toBe('wss://example.org/tutti?a');
    for (const wrong of [undefined, '', '/tutti', 'example.org:80', 'tcp://example.org'])
      expect(() => gateway(wrong)).toThrow('the address must be a URL');
    await expect(init({ join: gateway('ws://127.0.0.1:1'), token: 'secret' })).rejects.toThrow('takes no `token`');
  });
});
