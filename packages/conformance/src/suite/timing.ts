/** Lets the event loop run meanwhile. */
export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Keeps the thread from its event loop. */
export function compute(ms: number): void {
  for (const end = performance.now() + ms; performance.now() < end;);
}
