// A gateway and some visitors in one process, where a test needs no browser. They have the page's code, on the WebSocket of `ws`.
// Usage: visitors.js RENDEZVOUS COUNT OPTIONS. It reports each connection, and then each visitor's last state.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { attachGateway, gateway } from '@tutti/web';
import { WebSocket } from 'ws';
import { describeError, takeSteps } from './steps.js';

const [rendezvous, count, options] = process.argv.slice(2);
const print = (record) => console.log(JSON.stringify(record));
globalThis.WebSocket = WebSocket;

const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const admit = () => {
  print({ connected: true });
  return true;
};
attachGateway(server, { rendezvous, admit });
const visit = () =>
  takeSteps({ join: gateway(`ws://127.0.0.1:${server.address().port}/tutti`), ...JSON.parse(options) });
print({ states: await Promise.all(Array.from({ length: Number(count) }, () => visit().catch(describeError))) });
// Nothing else may keep the process alive.
server.close();
