// `npm run test:gpu`: the suite and the benchmarks, on the GPUs of this machine.
import { parseArgs } from 'node:util';
import { cuda } from '@tutti/native-cuda';
import { loadCuda } from '@tutti/native-cuda/bindings';
import { bench } from './bench.js';
import { pack } from './pack.js';
import { AS_HOSTS, runScenarios } from './worlds.js';

const USAGE = `Options:
  --only PATTERN   the scenarios whose names match
  --gpus N         use the first N GPUs; all by default
  --bytes N        the benchmarks' longest buffer, a power of two; 268435456 by default, and 0 for no benchmarks
  --rounds N       calls to a timing; 50 by default
  --pack FILE      run nothing, and write a .tar.gz for a machine without a network`;

function refuse(problem) {
  console.error(`${problem}\n${USAGE}`);
  process.exit(2);
}

function readOptions() {
  const options = Object.fromEntries(
    ['only', 'gpus', 'bytes', 'rounds', 'pack'].map((name) => [name, { type: 'string' }]),
  );
  try {
    const { only = '', gpus = Infinity, bytes = 2 ** 28, rounds = 50, pack } = parseArgs({ options }).values;
    if (!(gpus >= 1 && rounds >= 1)) refuse('--gpus and --rounds must be at least 1.');
    if (Number(bytes) !== 0 && !(bytes >= 1024 && Number.isInteger(Math.log2(bytes))))
      refuse('--bytes must be 0, or a power of two from 1024.');
    return { only, pack, most: Math.floor(gpus), bytes: Number(bytes), rounds: Math.floor(rounds) };
  } catch (error) {
    return refuse(error.message);
  }
}

/** Returns whether it passed. */
async function runOne(mode, ranks, only, settings) {
  const { ran, details, failures } = await runScenarios(mode, ranks, only, { ...process.env, ...settings }).catch(
    (error) => ({
      failures: [error.message],
    }),
  );
  if (ran === 0) failures.push(`No scenario matches ${only}.`);
  const setting =
    details && `${ran} scenarios; ${details.transport}; GPU ${details.gpu}, CUDA ${details.cuda}, NCCL ${details.nccl}`;
  console.log(`${failures.length === 0 ? 'passed' : 'FAILED'}: ${ranks} as ${mode}; ${setting ?? 'it did not finish'}`);
  for (const failure of failures) console.log(failure.replace(/^/gm, '    '));
  return failures.length === 0;
}

async function test({ only, most, bytes, rounds }) {
  const { refused } = await cuda.probe({ rank: 0, size: 1, localRank: 0, gpu: 0, placement: 'thread' });
  if (refused !== undefined) {
    // A machine that has a driver was meant to pass.
    const skipped = refused === 'this machine has no NVIDIA driver';
    console.log(`${skipped ? 'Skipped' : 'FAILED'}: ${refused}.`);
    return skipped;
  }
  const present = loadCuda(process.env.TUTTI_CUDA_LIBRARY || 'libcuda.so.1').cuDeviceGetCount();
  const gpus = Math.min(most, present);
  const worlds = ['processes', 'threads', 'initAll'].map((mode) => [mode, gpus]);
  // These have one GPU each, and are shown no other.
  const first = { CUDA_VISIBLE_DEVICES: process.env.CUDA_VISIBLE_DEVICES?.split(',')[0] ?? '0' };
  if (gpus === 1) worlds.push(['processes', 3, { ...first, ...AS_HOSTS }]);
  worlds.push(
    ['threads', 3, { ...first, TUTTI_CUDA_SHARING: 'direct' }],
    ['processes', 3, { ...first, TUTTI_CUDA_SHARING: 'direct' }],
    ['processes', 2, { ...first, TUTTI_CUDA_SHARING: 'staged' }],
  );
  let passed = true;
  for (const [mode, ranks, settings] of worlds) if (!(await runOne(mode, ranks, only, settings))) passed = false;
  if (bytes > 0) await bench(gpus, bytes, rounds, first);
  return passed;
}

const options = readOptions();
if (options.pack !== undefined) await pack(options.pack);
else if (!(await test(options))) process.exitCode = 1;
