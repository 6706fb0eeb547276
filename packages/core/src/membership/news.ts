/** What a rank tells `tutti run`, which decides by that whom to replace. */
export type News =
  /** The rank is in the job. */
  | 'joined'
  /** It runs `elastic`. */
  | 'elastic'
  /** The communicator that `init` gave it has failed. */
  | 'failed'
  /** It has closed its last communicator. */
  | 'left'
  /** It is out of the running job, and is trying to get back in. */
  | 'rejoining'
  /** It has given up joining, after `joinTimeoutMs`. */
  | 'timed-out'
  /** Its `elastic` has ended. */
  | 'done';
