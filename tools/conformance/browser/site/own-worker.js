// A worker that the page manages itself, and gives a ticket.
import { tour } from '@tutti/conformance/internal';
import { init } from '@tutti/core';

self.onmessage = async ({ data: { ticket, idle, withoutWaitAsync, withoutLocks } }) => {
  if (withoutWaitAsync) Atomics.waitAsync = undefined;
  if (withoutLocks) Object.defineProperty(navigator, 'locks', { value: undefined });
  const comm = await init({ ticket });
  if (idle) return;
  await tour(comm);
  await comm.close();
  postMessage(comm.capabilities.blocking);
};
