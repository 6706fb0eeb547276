// A job of Node processes and its gateway, all on loopback.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { attachGateway } from '@tutti/web';
import { vi } from 'vitest';
import { onTestFinished } from '../../../../tools/conformance/harness/current-test.js';
import { freePort, start } from '../../../../tools/conformance/harness/processes.js';

export const TOKEN = 'a-token-that-no-page-may-see';
const MEMBER = fileURLToPath(new URL('./member.js', import.meta.url));

export const until = (check) => vi.waitUntil(check, { timeout: 60_000, interval: 20 });
export const newRendezvous = async () => `127.0.0.1:${await freePort()}`;

/** Starts the processes of `member.js`. */
export function startMembers(rendezvous, size, args, env = {}, enter = []) {
  const job = { TUTTI_RENDEZVOUS: rendezvous, TUTTI_TOKEN: TOKEN, TUTTI_BACKEND: 'wasm-cpu', TUTTI_WORLD_SIZE: size };
  return Array.from({ length: size }, (_, rank) =>
    start([...enter, process.execPath, MEMBER, ...args], { ...job, TUTTI_RANK: rank, ...env }),
  );
}

const VISITORS = fileURLToPath(new URL('./visitors.js', import.meta.url));

/** Starts `visitors.js`, perhaps after the words that enter another host. */
export const startVisitors = (rendezvous, count, options = {}, enter = []) =>
  start([...enter, process.execPath, VISITORS, rendezvous, count, JSON.stringify(options)], {
    TUTTI_TOKEN: TOKEN,
    TUTTI_SHARED_HEAP: '0',
  });

/** Returns a function that waits until a member of the job `steps` next reports a world of some size. */
export function sizesOf(member) {
  let seen = 0;
  return async (size) => {
    while ((await member.printed(++seen)).at(-1).size !== size);
  };
}

/** Ends the job `steps`, and resolves to each member's last state. */
export async function finish(members) {
  for (const { child } of members) child.stdin.end();
  return Promise.all(members.map(async ({ done }) => (await done).records.at(-1)));
}

export async function startGateway(options) {
  const server = createServer((_, response) => response.writeHead(404).end());
  const attach = () => attachGateway(server, { token: TOKEN, admit: () => true, ...options });
  const started = { server, attach, attached: attach() };
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    started.attached.close();
    server.close();
  });
  const host = `127.0.0.1:${server.address().port}`;
  return Object.assign(started, { host, url: `ws://${host}/tutti` });
}

/** A port of the test's own, which counts who connects to it. */
export async function startDecoy() {
  const decoy = { connections: 0 };
  const server = createTcpServer((socket) => {
    decoy.connections++;
    socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return Object.assign(decoy, { port: server.address().port });
}
