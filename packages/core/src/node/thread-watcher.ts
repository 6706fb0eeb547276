/** A thread that marks a group's ranks as they end. No rank could do it: any of them may be blocked or computing. */
import { workerData, type MessagePort } from 'node:worker_threads';
import { Roster } from '../start/ticket-parts.js';

const { roster, lifelines } = workerData as { roster: SharedArrayBuffer; lifelines: MessagePort[] };
lifelines.forEach((port, rank) => {
  port.on('close', () => new Roster(roster).markExited(rank));
  // A port reports its closing only while something listens for messages.
  port.on('message', () => undefined);
});
