/** `@tutti/core/progress`: the life of a progress thread. The package that has the heap and TCP starts it. */
import { writeSync } from 'node:fs';
import { setImmediate as turn } from 'node:timers/promises';
import { receiveMessageOnPort, type MessagePort } from 'node:worker_threads';
import type { Group } from '../../backend/group.js';
import type { CarryingMemory, Transport, TransportPart } from '../../backend/parts.js';
import { toRecord, TuttiError } from '../../errors.js';
import {
  Word,
  WORDS,
  type FromThread,
  type SentBuffer,
  type ThreadStart,
  type ToThread,
} from '../../link/thread/protocol.js';
import { Commands } from '../../progress/commands.js';
import { Outbox } from '../../progress/outbox.js';
import { messageOf } from '../../wording.js';
import { JobNetwork, type NetworkSetup } from '../network/job-network.js';
import { Loop } from './loop.js';

/** Even a link that is closed at once gives its goodbye this long, as TLS takes turns of the event loop to write. */
const LEAST_LINGER_MS = 50;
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

/** Earlier buffers belong to commands for a communicator that had been cancelled. */
function takeBuffer(port: MessagePort, serial: number): Uint8Array {
  for (;;) {
    const sent = receiveMessageOnPort(port)!.message as SentBuffer;
    if (sent.serial === serial) return sent.array as Uint8Array;
  }
}

/** The world as the transport sees it. The rank makes each exchange. */
function groupOf({ group }: ThreadStart, port: MessagePort, network: JobNetwork): Group {
  let waiting: { resolve(values: never[]): void; reject(error: Error): void } | undefined;
  let stopped: Error | undefined;
  port.on('message', (message: ToThread) => {
    if ('values' in message) return waiting?.resolve(message.values as never[]);
    stopped = new Error('the link was given up');
    waiting?.reject(stopped);
    network.breakAll();
  });
  const exchange = <T>(value: T): Promise<T[]> =>
    new Promise((resolve, reject) => {
      if (stopped !== undefined) throw stopped;
      waiting = { resolve, reject };
      port.postMessage({ exchange: value } satisfies FromThread);
    });
  return { ...group, network, exchange, hasExited: () => false };
}

/** Runs until the rank closes the link. `tcp` is the transport, unless the rank has named a module. */
export async function serveProgress(given: unknown, memory: CarryingMemory, tcp: TransportPart): Promise<void> {
  const start = given as ThreadStart;
  const { shared, topology, doorbell, module } = start;
  const port = start.port as unknown as MessagePort;
  const words = new Int32Array(shared, 0, WORDS);
  process.on('exit', () => Atomics.store(words, Word.HasEnded, 1));
  const network = new JobNetwork(start.network as NetworkSetup);
  const outbox = new Outbox(shared, words, () => ring(doorbell!));
  let transport: Transport;
  let closing: Promise<void> | undefined;
  // Nothing else keeps the thread alive: its sockets and its wait for commands do not.
  const life = setInterval(() => undefined, 2 ** 30);
  const end = (last: FromThread): void => {
    network.close();
    clearInterval(life);
    port.postMessage(last);
    port.close();
  };
  const commands = new Commands(start.group.rank, shared, words, memory, outbox, {
    takeBuffer: (serial) => takeBuffer(port, serial),
    flushed: () => closing ?? turn().then(() => turn()),
    close(lingerMs): void {
      closing ??= transport.close(Math.max(lingerMs, LEAST_LINGER_MS)).then(() => {
        loop.stop();
        end({ closed: true });
        Atomics.store(words, Word.HasEnded, 1);
        Atomics.notify(words, Word.Settled);
      });
    },
  });
  try {
    const part = module === undefined ? tcp : ((await import(module)) as { transport: TransportPart }).transport;
    transport = await part.open(groupOf(start, port, network), topology, commands);
  } catch (thrown) {
    return end(failureOf(thrown));
  }
  port.removeAllListeners('message');
  commands.start(transport);
  const loop = new Loop(words, commands, outbox, transport, topology.isCrowded);
  outbox.onNews = loop.resume;
  port.postMessage({ opened: transport.details } satisfies FromThread);
  loop.resume();
}
