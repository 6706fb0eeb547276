/** The script of a rank's progress thread. It is embedded as text, so it takes little from the rest of the package. */
import { workerData } from 'node:worker_threads';
import type { ProtocolExports } from '../protocol/exports.js';
import { Directory } from '../shared/directory.js';
import { Entry, Offers, State, Status, type ProgressData } from '../shared/progress-thread.js';

const LOOK_MS = 2;
/** After this many checks with no offer the thread parks, and the next offer must wake it. */
const IDLE_LOOKS = 100;

const data = workerData as ProgressData;
const directory = new Directory(data.memory, data.directory, data.size);

function unreachable(): never {
  throw new Error('work on allocated arrays asks only for a rank to be woken.');
}
const imports = Object.fromEntries(WebAssembly.Module.imports(data.module).map(({ name }) => [name, unreachable]));
const env = { ...imports, memory: data.memory, wake: (rank: number) => directory.wake(rank) };
const { help } = new WebAssembly.Instance(data.module, { env }).exports as unknown as ProtocolExports;
const offers = new Int32Array(data.memory.buffer, data.offers, Offers.WORDS);
const beats = new Map<number, number>();

/** Finishes each offer that the rank has left alone since the last check. Returns whether the rank has touched any. */
function look(): boolean {
  let isBusy = false;
  for (
    let entry: number = Offers.FIRST_ENTRY;
    entry < Offers.WORDS && Atomics.load(offers, entry + Entry.BEAT) !== 0;
    entry += Entry.WORDS
  ) {
    const beat = offers[entry + Entry.BEAT];
    if (beat !== beats.get(entry)) {
      isBusy = true;
      beats.set(entry, beat);
    } else if (Atomics.compareExchange(offers, entry + Entry.STATUS, Status.OFFERED, Status.TAKEN) === Status.OFFERED) {
      help(offers[entry + Entry.SEAT]);
      Atomics.store(offers, entry + Entry.STATUS, Status.SPENT);
      directory.wake(data.rank);
    }
  }
  return isBusy;
}

for (let idle = 0; Atomics.load(offers, Offers.STATE) !== State.DISMISSED;) {
  Atomics.wait(offers, Offers.STATE, State.LOOKING, LOOK_MS);
  idle = look() ? 0 : idle + 1;
  if (idle < IDLE_LOOKS) continue;
  // No offer is missed. The rank makes its offer and then reads the state, so either it sees `PARKED` and wakes this
  // thread, or the check below sees the offer.
  Atomics.compareExchange(offers, Offers.STATE, State.LOOKING, State.PARKED);
  if (look()) Atomics.compareExchange(offers, Offers.STATE, State.PARKED, State.LOOKING);
  Atomics.wait(offers, Offers.STATE, State.PARKED);
  idle = 0;
}
