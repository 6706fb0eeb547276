/** Starts a job under `tutti run --max-restarts`, follows its ranks' reports, and kills them on request. */
import { spawn, type ChildProcess } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pathOf, TUTTI } from '../running.js';
import type { Report } from './rank.js';
import { undisturbed } from './steps.js';

export interface Setting {
  readonly mode: 'threads' | 'processes';
  readonly env: Readonly<Record<string, string>>;
}

type ReportOf<Type> = Extract<Report, { type: Type }>;

/** A job that is silent for this long has hung. */
const HANG_MS = 30_000;
const RESTART = /A new rank takes its place/;

export class Job {
  /** The ranks that are running, whether or not they have joined. */
  readonly alive = new Set<number>();
  private readonly folder = mkdtempSync(join(tmpdir(), 'tutti-healing-'));
  private readonly child: ChildProcess;
  private readonly closed: Promise<unknown[]>;
  private readonly reports: Report[] = [];
  private readonly complaints: string[] = [];
  private readonly events = new EventEmitter();
  private measurements = 0;

  constructor(
    private readonly setting: Setting,
    private readonly size: number,
    restarts: number,
  ) {
    const flags = ['-n', size, '--mode', setting.mode, '--max-restarts', restarts];
    const args = [...TUTTI.slice(1), 'run', ...flags, pathOf('dist/healing/rank.js'), this.folder, size].map(String);
    const env = { ...process.env, TUTTI_BACKEND: 'wasm-cpu', ...setting.env };
    this.child = spawn(TUTTI[0], args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
    this.closed = once(this.child, 'close');
    createInterface(this.child.stderr!).on('line', (line) => RESTART.test(line) || this.complaints.push(line));
    createInterface(this.child.stdout!).on('line', (line) => {
      if (!line.startsWith('{')) return void this.complaints.push(line);
      const report = JSON.parse(line) as Report;
      if (report.type === 'started') this.alive.add(report.id);
      this.reports.push(report);
      this.events.emit('report');
    });
  }

  /** Takes the first report that fits, and drops those before it. */
  private async next<Type extends Report['type']>(
    type: Type,
    fits: (report: ReportOf<Type>) => boolean,
  ): Promise<ReportOf<Type>> {
    for (;;) {
      while (this.reports.length > 0) {
        const report = this.reports.shift()!;
        if (report.type === type && fits(report as ReportOf<Type>)) return report as ReportOf<Type>;
      }
      await once(this.events, 'report', { signal: AbortSignal.timeout(HANG_MS) }).catch(() => {
        throw new Error(`The job has hung or failed.\n${this.complaints.join('\n')}`);
      });
    }
  }

  /** Resolves to the first step that a whole world of living ranks finishes. */
  healed(): Promise<ReportOf<'stepped'>> {
    return this.next('stepped', ({ ids }) => ids.length === this.size && ids.every((id) => this.alive.has(id)));
  }

  kill(id: number): void {
    this.alive.delete(id);
    if (this.setting.mode === 'processes') process.kill(id, 'SIGKILL');
    else writeFileSync(join(this.folder, `kill-${id}`), '');
  }

  /** Asks a rank how much memory it holds. It must be the same rank each time, as the requests are numbered. */
  measureMemory(id: number): Promise<ReportOf<'memory'>> {
    writeFileSync(join(this.folder, `measure-${id}-${this.measurements++}`), '');
    return this.next('memory', () => true);
  }

  /** Resolves to how many steps it took. Throws unless every rank has the bits of a job that was left alone. */
  async finish(): Promise<number> {
    writeFileSync(join(this.folder, 'stop'), '');
    const ends = [];
    while (ends.length < this.size) ends.push(await this.next('ended', () => true));
    const [status] = await this.closed;
    const expected = undisturbed(ends[0].steps, this.size);
    if (ends.some(({ digest }) => digest !== expected)) throw new Error('The job has ended with other bits.');
    if (status !== 0 || this.complaints.length > 0)
      throw new Error(`The job has failed.\n${this.complaints.join('\n')}`);
    return ends[0].steps;
  }

  async dispose(): Promise<void> {
    this.child.kill();
    await this.closed;
    rmSync(this.folder, { recursive: true });
  }
}
