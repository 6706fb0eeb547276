/**
 * Freeing memory makes the driver wait for the whole GPU. If NCCL's kernel were waiting for a lost peer, that would block
 * the thread that must abort it. So such calls are put off until this thread has no NCCL call on any GPU.
 */

/** How long an allocation waits for NCCL's kernels, which can end only once their peers have launched too. */
const LONGEST_WAIT_MS = 10_000;
const NAP_MS = 0.1;

/** The NCCL calls that have not settled. */
const calls = new Set<{ readonly isOnGpu: () => boolean }>();
const deferred: (() => void)[] = [];
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

export function whenNcclIdle(run: () => void): void {
  if (calls.size === 0) run();
  else deferred.push(run);
}

/** `isOnGpu` says whether the call has a kernel on the GPU, or is about to. Returns what to call once it has settled. */
export function markNcclBusy(isOnGpu: () => boolean): () => void {
  const call = { isOnGpu };
  calls.add(call);
  return () => {
    calls.delete(call);
    while (calls.size === 0 && deferred.length > 0) deferred.shift()!();
  };
}

/**
 * Blocks until the kernels that NCCL has launched have ended, and runs what was put off. Memory may then be freed until
 * the thread launches another. Returns false if they have not ended in time.
 */
export function awaitNcclIdle(): boolean {
  const deadline = performance.now() + LONGEST_WAIT_MS;
  for (;;) {
    while ([...calls].some(({ isOnGpu }) => isOnGpu())) {
      if (performance.now() > deadline) return false;
      Atomics.wait(neverNotified, 0, 0, NAP_MS);
    }
    const run = deferred.shift();
    if (run === undefined) return true;
    run();
  }
}
