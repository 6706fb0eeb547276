/** Times one solver from its first step, compiling included. Its arguments: the solver, and `alone` for the plain loop. */
import { conjugateGradient } from './conjugate-gradient.js';
import { pageRank } from './page-rank.js';
import { stencil } from './stencil.js';

const [name, alone] = process.argv.slice(2);
const comm = alone === undefined ? await (await import('@tutti/core')).init() : undefined;
const solve = await { 'conjugate gradient': conjugateGradient, stencil, PageRank: pageRank }[name]!(comm);
await comm?.barrier();
const start = performance.now();
const result = await solve();
if (!comm?.rank) console.log(JSON.stringify({ result, ms: [performance.now() - start] }));
await comm?.close();
