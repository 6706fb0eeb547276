// Reads what the double has logged of this thread's launches and waits, where DOUBLE_TRACE is set.
import { readFileSync, readlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { sleep } from '@tutti/conformance/internal';

const read = () =>
  readFileSync(join(process.env.DOUBLE_FOLDER, `trace.${basename(readlinkSync('/proc/thread-self'))}`), 'utf8');

/** Returns a function that counts each kind of line from now on. `wide` is the bytes that kernels loaded 16 at a time. */
export function startCounting() {
  const start = read().length;
  return () => {
    const counts = {};
    for (const line of read().slice(start).split('\n').filter(Boolean)) {
      const [, bytes] = /^wide (\d+)/.exec(line) ?? [];
      const kind = bytes ? 'wide' : line.replace(/^(kernel|copy) /, '').replace(/^fold_.*/, 'fold');
      counts[kind] = (counts[kind] ?? 0) + Number(bytes ?? 1);
    }
    return counts;
  };
}

/** Gives up after a while, and lets the caller's counts say what is missing. */
export async function until(holds) {
  for (const end = Date.now() + 15_000; !holds() && Date.now() < end;) await sleep(5);
}
