/** The limits that the manual states. Each is enforced where it is imported. */
export const MAX_RANKS = 4096;
export const MAX_THREAD_RANKS = 1024;
/** The smallest heap that `heapBytes` may ask for. */
export const MIN_HEAP_BYTES = 32 * 2 ** 20;
export const MAX_HEAP_BYTES = 2 ** 32;
export const MAX_TAG = 2 ** 31 - 1;
/** One serialised object, or all those that one rank gathers. */
export const MAX_OBJECT_BYTES = 2 ** 30;
/** How many objects may lie one inside the next. It ends a value whose getters make new objects for ever. */
export const MAX_OBJECT_DEPTH = 2 ** 20;
/** Sends from one rank to another, on one communicator, that wait for their receive. */
export const MAX_WAITING_SENDS = 65_536;
/** What one rank may hold for another, on one communicator, of small messages that arrived before their receive. */
export const EAGER_CREDIT_BYTES = 2 ** 20;
/** Posts to one window that have not started, and could not be merged with others. */
export const MAX_WAITING_POSTS = 2 ** 19;
/** A service's calls and posts from one rank to another that have not finished there, and their bytes. */
export const MAX_UNFINISHED_CALLS = 2 ** 20;
export const MAX_UNFINISHED_BYTES = 2 ** 26;
/** A pool's calls that have not settled, and the bytes of their arguments. */
export const MAX_POOL_CALLS = 65_536;
export const MAX_POOL_BYTES = 2 ** 30;
/** The copies of plain arrays that a rank holds, so that its progress thread can move them while it computes. */
export const MAX_STAGED_BYTES = 2 ** 28;
/** The long data that a rank has sent, to all peers together, ahead of the calls that receive it. */
export const MAX_AHEAD_BYTES = 2 ** 25;
