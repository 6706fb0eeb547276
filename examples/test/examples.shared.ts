import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { tutti } from '../../tools/conformance/harness/processes.js';

export const example = (name) => fileURLToPath(new URL(`../dist/${name}.js`, import.meta.url));
export const run = (name, ranks, mode, ...flags) =>
  tutti(['run', '-n', ranks, '--mode', mode, ...flags, example(name)]).done;
export const accuracy = (stdout) => Number(/Held-out accuracy: ([\d.]+)%/.exec(stdout)[1]);

/** The examples that run under `tutti run`, on any number of ranks. */
export function exampleTests(mode) {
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

  test('NAS FT gets the published checksums, on blocks that do not divide its grid', async () => {
    const { status, stdout } = await run('nas-ft/main', 3, mode);
    expect([status, stdout]).toEqual([
      0,
      expect.stringMatching(/step 6: checksum 554\.268341190. 493\.259724494.\nVerified/),
    ]);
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
}
