/** Runs commands in turns, and prints each one's times in milliseconds. Its arguments are the commands, the rounds and their output. */
import { execFileSync } from 'node:child_process';

const [commands, rounds, expected] = JSON.parse(process.argv[2]) as [string[][], number, string];

function time([program, ...args]: readonly string[]): number {
  const start = performance.now();
  const output = execFileSync(program, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
  if (output.trim() !== expected) throw new Error(`${program} printed ${output}, and not ${expected}.`);
  return performance.now() - start;
}

// The first round only fills the system's caches.
const times = Array.from({ length: rounds + 1 }, () => commands.map(time)).slice(1);
console.log(JSON.stringify(commands.map((_, i) => times.map((round) => round[i]))));
