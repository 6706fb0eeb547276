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
/** A repeated call has a path of its own, from the fourth time. */
const REPEATS = 5;
let rehearsed = false;

/** Takes the world's communicator, which keeps the link open when the rehearsal's closes. */
export function rehearse({ session, rank, size, engine, trace }: Context): void {
  if (rehearsed || size === 1 || !engine.sharesHeap || trace !== undefined) return;
  rehearsed = true;
  const comm = communicatorOf(new Context(session, 0, [rank], [session.reserve()], undefined));
  const [short, long] = [comm.alloc('f32', 2), comm.alloc('f32', 64)];
  const plain = [short.slice(), long.slice()];
  for (let round = 0; round < ROUNDS; round++) {
    void comm.barrier();
    for (const data of [short, long, ...plain]) for (let i = 0; i < REPEATS; i++) void comm.allReduce(data);
    void comm.allReduce(new Float64Array(1), { op: 'max' });
  }
  driver.deliverAll();
  comm.free(short);
  comm.free(long);
  void comm.close();
}
