/** The deputy's own thread. */
import { workerData } from 'node:worker_threads';
import { Heap } from '../heap/heap.js';
import { Board, Work } from '../threads/board.js';
import { Desk, Entry, State, Status, type Orders, type Post } from '../threads/deputy.js';
import { Directory } from '../threads/directory.js';
import { Puller } from '../threads/pull.js';
import { ZeroCopy } from '../threads/zero-copy.js';

const LOOK_MS = 2;
/** With no offer for this many looks it parks, and the next offer must wake it. */
const IDLE_LOOKS = 100;

const post = workerData as Post;
const heap = new Heap(post.module, post.memory, post.size);
const directory = new Directory(heap, post.directory, post.size);
const desk = new Int32Array(heap.buffer, post.desk, Desk.WORDS);
const beats = new Map<number, number>();

function work(entry: number): void {
  const [length, parity] = [desk[entry + Entry.LENGTH_AND_PARITY] >> 1, desk[entry + Entry.LENGTH_AND_PARITY] & 1];
  const text = Buffer.from(heap.view(desk[entry + Entry.ORDERS] >>> 0, length)).toString();
  const { task, seats, ...route } = JSON.parse(text) as Orders;
  const board = new Board(heap, route, seats, { wake: (rank) => directory.wake(rank), hasExited: () => false });
  const puller = new Puller(board);
  puller.readScalars(board.slots[parity]);
  const job = new ZeroCopy(board, puller, Work.DEPUTY_PROGRESS).start(task, parity);
  while (job.advance({ plan: task }) === 'working');
}

/** Returns whether the rank has made or worked on any offer since the last look. */
function look(): boolean {
  let isBusy = false;
  for (
    let entry: number = Desk.FIRST_ENTRY;
    entry < Desk.WORDS && Atomics.load(desk, entry + Entry.BEAT) !== 0;
    entry += Entry.WORDS
  ) {
    const beat = desk[entry + Entry.BEAT];
    if (beat !== beats.get(entry)) {
      isBusy = true;
      beats.set(entry, beat);
    } else if (Atomics.compareExchange(desk, entry + Entry.STATUS, Status.OFFERED, Status.TAKEN) === Status.OFFERED) {
      work(entry);
      Atomics.store(desk, entry + Entry.STATUS, Status.SPENT);
      directory.wake(post.rank);
    }
  }
  return isBusy;
}

for (let idle = 0; Atomics.load(desk, Desk.STATE) !== State.DISMISSED;) {
  Atomics.wait(desk, Desk.STATE, State.LOOKING, LOOK_MS);
  idle = look() ? 0 : idle + 1;
  if (idle < IDLE_LOOKS) continue;
  // The rank makes its offer and then looks at the state, so either it sees this or one more look sees the offer.
  Atomics.compareExchange(desk, Desk.STATE, State.LOOKING, State.PARKED);
  if (look()) Atomics.compareExchange(desk, Desk.STATE, State.PARKED, State.LOOKING);
  Atomics.wait(desk, Desk.STATE, State.PARKED);
  idle = 0;
}
