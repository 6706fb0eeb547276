/**
 * Runs a benchmark's module in a page of real Chromium, on loopback. No debugger is attached. Playwright's would be sent a copy
 * of every WebSocket message, which takes far longer than the message itself.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { need } from '@tutti/toolchain';
import { build, type Rolldown } from 'vite';

/** WebGPU takes the machine's GPU if it can, and otherwise the software adapter. */
const FLAGS = [
  '--enable-unsafe-webgpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--no-first-run',
  '--headless',
  '--no-sandbox',
  '--disable-dev-shm-usage',
];

const LIMIT_MS = 600_000;

async function bundle(module: URL): Promise<string> {
  const [{ output }] = (await build({
    configFile: false,
    logLevel: 'error',
    build: {
      write: false,
      lib: { entry: fileURLToPath(module), formats: ['es'] },
      rolldownOptions: { output: { codeSplitting: false } },
    },
  })) as Rolldown.RolldownOutput[];
  return output[0].code;
}

/** Resolves to what the module's default export returns for `data`. `attach` may add to the page's server. */
export async function inChromium<Result>(
  module: URL,
  data: unknown,
  attach?: (server: Server) => unknown,
): Promise<Result> {
  const code = await bundle(module);
  const page = `<!doctype html><script type="module">
    const outcome = await import('/main.js')
      .then((main) => main.default(${JSON.stringify(data)}))
      .then((result) => ({ result }), (thrown) => ({ error: String(thrown.stack ?? thrown) }));
    await fetch('/', { method: 'POST', body: JSON.stringify(outcome) });
  </script>`;
  const server = createServer((request, response) => {
    if (request.method === 'POST') return void json(request).then((outcome) => server.emit('outcome', outcome));
    const [type, body] = request.url === '/main.js' ? ['text/javascript', code] : ['text/html', page];
    response.writeHead(200, { 'content-type': type }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await attach?.(server);
  const profile = mkdtempSync(join(tmpdir(), 'tutti-chromium-'));
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const browser = spawn(need('chromium'), [...FLAGS, `--user-data-dir=${profile}`, url], {
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: LIMIT_MS,
  });
  // Its helper processes share this pipe, which closes once they too have stopped writing the profile.
  browser.stderr.resume();
  const ended = once(browser, 'close').then(() => [{ error: 'Chromium ended before its page had finished.' }]);
  try {
    const [{ result, error }] = (await Promise.race([once(server, 'outcome'), ended])) as [
      { result: Result; error?: string },
    ];
    if (error !== undefined) throw new Error(error);
    return result;
  } finally {
    browser.kill();
    await ended;
    server.close().closeAllConnections();
    await rm(profile, { recursive: true, force: true, maxRetries: 20 });
  }
}
