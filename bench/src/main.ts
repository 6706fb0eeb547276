/** The command behind `npm run bench`. */
import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { launch } from '@tutti/core';
import { JOBS } from './alone/jobs.js';
import { scaling } from './alone/scaling.js';
import { compareCalls } from './calls/calls.js';
import { chart } from './chart.js';
import { compareCheckpoints } from './checkpoint/checkpoint.js';
import { COLLECTIVES, compare, COMPARISONS, PATTERNS, type Row } from './compare/compare.js';
import { compareHosts, compareLink, compareStep, LINKS, type LinkRequest } from './compare/hosts.js';
import { compareOneSided } from './compare/one-sided.js';
import { compareStart } from './compare/start.js';
import { soak, timeHealing } from './healing/healing.js';
import { compareIrregular } from './irregular/irregular.js';
import { judgeHosts } from './model/hosts.js';
import { judge } from './model/selection.js';
import { compareGrids } from './programs/grids.js';
import { comparePrograms } from './programs/programs.js';
import { withoutSharedHeap } from './running.js';
import { timeOverlap } from './training/overlap.js';
import { compareGateway } from './web/gateway.js';
import { compareWebGpu } from './web/webgpu.js';

const USAGE = `Usage: npm run bench -- [NAME]... [--collective C] [--pattern step|repeat] [--sizes 8,1024] [--ranks 2] [--rounds 5] [--chart FILE]
Beside Open MPI, MPICH and Gloo:  ${Object.keys(COMPARISONS).join(' ')} (the first is the default)
  C is one of ${COLLECTIVES.join(', ')}; sizes are bytes; --chart draws the speed-ups as SVG.
  By step, calls change their arrays, lengths, ops and roots, and touch their data. By repeat, they do not.
Beside MPI and plain loops:       programs, or only its grids [--steps 2500]
Beside MPI_Alltoallv:             irregular [--indices 10000000]
Beside Open MPI on two hosts:     link, and with Gloo step [--link ${Object.keys(LINKS).join('|')}] [--buffers alloc|plain]
The same on 2 hosts of 4:         hosts
TensorFlow.js's fit on two hosts: overlap
Beside mpirun, over ssh:          start
Beside Piscina and Tinypool:      calls
Beside ucx_perftest:              one-sided
Beside a bare WebSocket:          web
Beside a bare WebGPU read-back:   webgpu
Tutti alone:                      ${Object.keys(JOBS).join(' ')} scaling crossovers jax-js
Beside plain writes and reads:    checkpoint [--mebibytes 2048], in TMPDIR
Ranks killed and replaced:        healing soak [--kills 200]
Computed, not timed:              model model-hosts
Run it on an otherwise idle Linux machine. It installs the other libraries from conda-forge.`;
const MODELLED = {
  clusters: [
    [2, 4],
    [16, 8],
    [128, 8],
  ] as const,
  worlds: [8, 16, 32, 100, 256, 1024],
  bytes: [6, 9, 12, 15, 18, 21, 24, 27].map((power) => 2 ** power),
};

function positive(name: string, text: string, multiple = 1): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) % multiple === 0) return Number(text);
  throw new Error(
    `--${name} takes positive ${multiple === 1 ? 'integers' : `multiples of ${multiple}`}, but has '${text}'.\n${USAGE}`,
  );
}

async function alone(module: string, name: string, ranks: number): Promise<object[]> {
  const mode = name === 'bucketed' || name === 'crossovers' ? 'processes' : 'threads';
  const options = { ranks, mode, backend: 'wasm-cpu', data: name } as const;
  return (await withoutSharedHeap(() => launch<object[]>(new URL(module, import.meta.url), options)))[0];
}

