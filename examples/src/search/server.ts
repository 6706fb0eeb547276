/**
 * An HTTP search service whose index is sharded over a pool.
 * node examples/dist/search/server.js [port], then curl 'localhost:8080/?q=golden+violin&k=3'
 */
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { spawn, type TuttiError } from '@tutti/core';
import { DOCUMENTS, embed } from './corpus.js';

const shard = new URL('./shard.js', import.meta.url);
const pool = await spawn<typeof import('./shard.js')>(shard, { ranks: 3, restarts: 3, data: DOCUMENTS });

function reply(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

const server = createServer(({ url = '' }, response) => {
  const parameters = new URLSearchParams(url.split('?')[1]);
  const [query, k] = [parameters.get('q'), Number(parameters.get('k') ?? 10)];
  if (!query || !Number.isInteger(k) || k < 1 || k > 100)
    return reply(response, 400, { error: 'Give a text q, and a k from 1 to 100.' });
  // A client that hangs up cancels its own search, and no other.
  const hungUp = new AbortController();
  response.on('close', () => hungUp.abort());
  pool
    .with({ signal: hungUp.signal, timeoutMs: 10_000 })
    .all.search(embed(query), k)
    .then(
      ([hits]) => reply(response, 200, hits),
      ({ code }: TuttiError) => reply(response, code === 'ERR_REMOTE' ? 500 : 503, { error: code }),
    );
});

server.listen(Number(process.argv[2] ?? 8080), '127.0.0.1', () =>
  console.log(JSON.stringify({ documents: DOCUMENTS, port: (server.address() as AddressInfo).port })),
);
process.once('SIGTERM', () => server.close(() => void pool.close()));
