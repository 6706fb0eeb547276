/** The platform in Node. What only some programs need is imported on first use, to keep a rank's start short. */
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import { Worker, workerData, type Transferable } from 'node:worker_threads';
import threadWatcher from './membership/node/thread-watcher.js?script';
import type { Platform } from './platform.js';
import { makeTickets, ThreadTable, type TicketParts } from './membership/ticket-parts.js';
import { importBackend, importSharing } from './features/init/node/import-backend.js';
import { announceCopy } from './features/launch/node/copies.js';
import type { ThreadData } from './features/launch/node/threads.js';
import { machine } from './node/machine.js';
import { isRankInherited, takeRank } from './membership/node/taken-rank.js';
import { openTrace } from './runtime/node/trace-file.js';
import { statusPlatform } from './status/node/files.js';

const { fill } = Buffer.prototype as { fill: (this: Uint8Array, pattern: Uint8Array) => void };
/** Under this length, `set` wins by having less to check. */
const MEMCPY_BYTES = 512;
/** Bun and Deno lack the event loop's idle time, or give a constant for it. */
const IS_NODE = process.versions.bun === undefined && process.versions.deno === undefined;
const SETTLED = Promise.resolve();

export const platform: Platform = {
  env: process.env,
  machine,
  now: () => performance.now(),
  idleTime: IS_NODE ? (): number => performance.nodeTiming.idleTime : (): number => performance.now(),
  defer: (callback) => void setImmediate(callback),
  // A tick that a microtask asks for runs once there are no more microtasks.
  afterMicrotasks: (callback) => void SETTLED.then(() => process.nextTick(callback)),

  // On shared memory, `set` moves a word at a time, or a byte at a time if the alignments differ. Filling with a
  // pattern as long as the target is one memcpy, which is twice as fast as the first and twelve times as fast as the
  // second.
  copy(target, source): void {
    if (source.length < MEMCPY_BYTES || source.length !== target.length) target.set(source);
    else fill.call(target, source);
  },

  unzeroed(bytes): ArrayBuffer | undefined {
    try {
      const { buffer } = Buffer.allocUnsafeSlow(bytes);
      return buffer.byteLength === bytes ? buffer : undefined;
    } catch {
      return undefined;
    }
  },

  warn: (message) => process.emitWarning(message, 'TuttiWarning'),
  importBackend,
  importSharing,
  openTrace,
  status: statusPlatform,
  takeRank,
  isRankInherited,

  onExit(callback): void {
    process.on('exit', (code) => callback(code === 0));
  },

  launcherTicket: () => (workerData as Partial<ThreadData> | null | undefined)?.tutti?.ticket,

  makeThreadGroup(size): TicketParts[] {
    const channels = Array.from({ length: size }, () => new MessageChannel());
    const threadTable = new SharedArrayBuffer(ThreadTable.bytes(size));
    const exitPorts = channels.map((channel) => channel.port2);
    const transferList = exitPorts as unknown as Transferable[];
    new Worker(threadWatcher, {
      eval: true,
      workerData: { threadTable, exitPorts },
      transferList,
      execArgv: [],
      env: {},
    }).unref();
    const job = crypto.randomUUID();
    return makeTickets(size, (rank) => ({ threadTable, job, exitPort: channels[rank].port1 }));
  },

  joinProcesses: async (settings) => (await import('./membership/node/process-bootstrap.js')).joinProcesses(settings),
  elastic: async () => (await import('./features/elastic/node/elastic-platform.js')).elasticPlatform,
  launch: async (plan) => (await import('./features/launch/node/launch-module.js')).launchModule(plan),
  startPool: async (plan, events) => (await import('./features/pool/node/start.js')).startPool(plan, events),
  servePool: async (port, module, data) => (await import('./features/pool/rank/rank.js')).servePool(port, module, data),
};

announceCopy(async () => (await import('./features/launch/launched-rank.js')).LaunchedRank);
