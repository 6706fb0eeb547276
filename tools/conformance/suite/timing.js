export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Keeps the thread from its event loop. */
export function compute(ms) {
  for (const end = performance.now() + ms; performance.now() < end;);
}
