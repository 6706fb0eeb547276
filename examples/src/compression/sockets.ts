/** Counts what this process writes to its sockets, with the headers of its frames. Import it before `init` opens any. */
import { subscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import type { Communicator } from '@tutti/core';

const sockets = new Set<Socket>();
for (const channel of ['net.client.socket', 'net.server.socket'])
  subscribe(channel, (message) => void sockets.add((message as { socket: Socket }).socket));

const written = (): number => [...sockets].reduce((sum, socket) => sum + socket.bytesWritten, 0);

/** The bytes that the mean rank writes during `work`. The closing barrier is counted, since it sees the last ones out. */
export async function socketBytes(comm: Communicator, work: () => Promise<void>): Promise<number> {
  await comm.barrier();
  const before = written();
  await work();
  await comm.barrier();
  return comm.allReduce(written() - before, { op: 'avg' });
}
