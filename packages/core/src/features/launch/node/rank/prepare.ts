/** Makes a rank's thread or process behave as a program expects of plain `node`. */
import { isMainThread, workerData } from 'node:worker_threads';
import { sendUncaughtErrors, writeChannel } from '../channel.js';
import type { Setup } from '../job.js';
import type { ThreadData } from '../threads.js';
import { linkProcess } from '../../../../membership/node/launcher-link.js';
import { blockOnPipes, imitateTerminals, readInput, sendOutput } from './streams.js';
import { registerTsx } from './typescript.js';

export const thread = (workerData as Partial<ThreadData> | null | undefined)?.tutti;

/** A worker or process that the rank starts inherits the prelude. It is no rank, and gets only the loader. */
export async function prepare(): Promise<Partial<Setup>> {
  const setup = JSON.parse(process.env.TUTTI_LAUNCHER_SETUP ?? '{}') as Partial<Setup>;
  const isProcess = isMainThread && process.env.TUTTI_LAUNCHER_PID !== undefined;
  delete process.env.TUTTI_LAUNCHER_PID;
  if (isProcess) blockOnPipes();
  const { channel } = setup;
  if (isProcess && channel !== undefined) {
    sendUncaughtErrors(channel);
    linkProcess((news) => void writeChannel(channel, { news }));
  }
  if (thread !== undefined) sendOutput(thread);
  if (thread?.ticket.rank === 0) readInput();
  if (isProcess || thread !== undefined) imitateTerminals(setup.terminals ?? {});
  if (setup.tsx !== undefined) await registerTsx(setup.tsx);
  return setup;
}
