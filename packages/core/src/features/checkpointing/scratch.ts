/** Scratch memory for the messages of a side call. */
import { contextOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';

/**
 * Lends `use` some bytes until it has settled. They lie in the heap if that has room, and a receiver on the same host then
 * copies a message straight from them.
 */
export async function withScratch<T>(
  comm: Communicator,
  bytes: number,
  use: (scratch: Uint8Array) => Promise<T>,
): Promise<T> {
  const { memory } = contextOf(comm);
  const scratch = memory.borrow(bytes);
  try {
    return await use(scratch);
  } finally {
    memory.giveBack(scratch);
  }
}
