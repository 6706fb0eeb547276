// The command for a machine with GPUs, as far as the double can stand in. `bundle.release.test.ts` runs all of it.
import { existsSync, writeFileSync } from 'node:fs';
import { homedir, hostname } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { onDouble } from './double/environment.js';
import { resultIn, runBounded } from './gpu/bounded.js';
import { Budget } from './gpu/report/budget.js';
import { Report, scrub } from './gpu/report/report.js';
import { compare } from './gpu/report/speeds.js';
import { judge } from './gpu/report/suite.js';
import { beside, runWorld } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const onDoubleTest = testWith(...CUDA_DOUBLE);
const run = (args, env = process.env) =>
  runBounded([process.execPath, beside('main.js'), '--python', 'no-such-python', ...args], env, 100_000);

/** Runs the sanitizer's part with a shell script in place of the sanitizer, which gets eight words of flags. */
async function underSanitizer(script) {
  const env = await onDouble({ DOUBLE_GPUS: 1 });
  const version = '[ "$1" = --version ] && echo "Version 2025.3.1.0 (build 1)" && exit';
  writeFileSync(join(env.DOUBLE_FOLDER, 'compute-sanitizer'), `#!/bin/sh\n${version}\n${script}`, { mode: 0o755 });
  const flags = ['--parts', ' Sanitizer ', '--only', 'operands are folded'];
  return run(flags, { ...env, PATH: `${env.DOUBLE_FOLDER}:${env.PATH}` });
}

onDoubleTest.concurrent('it names the versions, the double and what it skipped', async () => {
  const { stdout, problem } = await underSanitizer('shift 8; "$@"; echo "========= ERROR SUMMARY: 0 errors"');
  expect(problem).toBeUndefined();
  expect(stdout).toMatch(
    /^Tutti \S+ on Node \S+,.*\nTHIS RAN AGAINST THE TEST DOUBLE.*\n1 x Test Double; .*NCCL 2\.32\.3/,
  );
  expect(stdout).toMatch(/pass +memcheck 2025\.3\.1: 1 scenarios \(within one GPU\)/);
  expect(stdout).toMatch(/Suite\n +skipped +--parts leaves it out/);
  expect(stdout).toMatch(/1 passed, 0 failed, 0 missed, 3 skipped.*\nTHIS RAN AGAINST THE TEST DOUBLE.*\n$/);
});

onDoubleTest.concurrent("the sanitizer's findings fail the run, and name no folder", async () => {
  const { stdout, problem } = await underSanitizer(`
    echo "========= Invalid __global__ read of size 16 bytes in $0"; echo "========= ERROR SUMMARY: 10 errors"; exit 9`);
  expect(problem).toBe('ended with code 1');
  expect(stdout).toMatch(
    /FAILED +memcheck.*\n.*code 9\n.*Invalid __global__ read of size 16 bytes in …\/compute-sanitizer\n/,
  );
});

onDoubleTest.concurrent('a machine whose NCCL is too old fails, and is told why', async () => {
  const { stdout, problem } = await run([], await onDouble({ DOUBLE_NCCL_VERSION: 22105 }));
  expect([problem, stdout]).toEqual(['ended with code 1', expect.stringMatching(/FAILED +everything: NCCL is 2.21.5/)]);
});

test.concurrent.each([
  [['--parts', 'suite,speed'], "--parts has 'speed'"],
  [['--minutes', 'ten'], '--minutes must be'],
  [['--gpus', '0'], '--gpus and --rounds must be'],
  [['--only', '('], 'Invalid regular expression'],
])('%j is refused', async (args, complaint) => {
  expect(await run(args)).toEqual({
    stdout: '',
    stderr: expect.stringContaining(complaint),
    problem: 'ended with code 2',
  });
});

test('a program that hangs is killed with its children, its scenario is named, and what follows is skipped', async () => {
  const [report, budget, lines] = [new Report(), Budget.ofRun(1000), []];
  report.say = (line) => lines.push(line);
  const script = 'echo "SCENARIO the last one" >&2; sleep 100 & echo "child $!" >&2; wait';
  const hang = async () => resultIn(await runBounded(['sh', '-c', script], process.env, budget.limitMs));
  await report.attempt('first', budget, hang);
  await report.attempt('second', budget, hang);
  const printed = lines.join('\n');
  expect(printed).toMatch(/FAILED +first.*\n +it did not end within 1 s\n +in the scenario 'the last one'/);
  expect(printed).toMatch(/skipped +second: out of time/);
  expect(report.finish(0)).toBe(false);
  await expect.poll(() => existsSync(`/proc/${/child (\d+)/.exec(printed)[1]}/cwd`)).toBe(false);
});

onDoubleTest('a world whose time is up stops between two scenarios, and the rest count as skipped', async () => {
  const data = JSON.stringify({ pattern: '^GPU: (explain|waitSync|ranks must agree)', deadline: 0 });
  const [report, lines] = [new Report(), []];
  report.say = (line) => lines.push(line);
  judge(report, 'two', await runWorld(beside('suite.js'), 'initAll', 2, data, await onDouble()));
  expect(lines.join('\n')).toMatch(/pass +two: 1 scenarios.*\n +skipped +2 more: out of time/);
});

test('a figure passes at its aim, misses below it, and has no verdict without something to compare', () => {
  const torch = { name: 'PyTorch', us: 95, movedBytes: 380e6 };
  expect(compare('sum', { us: 99, movedBytes: 380e6 }, torch, 0.95)).toEqual([
    'pass',
    'sum: 3,840 GB/s, PyTorch 4,000 GB/s; 95% of its speed, aim 95%',
  ]);
  expect(compare('sum', { us: 101, movedBytes: 380e6 }, torch, 0.95)[0]).toBe('miss');
  expect(compare('call', { us: 57 }, { name: 'PyTorch', us: 57 }, 1)[0]).toBe('pass');
  expect(compare('call', { us: 80 }, { name: 'PyTorch', us: 57 }, 1)).toEqual([
    'miss',
    'call: 80 µs, PyTorch 57 µs; 71% of its speed, aim 100%',
  ]);
  expect(compare('call', { us: 80 }, { name: 'PyTorch' }, 1)).toEqual(['', 'call: 80 µs']);
});

test.each([
  [`${homedir()}/secret/libnccl.so.2: no such file`, '…/libnccl.so.2: no such file'],
  ["import 'file:///scratch/someone/job.js:3:7'", "import '…/job.js:3:7'"],
  [`${hostname()}:41:41 [0] transport/p2p.cc:275 WARN`, '<name>:41:41 [0] transport/p2p.cc:275 WARN'],
  ['to 192.0.2.7<4000>, 2001:db8::1 or 127.0.0.1', 'to <address><4000>, <address> or 127.0.0.1'],
  ['GPU-00000000-1111-2222-3333-444444444444', 'GPU-<id>'],
  ['NCCL 2.28.9, root 0, 3 GB/s', 'NCCL 2.28.9, root 0, 3 GB/s'],
])('a complaint loses what is private: %#', (text, scrubbed) => expect(scrub(text)).toBe(scrubbed));
