/** A thread that marks a group's ranks as they end. No rank could do it: any of them may be blocked or computing. */
import { workerData, type MessagePort } from 'node:worker_threads';
import { ThreadTable } from '../ticket-parts.js';

const { threadTable, exitPorts } = workerData as { threadTable: SharedArrayBuffer; exitPorts: MessagePort[] };
exitPorts.forEach((port, rank) => {
  port.on('close', () => new ThreadTable(threadTable).markExited(rank));
  // A port reports its closing only while something listens for messages.
  port.on('message', () => undefined);
});
