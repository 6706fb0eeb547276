// The whole report, from the packed bundle, with the double for the GPUs and a real PyTorch on the CPU.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { provide } from '@tutti/toolchain';
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { runBounded } from './gpu/bounded.js';
import { beside } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE, 'torch');
const SMALL = ['--only', 'GPU: variable counts', '--bytes', '4096', '--rounds', '2'];
const SHARED = ['within one GPU, by CUDA IPC', 'staged through the host, as ranks share a GPU'];
const transportsIn = (output, heading) =>
  [
    ...output
      .split(`\n${heading}\n`)[1]
      .split('\n\n')[0]
      .matchAll(/^ +pass .*\((.*)\)$/gm),
  ].map(([, way]) => way);

test('the bundle is under 60 MiB, and reports by itself on one GPU or several', { timeout: 400_000 }, async () => {
  const env = await onDouble({
    DOUBLE_IPC: 1,
    DOUBLE_IPC_OUTLIVES: 1,
    NODE_PATH: '',
    CUDA_HOME: '/nowhere',
    PATH: '/bin',
  });
  const bundle = join(env.DOUBLE_FOLDER, 'bundle.tar.gz');
  execFileSync(process.execPath, [beside('main.js'), '--pack', bundle]);
  expect(statSync(bundle).size).toBeLessThan(60 * 2 ** 20);
  execFileSync('tar', ['xf', bundle, '-C', env.DOUBLE_FOLDER]);
  const report = async (...args) => {
    const run = await runBounded([join(env.DOUBLE_FOLDER, 'tutti-gpu/run'), ...SMALL, ...args], env, 190_000);
    expect(run.problem, run.stdout + run.stderr).toBeUndefined();
    return run.stdout;
  };

  const one = await report('--gpus', '1', '--python', join(dirname(provide('torch').program), 'python'));
  expect(one).toMatch(/^PyTorch 2\S+ on Python 3\S+, CPU only$/m);
  expect(one.match(/^ +(pass|miss) .*, PyTorch [\d.,]+ \S+; \d+% of its speed, aim (95|100)%$/gm)).toHaveLength(10);
  expect(one.match(/^ +(pass|miss) .*, a copy [\d.,]+ GB\/s; \d+% of its speed, aim 50%$/gm)).toHaveLength(2);
  expect(transportsIn(one, 'A killed rank')).toEqual(['NCCL', ...SHARED]);
  expect(transportsIn(one, 'Suite')).toEqual(['within one GPU', 'within one GPU', ...SHARED, 'NCCL']);
  expect(one).toMatch(/skipped +NCCL between GPUs.*there is one GPU/);

  const four = await report('--gpus', '4', '--python', 'no-such-python', '--parts', 'speeds,suite');
  expect(four).toMatch(
    /4 x Test Double[^]*skipped +the comparisons with PyTorch[^]*4 processes, a GPU each: [\d.,]+ µs/,
  );
  expect(transportsIn(four, 'Suite').slice(-3)).toEqual(['NCCL', 'NCCL', 'NCCL']);
});
