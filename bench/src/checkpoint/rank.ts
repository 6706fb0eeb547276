/** One rank of the checkpoint benchmark. It times saves or loads, in turn with plain writes or reads of as many bytes. */
import { execFileSync } from 'node:child_process';
import {
  closeSync,
  fsyncSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { loadCheckpoint, saveCheckpoint, sharded } from '@tutti/checkpoint';
import type { Communicator } from '@tutti/core';
import { median } from '../running.js';

export type Layout = 'common' | 'sharded' | 'rows' | 'columns' | 'block' | 'cyclic';

export interface Task {
  readonly action: 'save' | 'load' | 'load cached';
  readonly layout: Layout;
  readonly mebibytes: number;
  readonly folder: string;
  readonly rounds: number;
}

export interface Timing {
  readonly ms: number;
  readonly plainMs: number;
  /** The most that a rank's resident memory has risen in a call, beyond the arrays that a load returns. */
  readonly extraBytes: number;
}

const MIB = 2 ** 20;
/** The length of a plain read or write. */
const CHUNK_BYTES = 4 * MIB;

setFlagsFromString('--expose-gc');
setFlagsFromString('--no-concurrent-array-buffer-sweeping');
const collectGarbage = runInNewContext('gc') as () => void;

const statusOf = (field: string): number =>
  1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync('/proc/self/status', 'utf8'))![1]);
const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

/** Where this rank's equal share of `length` things starts and ends. */
const shareOf = ({ rank, size }: Communicator, length: number): number[] =>
  [rank, rank + 1].map((edge) => Math.floor((edge * length) / size));

/** The field to save or to load into, and this rank's memory of it, with every page touched. */
async function makeField(
  comm: Communicator,
  { layout, mebibytes }: Task,
): Promise<{ field: object; local: Float32Array }> {
  const length = (mebibytes * MIB) / 4;
  if (layout === 'common') {
    const local = new Float32Array(length).fill(1.5);
    return { field: local, local };
  }
  if (layout === 'sharded') {
    const [start, end] = shareOf(comm, length);
    const local = new Float32Array(end - start).fill(comm.rank + 0.5);
    return { field: sharded(local), local };
  }
  const field =
    layout === 'block' || layout === 'cyclic'
      ? await comm.array('f32', length, { layout })
      : await comm.grid('f32', [length / 16_384, 16_384], { ghosts: 1, ranks: layout === 'rows' ? [0, 1] : [1, 0] });
  return { field, local: field.local.fill(comm.rank + 0.5) };
}

function writePlainly(path: string, bytes: Uint8Array): void {
  const file = openSync(path, 'w');
  for (let at = 0; at < bytes.length;) at += writeSync(file, bytes, at, Math.min(CHUNK_BYTES, bytes.length - at));
  fsyncSync(file);
  closeSync(file);
}

/** Fills `out` with the bytes of some files, end to end, from `start` on. */
function readPlainly(paths: readonly string[], start: number, out: Uint8Array): void {
  let [position, at] = [start, 0];
  for (const path of paths) {
    const [file, { size }] = [openSync(path, 'r'), statSync(path)];
    while (position < size && at < out.length) {
      const count = readSync(file, out, at, Math.min(CHUNK_BYTES, out.length - at), position);
      position += count;
      at += count;
    }
    position -= size;
    closeSync(file);
  }
}

/** A contender resolves to the bytes of the arrays that it has made. `prepare` runs on rank 0 before each. */
interface Contest {
  readonly tutti: () => Promise<number>;
  readonly plain: () => void;
  readonly prepare: (isPlain: boolean) => void;
}

async function saving(comm: Communicator, task: Task): Promise<Contest> {
  const { field, local } = await makeField(comm, task);
  const [start, end] =
    task.layout === 'common' ? shareOf(comm, local.length) : [0, (task.mebibytes * MIB) / 4 / comm.size];
  return {
    tutti: () => saveCheckpoint(comm, join(task.folder, 'saved'), { field }).then(() => 0),
    plain: () => writePlainly(join(task.folder, `plain-${comm.rank}`), bytesOf(local.subarray(start, end))),
    prepare(isPlain): void {
      for (const name of readdirSync(task.folder))
        if (name !== 'saved' || !isPlain) rmSync(join(task.folder, name), { recursive: true });
      execFileSync('sync', ['--file-system', task.folder]);
    },
  };
}

async function loading(comm: Communicator, task: Task): Promise<Contest> {
  const { layout, mebibytes, action } = task;
  const checkpoint = join(task.folder, 'saved', 'checkpoint-000001');
  const paths = readdirSync(checkpoint).flatMap((name) => (name.endsWith('.json') ? [] : join(checkpoint, name)));
  const into = layout === 'common' || layout === 'sharded' ? undefined : await makeField(comm, task);
  const [start, end] = layout === 'common' ? [0, mebibytes * MIB] : shareOf(comm, mebibytes * MIB);
  return {
    async tutti(): Promise<number> {
      const state = await loadCheckpoint<{ field: Float32Array }>(comm, checkpoint, { field: into?.field });
      return into === undefined ? state!.field.byteLength : 0;
    },
    plain: () =>
      readPlainly(paths, start, into ? bytesOf(into.local).subarray(0, end - start) : new Uint8Array(end - start)),
    prepare(): void {
      // This drops a file from the page cache, and needs no root.
      if (action === 'load')
        for (const path of paths) execFileSync('dd', [`if=${path}`, 'iflag=nocache', 'count=0', 'status=none']);
    },
  };
}

export default async function measure(comm: Communicator, task: Task): Promise<Timing> {
  const { tutti, plain, prepare } = await (task.action === 'save' ? saving : loading)(comm, task);
  const [times, plainTimes]: number[][] = [[], []];
  let extraBytes = 0;
  for (let turn = 0; turn < 2 * task.rounds; turn++) {
    const isPlain = turn % 2 === 0;
    collectGarbage();
    if (comm.rank === 0) prepare(isPlain);
    // This resets the peak of resident memory.
    writeFileSync('/proc/self/clear_refs', '5');
    const resident = statusOf('VmRSS');
    await comm.barrier();
    const before = performance.now();
    const made = isPlain ? plain() : await tutti();
    await comm.barrier();
    (isPlain ? plainTimes : times).push(performance.now() - before);
    if (made !== undefined) extraBytes = Math.max(extraBytes, statusOf('VmHWM') - resident - made);
  }
  return {
    ms: median(times),
    plainMs: median(plainTimes),
    extraBytes: await comm.allReduce(extraBytes, { op: 'max' }),
  };
}