function runnerOf(
  name: string,
  request: LinkRequest & { indices: number; kills: number; steps: number; mebibytes: number },
): () => Promise<object[]> {
  if (Object.hasOwn(COMPARISONS, name)) return () => compare(name as keyof typeof COMPARISONS, request);
  if (Object.hasOwn(JOBS, name)) return () => alone('./alone/jobs.js', name, request.ranks);
  if (name === 'crossovers') return () => alone('./alone/crossovers.js', name, request.ranks);
  if (name === 'jax-js') return () => alone('./alone/jax-js.js', name, request.ranks);
  if (name === 'scaling') return () => scaling(request.ranks);
  const grids = (): Promise<object[]> => compareGrids(request.ranks, request.rounds, request.steps);
  if (name === 'grids') return grids;
  if (name === 'programs')
    return async () => [...(await comparePrograms(request.ranks, request.rounds)), ...(await grids())];
  if (name === 'irregular') return () => compareIrregular(request.ranks, request.rounds, request.indices);
  if (name === 'healing') return () => timeHealing(request.rounds);
  if (name === 'checkpoint') return () => compareCheckpoints(request.ranks, request.rounds, request.mebibytes);
  if (name === 'soak') return () => soak(request.kills);
  if (name === 'calls') return () => compareCalls(request.rounds);
  if (name === 'link') return () => compareLink(request);
  if (name === 'step') return () => compareStep(request);
  if (name === 'overlap') return () => timeOverlap(request.rounds);
  if (name === 'hosts') return () => compareHosts(request);
  if (name === 'start') return () => compareStart(request.ranks, request.rounds);
  if (name === 'one-sided') return () => compareOneSided(request.rounds);
  if (name === 'web') return () => compareGateway(request);
  if (name === 'webgpu') return () => compareWebGpu(request);
  if (name === 'model') return () => Promise.resolve([...judge(MODELLED.worlds, MODELLED.bytes)]);
  if (name === 'model-hosts') return () => Promise.resolve([...judgeHosts(MODELLED.clusters, MODELLED.bytes)]);
  throw new Error(`There is no benchmark ${name}.\n${USAGE}`);
}

async function main(): Promise<void> {
  const text = (fallback: string): { type: 'string'; default: string } => ({ type: 'string', default: fallback });
  const sizes = text('8,1024,65536,1048576,16777216,67108864');
  const options = {
    collective: text('allreduce'),
    pattern: text('step'),
    sizes,
    ranks: text('2'),
    rounds: text('5'),
    indices: text('10000000'),
    kills: text('200'),
    steps: text('2500'),
    mebibytes: text('2048'),
    link: { type: 'string' },
    buffers: text('alloc'),
    chart: text(''),
    help: { type: 'boolean' },
  } as const;
  const { values, positionals } = parseArgs({ allowPositionals: true, options });
  if (values.help) return console.log(USAGE);
  if (!COLLECTIVES.includes(values.collective))
    throw new Error(`There is no collective ${values.collective}.\n${USAGE}`);
  if (!PATTERNS.includes(values.pattern)) throw new Error(`There is no pattern ${values.pattern}.\n${USAGE}`);
  if (!Object.hasOwn(LINKS, values.link ?? 'bare')) throw new Error(`There is no link ${values.link}.\n${USAGE}`);
  if (!['alloc', 'plain'].includes(values.buffers))
    throw new Error(`There are no buffers ${values.buffers}.\n${USAGE}`);
  const request = {
    link: values.link as LinkRequest['link'],
    buffers: values.buffers,
    pattern: values.pattern,
    collective: values.collective,
    sizes: values.sizes.split(',').map((one) => positive('sizes', one, 4)),
    ranks: positive('ranks', values.ranks),
    rounds: positive('rounds', values.rounds),
    indices: positive('indices', values.indices, 100),
    kills: positive('kills', values.kills),
    mebibytes: positive('mebibytes', values.mebibytes),
    steps: positive('steps', values.steps),
  };
  const runners = (positionals.length > 0 ? positionals : ['threads-alloc']).map(
    (name) => [name, runnerOf(name, request)] as const,
  );
  const series: Record<string, Row[]> = {};
  for (const [name, run] of runners) {
    const rows = await run();
    console.log(name);
    console.table(rows);
    if (name in COMPARISONS) series[name] = rows as Row[];
  }
  const title = `Speed-up over the fastest peer: f32 ${request.collective}, ${request.ranks} ranks`;
  if (values.chart !== '') writeFileSync(values.chart, chart(title, series));
}

try {
  await main();
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
