// The program of docs/web.md, as a reader would put it together from the tarballs.
import { expect, onTestFinished, test } from 'vitest';
import { openPage, startChromium } from '../../conformance/browser/harness.js';
import { testWith } from '../../conformance/harness/needs.js';
import { freePort } from '../../conformance/harness/processes.js';
import { read } from '../../docs/pages.js';
import { binOf, run } from './commands.js';
import { installedProject } from './projects.js';

const [work, server, page] = [...read('docs/web.md').matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code);
const project = installedProject('web', ['core', 'wasm-cpu', 'web']);
// The job must not end before a slow machine has opened its page.
project.write({ 'work.mjs': work.replace('2e9', 'Infinity'), 'server.mjs': server, 'page.mjs': page });

/** For the browser, esbuild fails on any import of Node's. */
const bundle = (...flags) =>
  run(project.folder, [binOf('esbuild'), ...page.match(/npx esbuild (.*)/)[1].split(' '), ...flags]);

test("the page's side bundles with nothing of Node's, nor `ws`", async () => {
  await bundle('--metafile=inputs.json');
  const inputs = await run(project.folder, ['node', '-p', "Object.keys(require('./inputs.json').inputs).join('\\n')"]);
  expect(inputs).toContain('@tutti/web/dist/visit.js');
  expect(inputs).not.toMatch(/\/node\/|\/ws\//);
});

testWith('chromium')('a page of the same origin joins the job', async () => {
  const [browser, PORT] = await Promise.all([startChromium(), freePort(), bundle()]);
  onTestFinished(() => browser.close(), 60_000);
  const { output } = project.node(['server.mjs'], { PORT });
  await expect.poll(() => output.stdout + output.stderr, { timeout: 60_000 }).toMatch(/^1 ranks make it 3\./);
  const tab = await openPage(browser, `http://127.0.0.1:${PORT}/`);
  await expect.poll(() => tab.textContent('body'), { timeout: 60_000 }).toMatch(/^2 ranks make it 3\.1/);
  expect([tab.errors, output.stderr]).toEqual([[], '']);
});
