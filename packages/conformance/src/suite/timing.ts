/** Waits, while the event loop runs. */
export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Spins, so that the thread's event loop cannot run. */
export function compute(ms: number): void {
  for (const end = performance.now() + ms; performance.now() < end;);
}
