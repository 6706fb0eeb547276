// `npm run test:gpu`: checks the backend on the GPUs of this machine, and prints a report that is safe to send.
import { parseArgs } from 'node:util';
import { pack } from './pack.js';
import { Budget } from './report/budget.js';
import { survey } from './report/machine.js';
import { Report } from './report/report.js';
import { sanitizer } from './report/sanitizer.js';
import { speeds } from './report/speeds.js';
import { kills, suite } from './report/suite.js';

/** Each part's weight is its share of the time. What one leaves unused goes to those after it. */
const PARTS = {
  speeds: { title: 'Speeds', weight: 3, run: speeds },
  kills: { title: 'A killed rank', weight: 2, run: kills },
  sanitizer: { title: 'Kernels under compute-sanitizer', weight: 2, run: sanitizer },
  suite: { title: 'Suite', weight: 6, run: suite },
};
const DEFAULTS = {
  parts: Object.keys(PARTS).join(','),
  minutes: '9',
  python: 'python3',
  bytes: String(2 ** 28),
  rounds: '50',
};
const USAGE = `Options:
  --parts LIST     which of ${DEFAULTS.parts} to run; all by default
  --minutes N      the run ends within this time, and says what it left out; ${DEFAULTS.minutes} by default
  --gpus N         use the first N GPUs; all by default
  --only PATTERN   run only the scenarios whose names match
  --python PATH    the Python that has PyTorch; ${DEFAULTS.python} by default
  --bytes N        the longest buffer that is timed, a power of two; ${DEFAULTS.bytes} by default
  --rounds N       calls to a timing; ${DEFAULTS.rounds} by default
  --pack FILE      run nothing, and write a .tar.gz for a machine without a network`;

function readOptions() {
  const names = [...Object.keys(DEFAULTS), 'only', 'gpus', 'pack'];
  const options = { help: { type: 'boolean' }, ...Object.fromEntries(names.map((name) => [name, { type: 'string' }])) };
  const given = { ...DEFAULTS, ...parseArgs({ options }).values };
  const [minutes, bytes, rounds] = [given.minutes, given.bytes, given.rounds].map(Number);
  const gpus = given.gpus === undefined ? Number.MAX_SAFE_INTEGER : Number(given.gpus);
  const parts = given.parts.toLowerCase().match(/[^\s,]+/g) ?? [''];
  const unknown = parts.find((name) => !Object.hasOwn(PARTS, name));
  if (unknown !== undefined) throw new Error(`--parts has '${unknown}', which is not one of ${DEFAULTS.parts}.`);
  if (!(minutes > 0 && minutes <= 1440)) throw new Error('--minutes must be above 0, and at most 1440.');
  if (![gpus, rounds].every((count) => Number.isInteger(count) && count >= 1))
    throw new Error('--gpus and --rounds must be whole numbers from 1.');
  if (!(bytes >= 1024 && Number.isInteger(Math.log2(bytes))))
    throw new Error('--bytes must be a power of two from 1024.');
  return { ...given, only: given.only && new RegExp(given.only).source, parts, minutes, bytes, rounds, gpus };
}

async function check(options) {
  const report = new Report();
  const budget = Budget.ofRun(60_000 * options.minutes);
  const machine = await survey(report, budget, options);
  let weights = Object.keys(PARTS).reduce((sum, name) => sum + (options.parts.includes(name) && PARTS[name].weight), 0);
  for (const [name, { title, weight, run }] of Object.entries(machine === undefined ? {} : PARTS)) {
    report.heading(title);
    if (!options.parts.includes(name)) {
      report.add('skipped', '--parts leaves it out');
      continue;
    }
    await run(report, budget.share(weight / weights), machine, options);
    weights -= weight;
  }
  return report.finish(budget.spentMs);
}

// The programs that it starts are in groups of their own, and are killed as it exits.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));

let options;
try {
  options = readOptions();
} catch (error) {
  console.error(`${error.message}\n${USAGE}`);
  process.exit(2);
}
if (options.help) console.log(USAGE);
else if (options.pack !== undefined) pack(options.pack);
else if (!(await check(options))) process.exitCode = 1;
