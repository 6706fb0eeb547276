/** The script of a rank's progress thread. It is embedded as text, so it takes little from the rest of the package. */
import { workerData } from 'node:worker_threads';
import type { OpenProgressShare } from '@tutti/core/internal';
import { PAGE_BYTES } from '../heap/pages.js';
import { BackgroundCalls, type Step } from '../protocol/background-calls.js';
import { BackgroundReceives } from '../protocol/background-receives.js';
import type { ProtocolExports } from '../protocol/exports.js';
import { Directory } from '../shared/directory.js';
import { Entry, Holder, Kind, WorkTable, State, type ProgressData } from '../shared/progress-thread.js';

const CHECK_MS = 2;
/**
 * Peers do not wake this thread. So just after it has moved something it checks again this soon, and then ever less
 * often.
 */
const SOONEST_CHECK_MS = 0.1;
/** After this long with no new work the thread parks, and the rank must wake it when a list next grows. */
const IDLE_MS = 200;
/** A parked thread still checks this often while listed work waits for a peer. */
const PARKED_CHECK_MS = 40;

const data = workerData as ProgressData;
const directory = new Directory(data.memory, data.directory, data.localRanks.length);
const writingAt = directory.writingAt(data.rank, true);
const workTable = new Int32Array(data.memory.buffer, data.workTable, WorkTable.WORDS);
const beats = new Map<number, number>();

/** How this thread reaches the heap and the other ranks. */
interface Access {
  readonly memory: WebAssembly.Memory;
  readonly wake: (rank: number) => void;
  readonly unfence: (fence: number) => void;
  readonly close?: () => void;
}

async function openAccess(): Promise<Access> {
  if (data.share === undefined) return { memory: data.memory, wake: (rank) => directory.wake(rank), unfence() {} };
  const { open } = (await import(data.share.module)) as { open: OpenProgressShare };
  const pages = data.memory.buffer.byteLength / PAGE_BYTES;
  const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  const share = open(data.share.data, data.memory.buffer, memory.buffer, writingAt);
  directory.setProgressThread(data.rank, share.ids);
  return {
    memory,
    wake(rank) {
      if (directory.claimSleeper(rank)) share.wake(rank);
    },
    unfence: (fence) => share.unfence(fence >>> 0),
    close: () => share.close(),
  };
}

function unreachable(): never {
  throw new Error('work on allocated arrays needs no plain array and no memory.');
}

/** Returns a function that does one step of an entry's list. */
function stepperFor({ memory, wake, unfence }: Access): (entry: number) => Step {
  const imports = Object.fromEntries(WebAssembly.Module.imports(data.module).map(({ name }) => [name, unreachable]));
  const env = { ...imports, memory, unfence, wake: (worldRank: number) => wake(data.localRanks.indexOf(worldRank)) };
  const exports = new WebAssembly.Instance(data.module, { env }).exports as unknown as ProtocolExports;
  const calls = new BackgroundCalls(exports, memory.buffer, writingAt);
  const receives = new BackgroundReceives(exports, memory.buffer, data.workTable + 4 * WorkTable.SEEN);
  return (entry) => {
    if (Atomics.compareExchange(workTable, entry + Entry.HOLDER, Holder.NOBODY, Holder.THREAD) !== Holder.NOBODY)
      return 'waiting';
    let step: Step;
    try {
      const runner = workTable[entry + Entry.KIND] === Kind.CALLS ? calls : receives;
      step = runner.step(workTable[entry + Entry.SEAT], workTable[entry + Entry.FIRST]);
    } finally {
      Atomics.store(workTable, entry + Entry.HOLDER, Holder.NOBODY);
      Atomics.notify(workTable, entry + Entry.HOLDER);
    }
    if (step === 'finished') wake(data.rank);
    return step;
  };
}

/** Does a step of each work list that the rank has left alone since the last check. */
function check(step: (entry: number) => Step): 'none' | 'waiting' | 'moved' {
  let found: ReturnType<typeof check> = 'none';
  for (let entry: number = WorkTable.FIRST_ENTRY; entry < WorkTable.WORDS; entry += Entry.WORDS) {
    const beat = Atomics.load(workTable, entry + Entry.BEAT);
    if (beat === 0) break;
    if (Atomics.load(workTable, entry + Entry.HOLDER) === Holder.UNUSED) continue;
    if (found === 'none') found = 'waiting';
    if (beat !== beats.get(entry)) beats.set(entry, beat);
    else if (step(entry) !== 'waiting') found = 'moved';
  }
  return found;
}

function serve(step: (entry: number) => Step): void {
  let [movedAt, grewAt, growth] = [-Infinity, performance.now(), 0];
  while (Atomics.load(workTable, WorkTable.STATE) !== State.DISMISSED) {
    const latest = Atomics.load(workTable, WorkTable.GROWTH);
    const found = check(step);
    const now = performance.now();
    if (latest !== growth) [grewAt, growth] = [now, latest];
    if (found === 'moved') {
      movedAt = now;
    } else if (now - Math.max(movedAt, grewAt) < IDLE_MS) {
      const ms = Math.min(CHECK_MS, Math.max(SOONEST_CHECK_MS, (now - movedAt) / 4));
      Atomics.wait(workTable, WorkTable.STATE, State.CHECKING, ms);
    } else {
      // No new work is missed. The rank raises the count of growth and then reads the state, so either it sees `PARKED`
      // and wakes this thread, or this thread sees the new count.
      Atomics.compareExchange(workTable, WorkTable.STATE, State.CHECKING, State.PARKED);
      if (Atomics.load(workTable, WorkTable.GROWTH) === growth)
        Atomics.wait(workTable, WorkTable.STATE, State.PARKED, found === 'none' ? Infinity : PARKED_CHECK_MS);
      Atomics.compareExchange(workTable, WorkTable.STATE, State.PARKED, State.CHECKING);
    }
  }
}

void openAccess().then((access) => {
  serve(stepperFor(access));
  access.close?.();
});
