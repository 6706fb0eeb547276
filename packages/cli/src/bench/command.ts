import { launch, type AlgorithmName } from '@tutti/core';
import { ALGORITHM_NAMES, byteSize, choice, defaultMode, integer } from '@tutti/core/launcher';
import type { Command } from 'commander';
import { parserOf, withWorldFlags, type WorldFlags } from '../values.js';
import { MEASURED } from './collectives.js';
import { ONE_SIDED } from './one-sided.js';
import type { BenchPlan } from './rank.js';
import type { Row } from './table.js';

interface Flags extends WorldFlags, Pick<BenchPlan, 'dtype' | 'op' | 'root' | 'buffers' | 'pattern'> {
  readonly minBytes: number;
  readonly maxBytes?: number;
  readonly factor: number;
  readonly algorithm?: AlgorithmName;
  readonly anyOrder?: boolean;
  readonly json?: boolean;
}

const NAMES = [...MEASURED.keys(), ...ONE_SIDED];
const DTYPES = 'i8 u8 i16 u16 i32 u32 i64 u64 f32 f64 f16 bf16 f8e4m3 f8e5m2'.split(' ');
const OPS = 'sum prod min max avg and or xor'.split(' ');
const DEFAULT_MAX_BYTES = 64 * 1024 * 1024;

const size = parserOf(byteSize('a whole number of bytes, such as 8, 64K, 64M or 1.5GiB'));
const oneOf = (names: readonly string[]): ((text: string) => string) => parserOf(choice(names));

const HELP = `
size is the bytes of a rank's largest buffer; K, M and G are powers of 1024. algbw is size
over time. busbw scales it to what each rank's link carries, as nccl-tests does. #wrong counts
the elements that differ from a plain loop's, and any makes the exit status 1. put, get and
fetch-add go from rank 0 to a window of the last rank; fetch-add is of one u64, with waitSync
where the backend can block.

By step, as in a program, calls take turns with several arrays of slightly different lengths,
and each rank writes to every cache line of its input and reads from every one of its output,
within the time. By repeat, as in nccl-tests, one call is made again and again on untouched data.

Examples:
  tutti bench -n 2                              allreduce from 8 B to 64 MiB
  tutti bench allgather -n 4 -b 1K -e 16M -f 4
  tutti bench -n 4 --mode processes -d bf16 --buffers plain --json`;

async function bench(collective: string, flags: Flags, command: Command): Promise<void> {
  const {
    ranks,
    backend,
    minBytes,
    maxBytes = Math.max(minBytes, DEFAULT_MAX_BYTES),
    factor,
    dtype,
    op,
    root,
    buffers,
    pattern,
    algorithm,
  } = flags;
  const mode = flags.mode ?? (await defaultMode(ranks, backend));
  if (minBytes > maxBytes) command.error(`error: -b is ${minBytes} bytes, which is more than -e at ${maxBytes}`);
  const sizes: number[] = [];
  for (let bytes = minBytes; bytes <= maxBytes; bytes = bytes * factor || 1) sizes.push(bytes);

  const heading = flags.json ? undefined : mode;
  const reproducible = !flags.anyOrder;
  const data: BenchPlan = {
    collective,
    sizes: collective === 'barrier' || collective === 'fetchadd' ? [0] : sizes,
    dtype,
    op,
    root,
    buffers,
    pattern,
    algorithm,
    reproducible,
    heading,
  };
  const [rows] = await launch<Row[]>(new URL('./rank.js', import.meta.url), { ranks, mode, backend, data });
  if (flags.json)
    console.log(
      JSON.stringify(
        rows.map((row) => ({ ...row, mode, buffers, pattern })),
        undefined,
        2,
      ),
    );
  if (rows.some(({ wrong }) => wrong > 0)) {
    console.error('tutti bench: some results were wrong.');
    process.exitCode = 1;
  }
}

export function benchCommand(program: Command): void {
  withWorldFlags(
    program
      .command('bench')
      .description('time a collective, put, get or fetch-add over a range of sizes, and check its results'),
  )
    .argument('[collective]', NAMES.join(', '), oneOf(NAMES), 'allreduce')
    .option('-b, --min-bytes <size>', 'the first size', size, 8)
    .option('-e, --max-bytes <size>', 'the last size (default: 64M)', size)
    .option('-f, --factor <F>', 'each size is this many times the one before', parserOf(integer(2, 2 ** 30)), 2)
    .option('-d, --dtype <dtype>', DTYPES.join(', '), oneOf(DTYPES), 'f32')
    .option('-o, --op <op>', `${OPS.join(', ')} (default: sum, and by step also max)`, oneOf(OPS))
    .option(
      '-r, --root <rank>',
      'for the collectives that have one (default: 0, and by step each rank)',
      parserOf(integer(0, 1023)),
    )
    .option('--buffers <kind>', 'alloc for arrays from comm.alloc, or plain', oneOf(['alloc', 'plain']), 'alloc')
    .option('--pattern <pattern>', 'how calls follow each other: step or repeat', oneOf(['step', 'repeat']), 'step')
    .option('--algorithm <name>', 'force an algorithm, such as rs-ag or ring', oneOf(ALGORITHM_NAMES))
    .option('--any-order', 'pass reproducible: false, which ring and halving-doubling need for float sums')
    .option('--json', 'print the rows as JSON')
    .addHelpText('after', HELP)
    .action(bench);
}
