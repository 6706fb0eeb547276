/**
 * Starts a rank's progress thread, and has it open a transport. The rank makes the group's exchanges on the thread's
 * behalf.
 */
import type { Group } from '../../backend/group.js';
import type { LinkEvents } from '../../backend/link.js';
import type {
  CarryingMemory,
  HeapTies,
  SharedNetwork,
  StartThread,
  Topology,
  TransportPart,
} from '../../backend/parts.js';
import { fromRecord, TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import { reportCrash } from './crash.js';
import type { FromThread, ThreadStart, ToThread } from './protocol.js';
import { TransportThread } from './transport-thread.js';

/** What a progress thread needs of the rest of the link. */
export interface ThreadHost {
  readonly start: StartThread;
  readonly memory: CarryingMemory;
  readonly ties: HeapTies | undefined;
}

export function openInThread(
  { start, memory, ties }: ThreadHost,
  { module }: TransportPart,
  group: Group,
  topology: Topology,
  events: LinkEvents,
): Promise<TransportThread> {
  const { port1: port, port2 } = new MessageChannel();
  const tell = (message: ToThread): void => port.postMessage(message);
  let onClosed = (): void => undefined;
  const closed = new Promise<void>((resolve) => {
    onClosed = resolve;
  });
  // A port keeps the process alive only while it has a listener.
  const thread = new TransportThread(memory, port, events, () => {
    port.onmessage = onClosed;
    return closed.finally(() => port.close());
  });

  return new Promise<TransportThread>((resolve, reject) => {
    let isOpen = false;
    const giveUp = (error: Error): void => {
      if (isOpen) return;
      tell({ stop: true });
      port.close();
      thread.forget();
      reject(error);
    };
    const crashed = (cause: unknown): void => {
      giveUp(new TuttiError('ERR_NO_BACKEND', `the progress thread could not start: ${messageOf(cause)}`, { cause }));
      thread.forget();
      onClosed();
      // The thread reports what it throws, but cannot report that it has run out of memory.
      if (isOpen) reportCrash(group, cause, events.gone.bind(events));
    };
    port.onmessage = ({ data }: MessageEvent<FromThread>): void => {
      if ('exchange' in data) group.exchange(data.exchange).then((values) => tell({ values }), giveUp);
      else if ('failed' in data) giveUp(fromRecord(data.failed));
      else if ('opened' in data) {
        isOpen = true;
        port.onmessage = null;
        thread.details = data.opened;
        resolve(thread);
      }
    };
    const { rank, size, localRank, placement, gpu, automatic, neighbours } = group;
    const network = (group.network as SharedNetwork).share(() => {
      giveUp(new TuttiError('ERR_RENDEZVOUS', 'the link was given up.'));
      void thread.close(0);
    });
    const plain = { rank, size, localRank, placement, gpu, automatic, neighbours };
    const data: ThreadStart = { shared: thread.shared, port: port2, group: plain, network, topology, module, ties };
    start(memory, data, crashed);
  });
}
