/** Compiles the kernels of every target, or of those named. With --check, fails if the committed files differ. */
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { parseArgs } from 'node:util';
import { KERNELS_ROOT, type Target } from './target.js';

const { values, positionals } = parseArgs({ allowPositionals: true, options: { check: { type: 'boolean' } } });
const all = readdirSync(join(KERNELS_ROOT, 'src/targets')).map((file) => basename(file, '.ts'));

function settle(fresh: Buffer, output: string, name: string): void {
  const folder = join(KERNELS_ROOT, '../..', output);
  const committed = join(folder, name);
  if (!values.check) {
    mkdirSync(folder, { recursive: true });
    writeFileSync(committed, fresh);
  } else if (existsSync(committed) && fresh.equals(readFileSync(committed))) {
    console.log(`${output}/${name} matches its sources.`);
  } else {
    console.error(`${output}/${name} differs from its sources. Run \`npm run kernels\` and commit the result.`);
    process.exitCode = 1;
  }
}

for (const name of positionals.length > 0 ? positionals : all) {
  if (!all.includes(name)) throw new Error(`There is no target ${name}. The targets are ${all.join(', ')}.`);
  const { default: target } = (await import(`./targets/${name}.js`)) as { default: Target };
  const folder = mkdtempSync(join(tmpdir(), 'tutti-kernels-'));
  try {
    for (const file of target.build(folder)) settle(readFileSync(join(folder, file)), target.output, file);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
