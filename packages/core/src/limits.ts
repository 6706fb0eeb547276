/** The limits that the manual states. Each is enforced where it is imported. */
export const MAX_RANKS = 4096;
export const MAX_THREAD_RANKS = 1024;
/** The smallest heap that `heapBytes` may ask for. */
export const MIN_HEAP_BYTES = 32 * 2 ** 20;
export const MAX_HEAP_BYTES = 2 ** 32;
export const MAX_TAG = 2 ** 31 - 1;
/** The size of one serialised object, or of all those that one rank gathers. */
export const MAX_OBJECT_BYTES = 2 ** 30;
/** How many objects may lie one inside the next. It ends a value whose getters make new objects for ever. */
export const MAX_OBJECT_DEPTH = 2 ** 20;
/** How many sends from one rank to another, on one communicator, may wait for their receives. */
export const MAX_WAITING_SENDS = 65_536;
/** How many bytes of short messages a rank holds from each sender, on one communicator, before their receives. */
export const EAGER_CREDIT_BYTES = 2 ** 20;
/** How many posts to one window may wait to start. Posts that have merged count as one. */
export const MAX_WAITING_POSTS = 2 ** 19;
/** A service's calls and posts from one rank to another that have not finished there, and their bytes. */
export const MAX_UNFINISHED_CALLS = 2 ** 20;
export const MAX_UNFINISHED_BYTES = 2 ** 26;
/** A pool's calls that have not settled, and the bytes of their arguments. */
export const MAX_POOL_CALLS = 65_536;
export const MAX_POOL_BYTES = 2 ** 30;
/** How many bytes of plain arrays a rank may copy, so that its progress thread can move them while it computes. */
export const MAX_STAGED_BYTES = 2 ** 28;
/** How many bytes of long data a rank may send, to all peers together, before the calls that receive them are made. */
export const MAX_AHEAD_BYTES = 2 ** 25;
