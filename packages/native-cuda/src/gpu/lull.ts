/**
 * Freeing memory makes the driver wait for the whole GPU. With NCCL's kernel waiting for a lost peer, that would block
 * the thread that must abort it. So such calls wait for a moment when this thread has no collective on any GPU.
 */
let collectives = 0;
const waiting: (() => void)[] = [];

export function isLull(): boolean {
  return collectives === 0;
}

export function inLull(run: () => void): void {
  if (isLull()) run();
  else waiting.push(run);
}

/** Returns what to call once the collective is off the GPU. */
export function breakLull(): () => void {
  collectives++;
  return () => {
    collectives--;
    while (isLull() && waiting.length > 0) waiting.shift()!();
  };
}
