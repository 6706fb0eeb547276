import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { node, tutti } from '../../tools/conformance/harness/processes.js';

const example = (name) => fileURLToPath(new URL(`../dist/${name}.js`, import.meta.url));
const run = (name, ranks, mode, ...flags) => tutti(['run', '-n', ranks, '--mode', mode, ...flags, example(name)]).done;
const accuracy = (stdout) => Number(/Held-out accuracy: ([\d.]+)%/.exec(stdout)[1]);

test('MNIST passes 90%, with the same bits on threads and over TCP', async () => {
  const [threads, processes] = [
    await run('mnist/train', 2, 'threads'),
    await run('mnist/train', 2, 'processes', '--backend', 'wasm-cpu'),
  ];
  expect(accuracy(threads.stdout)).toBeGreaterThanOrEqual(90);
  expect(threads.stdout).toMatch(/identical on all 2 ranks/);
  expect(processes.stdout).toBe(threads.stdout);
});

describe.each(['threads', 'processes'])('%s', (mode) => {
  test('training loses rank 0 and finishes', async () => {
    const { status, stdout } = await run('mnist/survive', 3, mode, '--keep-going');
    expect([status, stdout]).toEqual([
      0,
      expect.stringMatching(/2 ranks train from step (299|300)\n.*\n.*identical on all 2 ranks/),
    ]);
    expect(accuracy(stdout)).toBeGreaterThanOrEqual(90);
  });

  test('conjugate gradients reach the exact solution', async () => {
    expect(Number(/error (\S+)/.exec((await run('conjugate-gradient', 5, mode)).stdout)[1])).toBeLessThan(1e-9);
  });

  test('a work queue hands out each task once', async () => {
    const { stdout } = await run('work-queue', 3, mode);
    const tasks = stdout.match(/(?<=took )\d+/g).reduce((sum, count) => sum + Number(count), 0);
    expect([tasks, stdout]).toEqual([
      100,
      expect.stringContaining('837799 has the longest chain below 1000000: 524 steps'),
    ]);
  });

  test('a histogram has the counts of one loop', async () => {
    const counts = Array(12).fill(0);
    for (let i = 0; i < 600_000; i++) counts[Math.floor(12 * Math.sin(i) ** 2) % 12]++;
    expect((await run('histogram', 3, mode)).stdout.match(/\d+(?= #)/g).map(Number)).toEqual(counts);
  });

  test('connected components are those of a union-find', async () => {
    const parents = Int32Array.from({ length: 500_000 }, (_, i) => i);
    const rootOf = (vertex) => {
      while (parents[vertex] !== vertex) [parents[vertex], vertex] = [parents[parents[vertex]], parents[vertex]];
      return vertex;
    };
    const end = (n) => Math.floor(Math.abs(1e9 * Math.sin(n)) % 500_000);
    for (let edge = 0; edge < 400_000; edge++) {
      const [from, to] = [rootOf(end(2 * edge)), rootOf(end(2 * edge + 1))];
      parents[from] = to;
    }
    const sizes = new Int32Array(500_000);
    for (const vertex of parents.keys()) sizes[rootOf(vertex)]++;
    const found = `${sizes.filter(Boolean).length} components, the largest of ${sizes.sort().at(-1)} vertices`;
    expect((await run('components', 3, mode)).stdout).toMatch(new RegExp(`^${found}`));
  });

  test('a hash table has the counts of one loop', async () => {
    const counts = new Map();
    for (let n = 0; n < 2_000_000; n++) counts.set((n * n) % 1000, (counts.get((n * n) % 1000) ?? 0) + 1);
    const lines = `^${counts.size} endings.*\n000: ${counts.get(0)}\n376: ${counts.get(376)}\n999: 0\n$`;
    expect((await run('hash-table', 3, mode)).stdout).toMatch(new RegExp(lines));
  });

  test('sample sort leaves each key where one sort would', async () => {
    const sorted = Float64Array.from({ length: 750_000 }, (_, i) => Math.sin(i) ** 3).sort();
    const lines = (await run('sample-sort', 3, mode)).stdout.trim().split('\n').sort();
    let next = 0;
    for (const line of lines) {
      const [first, last, least, most] = /places (\d+) to (\d+): (\S+) to (\S+)/.exec(line).slice(1).map(Number);
      expect([first, least, most]).toEqual([next, sorted[first], sorted[last]]);
      next = last + 1;
    }
    expect(next).toBe(sorted.length);
  });
});

test("a Piscina pool's tasks count the 25,997 primes below 300,000", async () => {
  const { status, stdout } = await node([example('piscina')]).done;
  const totals = stdout
    .match(/(?<=: ).*/g)
    .map((counts) => counts.split(' ').reduce((sum, count) => sum + Number(count), 0));
  expect([status, totals]).toEqual([0, [25_997, 25_997, 25_997]]);
});

test('the search service gives the hits of one scan, to many requests at once', async () => {
  const { documentAt, DOCUMENTS, embed } = await import('../dist/search/corpus.js');
  const server = node([example('search/server'), 0]);
  const [{ port }] = await server.printed(1);
  const get = (query) => fetch(`http://127.0.0.1:${port}/?${query}`);
  const query = embed('golden violin');
  const scores = Array.from({ length: DOCUMENTS }, (_, id) =>
    embed(documentAt(id)).reduce((sum, x, d) => sum + query[d] * x, 0),
  );
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, 12);
  const ks = [1, 12, 3, 7, 12, 2];
  const answers = await Promise.all(ks.map(async (k) => (await get(`q=Golden+violin&k=${k}`)).json()));
  expect(answers).toEqual(ks.map((k) => best.slice(0, k).map((id) => ({ text: documentAt(id), score: scores[id] }))));
  expect((await get('q=x&k=0')).status).toBe(400);
  server.child.kill('SIGTERM');
  expect((await server.done).status).toBe(0);
});
