/**
 * Runs the common kinds of brief call a few times, alone, before a thread's first communicator is handed out.
 *
 * V8 compiles only the branches that it has seen, and starts over at each new one. A program's first barrier or plain
 * array would each cost a recompilation of the whole fast path, on a core that a rank needs. This takes a few milliseconds.
 */
import { communicatorOf } from '../api/communicator.js';
import { Context } from '../runtime/context.js';
import { driver } from '../runtime/driver.js';

/** V8 takes notes on a function only from about its tenth call. */
const ROUNDS = 16;
/** A repeated call has a path of its own, from the fifth time. */
const REPEATS = 6;
/** Data that rides in the descriptor's line, that rides beside it, and that does not ride. */
const LENGTHS = [2, 64, 1024];
let rehearsed = false;

/** Takes the world's communicator, which keeps the link open when the rehearsal's closes. */
export function rehearse({ session, rank, size, engine, trace }: Context): void {
  if (rehearsed || size === 1 || !engine.sharesHeap || trace !== undefined) return;
  rehearsed = true;
  const comm = communicatorOf(new Context(session, 0, [rank], [session.reserve()], undefined));
  const allocated = LENGTHS.map((length) => comm.alloc('f32', length));
  const arrays = [...allocated, ...allocated.map((array) => array.slice())];
  for (let round = 0; round < ROUNDS; round++) {
    void comm.barrier();
    for (const data of arrays) for (let i = 0; i < REPEATS; i++) void comm.allReduce(data);
    void comm.allReduce(new Float64Array(1), { op: 'max' });
  }
  driver.deliverAll();
  for (const array of allocated) comm.free(array);
  void comm.close();
}
