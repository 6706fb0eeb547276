import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { beside } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE);
test('the bundle for a GPU machine is under 60 MiB, and runs its suite and benchmarks by itself', async () => {
  const env = await onDouble({ DOUBLE_GPUS: 1, DOUBLE_IPC: 1 });
  const cwd = env.DOUBLE_FOLDER;
  execFileSync(process.execPath, [beside('main.js'), '--pack', 'bundle.tar.gz'], { cwd });
  expect(statSync(join(cwd, 'bundle.tar.gz')).size).toBeLessThan(60 * 2 ** 20);
  execFileSync('tar', ['xf', 'bundle.tar.gz'], { cwd });
  const args = ['--only', 'GPU: variable counts', '--bytes', '4096', '--rounds', '2'];
  const output = execFileSync('tutti-gpu/run', args, { cwd, env: { ...env, NODE_PATH: '' }, encoding: 'utf8' });
  expect(output.match(/^passed: .*?; 1 scenarios; [^;]+/gm).map((line) => line.replace(' 1 scenarios;', ''))).toEqual([
    ...['processes', 'threads', 'initAll'].map((mode) => `passed: 1 as ${mode}; within one GPU`),
    'passed: 3 as processes; NCCL',
    'passed: 3 as threads; within one GPU',
    'passed: 3 as processes; within one GPU, by CUDA IPC',
    'passed: 2 as processes; staged through the host, as ranks share a GPU',
  ]);
  expect(output).toMatch(/fold of 4096 bytes: [\d.]+ GB\/s[^]*\n +4096( +[\d.]+){4}/);
});
