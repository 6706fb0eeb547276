import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { node, script, tutti } from '../../tools/conformance/harness/processes.js';
import { OVER_TCP } from '../../tools/conformance/jobs/transport.js';
import { accuracy, example, exampleTests, run } from './examples.shared.js';

test('MNIST passes 90%, with the same bits on threads and over TCP', async () => {
  // The example does not show its transport, so its ranks first open a world with the same settings, and check that.
  const checked = script(`
    await checkTransport(await tutti.init()).close();
    await import('${pathToFileURL(example('mnist/train'))}');`);
  const threads = await run('mnist/train', 2, 'threads');
  const processes = await tutti(['run', '-n', 2, '--mode', 'processes', '--backend', 'wasm-cpu', checked], OVER_TCP)
    .done;
  expect(accuracy(threads.stdout)).toBeGreaterThanOrEqual(90);
  expect(threads.stdout).toMatch(/identical on all 2 ranks/);
  expect(processes.stdout, processes.stderr).toBe(threads.stdout);
});

describe('on threads', () => exampleTests('threads'));

test("a Piscina pool's tasks count the 25,997 primes below 300,000", async () => {
  const { status, stdout } = await node([example('piscina')]).done;
  const totals = stdout
    .match(/(?<=: ).*/g)
    .map((counts) => counts.split(' ').reduce((sum, count) => sum + Number(count), 0));
  expect([status, totals]).toEqual([0, [25_997, 25_997, 25_997]]);
});

test('the search service gives and streams the hits of one scan, sheds load, and finishes its requests on Ctrl-C', async () => {
  const { documentAt, DOCUMENTS, embed } = await import('../dist/search/corpus.js');
  const server = node([example('search/server'), 0]);
  const [{ port }] = await server.printed(1);
  const get = (query, path = '') => fetch(`http://127.0.0.1:${port}/${path}?${query}`);
  const query = embed('golden violin');
  const scores = Array.from({ length: DOCUMENTS }, (_, id) =>
    embed(documentAt(id)).reduce((sum, x, d) => sum + query[d] * x, 0),
  );
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, 12);
  const ks = [1, 12, 3, 7, 12, 2];
  const answers = await Promise.all(ks.map(async (k) => (await get(`q=Golden+violin&k=${k}`)).json()));
  expect(answers).toEqual(ks.map((k) => best.slice(0, k).map((id) => ({ text: documentAt(id), score: scores[id] }))));
  expect((await get('q=x&k=0')).status).toBe(400);
  const flood = await Promise.all(Array.from({ length: 150 }, () => get('q=x').then(({ status }) => status)));
  expect([...new Set(flood)].sort()).toEqual([200, 503]);
  const streaming = await get('q=golden+violin&least=0.3', 'scan');
  server.child.kill('SIGINT');
  const texts = (await streaming.text()).match(/.+/g).map((line) => JSON.parse(line).text);
  expect(texts.sort()).toEqual(
    [...scores.keys()]
      .filter((id) => scores[id] >= 0.3)
      .map(documentAt)
      .sort(),
  );
  expect(await server.done).toMatchObject({ status: 0, stderr: '' });
});
