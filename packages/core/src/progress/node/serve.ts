/** `@tutti/core/progress`: the life of a progress thread. The package that has the heap and TCP starts it. */
import { writeSync } from 'node:fs';
import { setImmediate as turn } from 'node:timers/promises';
import type { MessagePort } from 'node:worker_threads';
import type { CarryingMemory, MapAgain, Transport, TransportPart } from '../../backend/parts.js';
import { toRecord, TuttiError } from '../../errors.js';
import { reportCrash } from '../../transport/thread/crash.js';
import { Word, WORDS, type FromThread, type ThreadStart } from '../../transport/thread/protocol.js';
import { Commands } from '../commands.js';
import { Outbox } from '../outbox.js';
import { messageOf } from '../../wording.js';
import { JobNetwork, type NetworkSetup } from '../../transport/node/job-network.js';
import { Loop } from './loop.js';
import { RankPort } from './rank-port.js';
import { StatusRelay } from './status-relay.js';

/** Even a link that is closed at once gives its goodbye this long, as TLS takes turns of the event loop to write. */
const LEAST_DRAIN_MS = 50;
const WASM_PAGE_BYTES = 65_536;
const RING = Uint8Array.of(0);

/** A transport's module has a copy of core of its own, and so its own class of errors. */
function failureOf(thrown: unknown): FromThread {
  const isTuttis = (thrown as Partial<Error> | null)?.name === 'TuttiError';
  return { failed: toRecord(isTuttis ? (thrown as TuttiError) : new TuttiError('ERR_NO_BACKEND', messageOf(thrown))) };
}

function ring(doorbell: number): void {
  try {
    writeSync(doorbell, RING);
  } catch {
    // A full pipe has woken the rank already.
  }
}

/**
 * Maps the heap a second time. A fence may take a peer's pages out of the rank's own mapping for a moment, so what
 * peers lend is read through the second.
 */
async function mapAgain(heap: ArrayBufferLike, module: string): Promise<ArrayBufferLike> {
  const pages = heap.byteLength / WASM_PAGE_BYTES;
  const { buffer } = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  ((await import(module)) as { mapAgain: MapAgain }).mapAgain(heap, buffer);
  return buffer;
}

/** Runs until the rank closes the link. `tcp` is the transport, unless the rank has named a module. */
export async function serveProgress(given: unknown, memory: CarryingMemory, tcp: TransportPart): Promise<void> {
  const start = given as ThreadStart;
  const { shared, topology, ties, module } = start;
  const port = new RankPort(start.port as unknown as MessagePort);
  const words = new Int32Array(shared, 0, WORDS);
  process.on('exit', () => Atomics.store(words, Word.HasEnded, 1));
  const network = new JobNetwork(start.network as NetworkSetup);
  const outbox = new Outbox(shared, words, () => ring(ties!.doorbell));
  let transport: Transport;
  let closing: Promise<void> | undefined;
  let relay: StatusRelay | undefined;
  // Nothing else keeps the thread alive: its sockets and its wait for commands do not.
  const life = setInterval(() => undefined, 2 ** 30);
  const end = (last: FromThread): void => {
    network.close();
    clearInterval(life);
    port.tell(last);
    port.close();
  };
  const close = (drainMs: number): void => {
    relay?.close();
    relay = undefined;
    closing ??= transport.close(Math.max(drainMs, LEAST_DRAIN_MS)).then(() => {
      loop.stop();
      end({ closed: true });
      Atomics.store(words, Word.HasEnded, 1);
      Atomics.notify(words, Word.Settled);
    });
  };
  const commands = new Commands(start.group.rank, shared, words, memory, outbox, {
    bufferOf: (serial) => port.bufferOf(serial),
    flushed: () => closing ?? turn().then(() => turn()),
    close,
    startRelay(world): void {
      relay = new StatusRelay(world, { ...start.group, localRanks: topology.localRanks }, transport);
    },
    relay: (from, note) => relay?.receive(from, note),
  });
  void port.givenUp.then(() => network.breakAll());
  try {
    const part = module === undefined ? tcp : ((await import(module)) as { transport: TransportPart }).transport;
    const group = { ...start.group, network, exchange: port.exchange, hasExited: () => false };
    const second = ties?.module === undefined ? undefined : await mapAgain(memory.heap.memory.buffer, ties.module);
    transport = await part.open(group, topology, commands);
    if (ties !== undefined) transport.shareHeap?.(memory.heap, topology.localRanks, second);
  } catch (thrown) {
    return end(failureOf(thrown));
  }
  commands.start(transport);
  const loop = new Loop(words, commands, outbox, transport, topology.isCrowded);
  outbox.onNews = loop.resume;
  // A rank that blocks, or loops on `done`, would never get the worker's `error` event.
  process.on('uncaughtExceptionMonitor', (cause) => reportCrash(start.group, cause, commands.gone.bind(commands)));
  void port.givenUp.then(() => close(0));
  port.tell({ opened: transport.details });
  loop.resume();
}
