// Chromium's tabs, driven by its own protocol. Playwright keeps every tab in the foreground, where none can be frozen and no
// timer is throttled.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { need } from '@tutti/toolchain';
import { QUIET } from '../../../../tools/conformance/browser/harness.js';

const HEADLESS = ['--headless', '--no-sandbox', '--disable-dev-shm-usage', '--remote-debugging-pipe'];

export async function startBrowser() {
  const profile = mkdtempSync(join(tmpdir(), 'tutti-chromium-'));
  const args = [...QUIET, ...HEADLESS, `--user-data-dir=${profile}`, 'about:blank'];
  const child = spawn(need('chromium'), args, { stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe'] });
  const [commands, replies] = child.stdio.slice(3);
  // Its helper processes share this pipe, which closes once they too have stopped writing the profile.
  child.stderr.resume();
  const exited = once(child, 'close');
  const pending = new Map();
  const listeners = new Map();
  let [lastId, unread] = [0, ''];

  replies.setEncoding('utf8').on('data', (text) => {
    const texts = (unread + text).split('\0');
    unread = texts.pop();
    for (const message of texts.map((one) => JSON.parse(one)))
      (pending.get(message.id) ?? listeners.get(message.sessionId))?.(message);
  });
  const send = (method, params, sessionId) =>
    new Promise((resolve, reject) => {
      pending.set(++lastId, ({ result, error }) => (error ? reject(new Error(error.message)) : resolve(result)));
      commands.write(`${JSON.stringify({ id: lastId, method, params, sessionId })}\0`);
    });
  await Promise.race([send('Browser.getVersion'), exited.then(() => Promise.reject(new Error('Chromium has ended.')))]);

  /** Resolves once the page has logged `loaded`. The tab's `errors` collects what it throws and does not catch. */
  async function open(url) {
    const { targetId } = await send('Target.createTarget', { url: 'about:blank' });
    const { sessionId } = await send('Target.attachToTarget', { targetId, flatten: true });
    const describe = ({ exception, text }) => exception?.description ?? text;
    let closing;
    const tab = {
      errors: [],
      send: (method, params) => send(method, params, sessionId),
      close: () => (closing ??= send('Target.closeTarget', { targetId })),
      async evaluate(code, argument) {
        const expression = `(${code})(${JSON.stringify(argument)})`;
        const reply = await tab.send('Runtime.evaluate', { expression, awaitPromise: true, returnByValue: true });
        if (reply.exceptionDetails) throw new Error(describe(reply.exceptionDetails));
        return reply.result.value;
      },
    };
    await tab.send('Runtime.enable');
    await new Promise((loaded, reject) => {
      listeners.set(sessionId, ({ method, params }) => {
        if (method === 'Runtime.exceptionThrown') tab.errors.push(describe(params.exceptionDetails));
        if (method === 'Runtime.consoleAPICalled' && params.args[0]?.value === 'loaded') loaded();
      });
      tab.send('Page.navigate', { url }).catch(reject);
    });
    return tab;
  }

  async function close() {
    commands.on('error', () => {}).end();
    await exited;
    await rm(profile, { recursive: true, force: true, maxRetries: 20 });
  }
  return { open, close };
}
