/** One array on one rank: the window that holds its parts, and the batches that are under way. */
import { checkUnchanged } from '../../data/arrays.js';
import type { ElementType } from '../../data/dtypes.js';
import type { Context } from '../../runtime/context.js';
import type { Handle } from '../../runtime/handle.js';
import type { Registry } from '../../runtime/registry.js';
import type { Access } from '../../windows/access.js';
import { cellKernels, type Action, type CellKernel } from '../../windows/kernels.js';
import { WindowState } from '../../windows/state.js';
import { TILE_LENGTH, type Workspace } from '../../windows/workspace.js';
import { BatchRunner, MAX_COPIED_BYTES, type Batch, type Steps } from './batch.js';
import type { Layout } from './layout.js';
import { NoteMover, serve } from './note-mover.js';
import { allocateStorage, type Storage } from './storage.js';
import { HeapMover, type ArrayInfo } from './mover.js';

/** The most indices in flight. Every tile counts as at least `MIN_COST`, which bounds the number of tiles too. */
const BUDGET = 8 * TILE_LENGTH;
const MIN_COST = BUDGET / 256;

interface Job {
  readonly access: Access;
  readonly batch: Batch | undefined;
  readonly steps: Steps;
  /** How many of its tiles are in flight, plus one until the last has left. */
  unfinished: number;
  next: Job | undefined;
}

export class ArrayState implements ArrayInfo {
  readonly window: WindowState;
  readonly space: Workspace;
  readonly kernels: Record<Action, CellKernel>;
  /** Set by `open`. */
  batches!: BatchRunner;
  /** Absent where all ranks share a heap. */
  noteMover: NoteMover | undefined;
  private readonly storage: Storage;
  /** The jobs that still have tiles to move, oldest first. */
  private first: Job | undefined;
  private last: Job | undefined;
  private inFlight = 0;
  private isDraining = false;
  /** Sends tiles of the oldest jobs, for as long as the budget allows. */
  private pumping = false;

  constructor(
    readonly context: Context,
    windows: Registry,
    readonly type: ElementType,
    readonly layout: Layout,
  ) {
    const length = layout.lengthOf(context.rank);
    const bytes = layout.length * type.bytes;
    this.storage = allocateStorage(context, length * type.bytes, bytes > MAX_COPIED_BYTES ? 0 : bytes);
    this.space = this.storage.space;
    this.kernels = cellKernels(this.space.kernels, type);
    this.window = new WindowState(context, windows, type, length, {
      exposure: this.storage.exposure,
      serve: (code, body) => serve(this, this.window.local, code, body),
      awaited: () => this.awaited(),
      drop: () => (this.pumping ? undefined : this.drop()),
    });
  }

  /** Chooses how tiles reach their owners. Call it once the window is open. */
  open(): void {
    const { window, storage } = this;
    const shared = window.parts.flatMap(({ bytes }) => bytes ?? []);
    if (shared.length === 0) this.noteMover = new NoteMover(this, window, (count) => this.onTileSent(count));
    this.batches = new BatchRunner(
      this,
      this.noteMover ?? new HeapMover(this, shared, window.gate),
      storage,
      window.cells,
    );
  }

  /** Queues a batch. Without one, the access is a flush: it ends once all earlier batches have. */
  start(access: Access, batch?: Batch): Handle<unknown> {
    if (!this.window.admit(access)) return access.toHandle();
    const steps = batch === undefined ? drain() : this.batches.steps(batch);
    const job: Job = { access, batch, steps, unfinished: 1, next: undefined };
    if (this.first === undefined) this.first = job;
    else this.last!.next = job;
    this.last = job;
    this.pump();
    return access.toHandle();
  }

  private pump(): void {
    const { context } = this;
    if (this.pumping) return;
    this.pumping = true;
    for (let job = this.first; job !== undefined && context.failure === undefined; job = this.first) {
      if (this.inFlight >= (this.isDraining ? 1 : BUDGET)) break;
      try {
        const { done, value } = job.steps.next();
        this.isDraining = value === true;
        if (!done) continue;
        this.first = job.next;
        this.countDown(job);
      } catch (thrown) {
        context.failFrom(job.access.describe(), thrown);
      }
    }
    this.pumping = false;
    if (context.failure !== undefined || (this.first === undefined && this.inFlight === 0)) this.drop();
  }

  /** Forgets the jobs and the user's arrays, and gives back what the running job has borrowed. */
  private drop(): void {
    this.first?.steps.return();
    this.first = undefined;
    this.last = undefined;
    this.noteMover?.releaseSpares();
  }

  private onTileSent(count: number): () => void {
    const job = this.first!;
    const cost = Math.max(count, MIN_COST);
    job.unfinished++;
    this.inFlight += cost;
    return () => {
      this.inFlight -= cost;
      this.countDown(job);
      this.pump();
    };
  }

  private countDown(job: Job): void {
    if (--job.unfinished > 0) return;
    const { access, batch } = job;
    try {
      if (batch?.out !== undefined) checkUnchanged(batch.out, batch.count);
    } catch (thrown) {
      return this.context.failFrom(access.describe(), thrown);
    }
    this.window.complete(access);
  }

  /** The ranks that owe this one a reply. */
  private awaited(): number[] {
    const owing = this.window.parts.filter(({ queue }) => queue?.channel.isWaiting);
    return owing.map(({ rank }) => rank);
  }
}

function* drain(): Steps {
  yield true;
}
