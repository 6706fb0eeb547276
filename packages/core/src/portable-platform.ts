/** The platform of a page or a Web Worker, and of any runtime that is not Node. It uses the web's standards alone. */
import type { Backend } from './backend/link.js';
import { registerThread, makeThreadGroup } from './membership/browser/group.js';
import { randomId } from './membership/random-id.js';
import { launchWorkers } from './features/launch/browser/launch.js';
import { startPool } from './features/pool/browser/start.js';
import { TuttiError } from './errors.js';
import type { Platform } from './platform.js';

function needsNode(what: string): never {
  throw new TuttiError('ERR_UNSUPPORTED', `${what} needs Node.`);
}

const MICROTASK_ROUNDS = 8;

const deferred: (() => void)[] = [];
let turns: MessageChannel | undefined;

export const platform: Platform = {
  env: {},
  machine: {
    cores: () => navigator.hardwareConcurrency,
    // Among processes, a page is a host of its own.
    identity: () => ({
      host: randomId(),
      pidSpace: '',
      pid: 0,
      startedAt: undefined,
      cores: undefined,
      quota: undefined,
    }),
    homeFolder: () => needsNode('A path'),
    stateOf: () => 'unknown',
    memoryLimit: () => undefined,
    mayStartThreads: () => true,
    findGiveWay: () => undefined,
  },
  now: () => performance.now(),
  idleTime: () => performance.now(),

  // A chain of timers is slowed to one in 4 ms, and in a hidden page to one a second. Messages are not.
  defer(callback): void {
    if (turns === undefined) {
      turns = new MessageChannel();
      turns.port1.onmessage = (): void => deferred.shift()!();
    }
    deferred.push(callback);
    turns.port2.postMessage(undefined);
  },

  // The web has no such hook. Waiting for a few rounds of reactions is nearly as good.
  afterMicrotasks(callback): void {
    let chain = Promise.resolve();
    for (let round = 0; round < MICROTASK_ROUNDS; round++) chain = chain.then();
    void chain.then(callback);
  },

  copy: (target, source) => target.set(source),
  warn: (message) => console.warn(message),

  async importBackend(name): Promise<Backend> {
    if (name !== 'wasm-cpu') throw new Error('it needs Node');
    // Bundlers see the name. The cast hides it from the compiler, which builds that package after this one.
    // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-assertion
    return ((await import('@tutti/wasm-cpu' as string)) as { wasmCpu: Backend }).wasmCpu;
  },

  importSharing: () => Promise.reject(new Error('it needs Node')),
  onExit: () => undefined,
  launcherTicket: () => undefined,
  makeThreadGroup: (size) => makeThreadGroup(size),
  registerThread: (ticket) => registerThread(ticket),
  joinProcesses: ({ size = 1, rank = 0, rendezvous }) =>
    size > 1 || rank > 0 || rendezvous !== undefined ? needsNode('A world of processes') : Promise.resolve(undefined),
  launch: (plan) => launchWorkers(plan),
  startPool: (plan, events) => startPool(plan, events),
  // It is imported late because some of the modules that it needs use this platform as they load.
  servePool: async (port, module, data) => (await import('./features/pool/rank/rank.js')).servePool(port, module, data),
  openTrace: () => needsNode('Tracing'),
};
