/**
 * Freeing memory makes the driver wait for the whole GPU. With NCCL's kernel waiting for a lost peer, that would block
 * the thread that must abort it. So such calls wait until this thread has no call of NCCL's on any GPU.
 */
let calls = 0;
const waiting: (() => void)[] = [];

export function isNcclIdle(): boolean {
  return calls === 0;
}

export function whenNcclIdle(run: () => void): void {
  if (isNcclIdle()) run();
  else waiting.push(run);
}

/** Returns what to call once the call is off the GPU. */
export function markNcclBusy(): () => void {
  calls++;
  return () => {
    calls--;
    while (isNcclIdle() && waiting.length > 0) waiting.shift()!();
  };
}
