/**
 * A process that ends the ranks if their launcher is killed outright. No rank could do that for itself: it may be deep in a
 * synchronous loop, or suspended. Windows needs none, as it ends a Node process's children with it.
 */
import { spawn, type ChildProcess } from 'node:child_process';

/** The reaper's source. Its input has a line for each process or group when that starts, and again when it has gone. */
const PROGRAM = `
const [fs, targets] = [require('node:fs'), new Set()];
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => {});
let text = '';
process.stdin.on('data', (more) => (text += more)).on('end', () => {
for (const line of text.match(/.+/g) ?? []) targets.delete(line) || targets.add(line);
for (const target of targets) try { process.kill(Number(target), 'SIGKILL'); } catch {}
if (process.env.FOLDER) fs.rmSync(process.env.FOLDER, { recursive: true, force: true });
});`;

export class Reaper {
  private readonly child: ChildProcess | undefined;
  private readonly ended: Promise<unknown> | undefined;

  /** If the launcher is killed, the reaper also removes `folder`. */
  constructor(folder = '') {
    if (process.platform === 'win32') return;
    const env = { ...process.env, NODE_OPTIONS: '', FOLDER: folder };
    const child = spawn(process.execPath, ['-e', PROGRAM], {
      detached: true,
      env,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.child = child;
    child.stdin?.on('error', () => undefined);
    this.ended = new Promise((resolve) => child.on('exit', resolve).on('error', resolve));
  }

  /** Starts or stops watching a process id, or the negative id of a group. */
  toggle(target: number): void {
    this.child?.stdin?.write(`${target}\n`);
  }

  async dismiss(): Promise<void> {
    this.child?.kill('SIGKILL');
    await this.ended;
  }
}
