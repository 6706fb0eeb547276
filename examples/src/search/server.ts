/**
 * An HTTP search service whose index is sharded over a pool. It sheds the load that it cannot queue, and on Ctrl-C it finishes
 * the requests that are under way. Start it by node examples/dist/search/server.js [port], and then:
 *
 *   curl 'localhost:8080/?q=golden+violin&k=3'              the best three documents
 *   curl 'localhost:8080/scan?q=golden+violin&least=0.6'    every document with that score, a line each, as it is found
 */
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { spawn, type TuttiError } from '@tutti/core';
import { DOCUMENTS, embed } from './corpus.js';

const REQUEST_MS = 30_000;

const pool = await spawn<typeof import('./shard.js')>(new URL('./shard.js', import.meta.url), {
  ranks: 3,
  restarts: 3,
  concurrency: 16,
  maxQueue: 16,
  data: DOCUMENTS,
});

function reply(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

/** A slow client pauses the shards' generators, so its hits never pile up in memory. */
async function scan(response: ServerResponse, query: Float32Array, least: number, signal: AbortSignal): Promise<void> {
  const calls = pool.with({ signal, timeoutMs: REQUEST_MS });
  response.setHeader('content-type', 'application/x-ndjson');
  const send = async (rank: number): Promise<void> => {
    for await (const hit of calls.at(rank).scan(query, least)) {
      if (response.writableEnded) break;
      if (!response.write(`${JSON.stringify(hit)}\n`)) await once(response, 'drain', { signal });
    }
  };
  await Promise.all(Array.from({ length: pool.size }, (_, rank) => send(rank)));
  response.end();
}

async function answer(url: string, response: ServerResponse, signal: AbortSignal): Promise<void> {
  const [path, search] = url.split('?');
  const parameters = new URLSearchParams(search);
  const text = parameters.get('q');
  const k = Number(parameters.get('k') ?? 10);
  const least = Number(parameters.get('least') ?? 0.5);
  if (!text || !Number.isInteger(k) || k < 1 || k > 100 || Number.isNaN(least))
    return reply(response, 400, { error: 'Give a text q, and a k from 1 to 100 or a least score.' });
  if (path === '/scan') return scan(response, embed(text), least, signal);
  const [hits] = await pool.with({ signal, timeoutMs: REQUEST_MS }).all.search(embed(text), k);
  reply(response, 200, hits);
}

const server = createServer(({ url = '' }, response) => {
  // A client that hangs up cancels its own calls, and no other.
  const closed = new AbortController();
  response.on('close', () => {
    closed.abort();
    if (!server.listening) server.closeIdleConnections();
  });
  answer(url, response, closed.signal).catch(({ code }: TuttiError) => {
    // A stream that has begun can report a failure only by breaking off. A full pool gives ERR_OUT_OF_MEMORY, and so 503.
    if (response.headersSent) response.destroy();
    else reply(response, code === 'ERR_REMOTE' ? 500 : 503, { error: code });
  });
});

server.listen(Number(process.argv[2] ?? 8080), '127.0.0.1', () =>
  console.log(JSON.stringify({ documents: DOCUMENTS, port: (server.address() as AddressInfo).port })),
);

function shutDown(): void {
  server.close(() => void pool.close());
  // A client that has stopped reading must not keep the server running.
  setTimeout(() => server.closeAllConnections(), REQUEST_MS).unref();
}

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, shutDown);
