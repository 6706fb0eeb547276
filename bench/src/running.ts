/**
 * Runs the programs that are timed in a network namespace that has only loopback. MPI, UCX and Gloo would otherwise
 * pick another interface.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { need } from '@tutti/toolchain';

const NEW_NETWORK = ['unshare', ...(process.getuid?.() === 0 ? [] : ['--map-root-user']), '--net'];
const VARIABLES = {
  OMPI_ALLOW_RUN_AS_ROOT: '1',
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1',
  OMPI_MCA_btl_tcp_if_include: 'lo',
  GLOO_SOCKET_IFNAME: 'lo',
};
const LIMIT_MS = 300_000;

export const pathOf = (relative: string): string => fileURLToPath(new URL(`../${relative}`, import.meta.url));
export const TUTTI = [process.execPath, pathOf('../packages/cli/bin/tutti.js')];
export const TWO_HOSTS = ['unshare', '--mount', pathOf('peers/two-hosts.sh')];

/** Returns what the command prints. */
export async function runAlone(
  command: readonly string[],
  variables: Readonly<Record<string, string>> = {},
): Promise<string> {
  need('namespaces');
  const [program, ...args] = [...NEW_NETWORK, 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...command];
  const env = { ...process.env, ...VARIABLES, ...variables };
  const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'inherit'], timeout: LIMIT_MS });
  let output = '';
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    output += text;
  });
  const [status] = (await once(child, 'close')) as [number | null];
  if (status !== 0) throw new Error(`${command.join(' ')} failed.\n${output}`);
  return output;
}

export const median = (numbers: readonly number[]): number => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
export const rounded = (value: number): number => Number(value.toPrecision(3));

/** Calls `run` with the shared heap turned off, so that the processes that it launches talk over TCP. */
export async function withoutSharedHeap<T>(run: () => Promise<T>): Promise<T> {
  process.env.TUTTI_SHARED_HEAP = '0';
  try {
    return await run();
  } finally {
    delete process.env.TUTTI_SHARED_HEAP;
  }
}
