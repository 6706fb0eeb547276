/** The platform of a runtime that is not Node: ranks within one thread, and backends passed as values. */
import { TuttiError } from './errors.js';
import type { Platform } from './platform.js';

function needsNode(what: string): () => never {
  return () => {
    throw new TuttiError('ERR_UNSUPPORTED', `${what} needs Node.`);
  };
}

export const platform: Platform = {
  env: {},
  now: () => performance.now(),
  defer: (callback) => void setTimeout(callback, 0),
  copy: (target, source) => target.set(source),
  warn: (message) => console.warn(message),
  serialize: needsNode('Sending an object'),
  deserialize: needsNode('Receiving an object'),
  importBackend: needsNode('Choosing a backend by name, and not by value,'),
  onExit: () => undefined,
  launcherTicket: () => undefined,
  watchThreads: needsNode('createThreadGroup'),
  joinProcesses: (settings) =>
    (settings.size ?? 1) > 1 ? needsNode('A world of processes')() : Promise.resolve(undefined),
  launch: needsNode('launch'),
  openTrace: needsNode('Tracing'),
};
