/** The layouts of the records in which a rank describes work to its progress thread. Offsets count words. */

/** Every record begins with the address of the next in its list, or 0. */
export const NEXT = 0;

/**
 * A collective. The count is a double. The head is followed by the starts of its blocks if it has counts, by an address
 * and a length for each array that is packed into it, and by its annotation.
 */
export const CallWord = {
  STATE: 1,
  COUNT: 2,
  METHOD: 4,
  CODES: 5,
  ROOT: 6,
  INPUT: 7,
  OUTPUT: 8,
  STARTS_BYTES: 9,
  PIECES: 10,
  ANNOTATION_BYTES: 11,
  END: 12,
} as const;
export const CallState = { QUEUED: 0, ANNOUNCED: 1, DONE: 2, AGREED: 3 } as const;

/** A receive. `OUT` is 0 if the progress thread is not to fill it, and `OFFER` is 0 until it has a lent message. */
export const ReceiveWord = {
  FROM: 1,
  TAG: 2,
  TYPE: 3,
  OUT: 4,
  ROOM: 5,
  IS_MATCHED: 6,
  OFFER: 7,
  LENT: 8,
  BYTES: 9,
  COPIED: 10,
  HAS_RECEIPT: 11,
  END: 12,
} as const;
