/** The command's standard input, for a rank 0 on another host. */
import { readFileSync } from 'node:fs';
import { PassThrough, type Readable } from 'node:stream';

/** How often the command checks whether it has been moved to the foreground, which no signal tells it. */
const CHECK_MS = 500;

/** Only Linux is asked. Elsewhere, a job in the background needs its input from /dev/null, as ssh itself does. */
function isInForeground(): boolean {
  if (process.platform !== 'linux') return true;
  const [, , group, , , foreground] = readFileSync('/proc/self/stat', 'latin1').split(') ').at(-1)!.split(' ');
  return group === foreground || foreground === '-1';
}

/** Gives `use` the input. A terminal is read only from the foreground, as it would otherwise suspend the command. */
export async function withInput<T>(use: (input: Readable) => Promise<T>): Promise<T> {
  const [{ stdin }, input] = [process, new PassThrough()];
  let isReading = false;
  const check = (): void => {
    const mayRead = !stdin.isTTY || isInForeground();
    if (mayRead && !isReading) stdin.pipe(input);
    if (!mayRead && isReading) stdin.unpipe(input);
    isReading = mayRead;
  };
  stdin.on('error', () => input.end());
  check();
  const timer = setInterval(check, CHECK_MS);
  process.on('SIGCONT', check);
  try {
    return await use(input);
  } finally {
    clearInterval(timer);
    process.off('SIGCONT', check);
    stdin.destroy();
  }
}
