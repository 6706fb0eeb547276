/** Runs a benchmark's module in a page of real Chromium, on loopback. */
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { fileURLToPath } from 'node:url';
import { need } from '@tutti/toolchain';
import { chromium } from 'playwright-core';
import { build, type Rolldown } from 'vite';

/** WebGPU takes the machine's GPU if it can, and otherwise the software adapter. */
const FLAGS = ['--enable-unsafe-webgpu', '--disable-quic', '--disable-background-networking'];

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
  const browser = await chromium.launch({ executablePath: need('chromium'), args: FLAGS });
  const server = createServer(({ url }, response) => {
    const [type, body] = url === '/main.js' ? ['text/javascript', code] : ['text/html', '<!doctype html>'];
    response.writeHead(200, { 'content-type': type }).end(body);
  });
  try {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    await attach?.(server);
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
    return await page.evaluate(`import('/main.js').then((main) => main.default(${JSON.stringify(data)}))`);
  } finally {
    server.close();
    await browser.close();
  }
}
