/**
 * Serves a page, and every tab that opens it trains one network together with the others.
 * node examples/dist/tabs/server.js [--port 8080] [--host 127.0.0.1]
 *
 * This process is a rank too. It trains on nothing, but it keeps the weights while no tab is open, and tests them.
 */
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import { isIPv6, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { attachGateway, type AttachedGateway } from '@tutti/web';
import { loadDigits } from '../mnist/digits.js';
import { buildPage } from './build-page.js';
import { SHARES, type Visit } from './progress.js';
import { train } from './training.js';

/** A pause between rounds makes the training slow enough to watch, and keeps the visitors' machines cool. */
const PAUSE_MS = 200;

const { port, host } = parseArgs({
  options: { port: { type: 'string', default: '8080' }, host: { type: 'string', default: '127.0.0.1' } },
}).values;
const files = await buildPage();
const { training, heldOut } = loadDigits();

// A rank can change the weights, so only those who have been given the link may join. The token never leaves this process.
const [key, token] = [randomBytes(16).toString('hex'), randomBytes(32).toString('hex')];
const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();
const hasKey = ({ url = '' }: IncomingMessage): boolean =>
  timingSafeEqual(digestOf(new URLSearchParams(url.split('?')[1]).get('key') ?? ''), digestOf(key));

let present: readonly Visit[] = [];
/** The shares, with the one that was handed out longest ago first. */
const shares = [...Array(SHARES).keys()];

/** Hands out a share that no tab in the job holds. */
function nextShare(): string {
  const free = shares.findIndex((share) => present.every((visit) => visit.share !== share));
  const [share] = shares.splice(free, 1);
  shares.push(share);
  const digits = training
    .filter((_, i) => i % SHARES === share)
    .map(({ label, where, ink }) => ({ label, where: [...where], ink: [...ink].map((x) => Number(x.toFixed(3))) }));
  return JSON.stringify({ share, digits });
}

const server = createServer((request, response) => {
  const [path] = request.url!.split('?');
  const file = files.get(path);
  if (file !== undefined) response.writeHead(200, { 'content-type': file.type }).end(file.body);
  else if (path !== '/share') response.writeHead(404).end();
  else if (!hasKey(request)) response.writeHead(403).end();
  else response.writeHead(200, { 'content-type': 'application/json', 'cache-control': 'no-store' }).end(nextShare());
});
await once(server.listen(Number(port), host), 'listening');

function notePresent(visits: readonly Visit[]): void {
  const onlyIn = (some: readonly Visit[], others: readonly Visit[]): Visit[] =>
    some.filter(({ id }) => others.every((other) => other.id !== id));
  for (const { name } of onlyIn(present, visits)) console.log(`${name} has left`);
  for (const { name, share } of onlyIn(visits, present)) console.log(`${name} has joined, with share ${share + 1}`);
  present = visits;
}

let gateway: AttachedGateway | undefined;

await train(
  { token, backend: 'wasm-cpu' },
  {
    digits: [],
    joined({ joinAddress }, tabs) {
      if (tabs === 0) notePresent([]);
      if (gateway !== undefined) return;
      const address = `${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
      const origins = [`http://${address}`];
      gateway = attachGateway(server, { rendezvous: joinAddress, token, admit: hasKey, origins, maxVisitors: SHARES });
      console.log(`Open http://${address}/#${key} in a few tabs. Ctrl-C stops the server.`);
    },
    pace: () => sleep(PAUSE_MS),
    describe: (network) => ({
      accuracy: heldOut.filter((digit) => network.predict(digit) === digit.label).length / heldOut.length,
    }),
    show: ({ step, visits }) => notePresent(visits.filter(({ to }) => to === step)),
  },
);
