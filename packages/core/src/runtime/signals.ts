/** One listener for each signal, however many operations share it: Node warns of a leak at eleven. */

interface Interruptible {
  interrupt(): void;
}

const watchers = new WeakMap<AbortSignal, Set<Interruptible>>();

function onAbort(this: AbortSignal): void {
  for (const operation of watchers.get(this) ?? []) operation.interrupt();
}

export function watchSignal(signal: AbortSignal, operation: Interruptible): void {
  let operations = watchers.get(signal);
  if (operations === undefined) {
    operations = new Set();
    watchers.set(signal, operations);
  }
  if (operations.size === 0) signal.addEventListener('abort', onAbort);
  operations.add(operation);
}

export function unwatchSignal(signal: AbortSignal, operation: Interruptible): void {
  const operations = watchers.get(signal)!;
  operations.delete(operation);
  if (operations.size === 0) signal.removeEventListener('abort', onAbort);
}
