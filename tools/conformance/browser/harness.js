// Real Chromium, and Vite to serve it. Everything stays on loopback.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { need } from '@tutti/toolchain';
import { chromium } from 'playwright-core';
import { build, createServer, preview } from 'vite';

export const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];
/** With no GPU, this gives WebGPU the software adapter SwiftShader. */
const WEBGPU = '--enable-unsafe-webgpu';
const ISOLATING = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };

/** The two kinds of page. */
export const WAYS = [
  { way: 'shared heap', isolated: true },
  { way: 'message ports', isolated: false },
];

export const startChromium = () => chromium.launch({ executablePath: need('chromium'), args: [...QUIET, WEBGPU] });

const listening = (isolated) => ({ host: '127.0.0.1', port: 0, headers: isolated ? ISOLATING : {} });
const opened = (server) => ({ url: server.resolvedUrls.local[0], close: () => server.close() });

/** Builds a site with no configuration. A warning that a module of Node's was left out is an error. */
export async function buildSite(root) {
  const outDir = mkdtempSync(join(tmpdir(), 'tutti-site-'));
  const config = { root, configFile: false, logLevel: 'error' };
  const onLog = (_, { message }) => {
    if (message.includes('externalized for browser')) throw new Error(message);
  };
  const watched = { rolldownOptions: { onLog } };
  await build({ ...config, worker: watched, build: { ...watched, outDir, emptyOutDir: true } });
  const servers = [];
  return {
    outDir,
    async serve(isolated) {
      servers.push(opened(await preview({ ...config, build: { outDir }, preview: listening(isolated) })));
      return servers.at(-1).url;
    },
    async close() {
      await Promise.all(servers.map((server) => server.close()));
      rmSync(outDir, { recursive: true });
    },
  };
}

/** Vite's development server, with no configuration. */
export async function serveSources(root, isolated) {
  const server = await createServer({ root, configFile: false, logLevel: 'error', server: listening(isolated) });
  return opened(await server.listen());
}

/** `page.errors` collects what the page throws and does not catch. */
export async function openPage(browser, url) {
  const page = await browser.newPage();
  page.errors = [];
  page.on('pageerror', (error) => page.errors.push(error.stack || error.message));
  await page.goto(url);
  return page;
}
