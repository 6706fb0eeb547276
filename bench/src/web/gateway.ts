/** An allreduce between a page and a Node rank, beside an exchange of the same bytes on a bare WebSocket. */
import { fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import type { Server } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { attachGateway } from '@tutti/web';
import { WebSocketServer, type WebSocket } from 'ws';
import { median, rounded } from '../running.js';
import { inChromium } from './chromium.js';
import { BareSide, type Exchanges } from './gateway-calls.js';
import type { Samples } from './gateway-page.js';
import type { Request } from './webgpu-page.js';

function serveBare(socket: WebSocket): void {
  const side = new BareSide((piece) => socket.send(piece));
  socket.on('message', (data: Buffer, isBinary) =>
    isBinary ? side.received(data.length) : void side.exchange(JSON.parse(data.toString()) as Exchanges),
  );
}

export async function compareGateway({ sizes, rounds }: Request): Promise<object[]> {
  const folder = mkdtempSync(join(tmpdir(), 'tutti-bench-'));
  const rendezvous = pathToFileURL(join(folder, 'job')).href;
  const rank = fork(new URL('./gateway-rank.js', import.meta.url), [rendezvous]);
  const attach = (server: Server): void => {
    const bare = new WebSocketServer({ noServer: true, maxPayload: 0 });
    attachGateway(server, { rendezvous, admit: () => true });
    server.on('upgrade', (request, socket, head) => {
      if (request.url === '/bare') bare.handleUpgrade(request, socket, head, serveBare);
    });
  };
  try {
    const all = await inChromium<Samples[]>(new URL('./gateway-page.js', import.meta.url), { sizes, rounds }, attach);
    return all.map(({ bytes, tutti, bare }) => {
      const [tuttiMs, bareMs] = [median(tutti), Math.min(...bare.map(median))];
      return { bytes, tuttiMs: rounded(tuttiMs), bareMs: rounded(bareMs), ratio: rounded(tuttiMs / bareMs) };
    });
  } finally {
    rank.kill();
    rmSync(folder, { recursive: true, maxRetries: 5 });
  }
}
