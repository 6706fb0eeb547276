/** The page's side of the gateway's benchmark. */
import { init } from '@tutti/core';
import { gateway } from '@tutti/web';
import { allReducesOf, BareSide } from './gateway-calls.js';
import type { Request } from './webgpu-page.js';

/** The milliseconds of one call, in each round. The bare exchange has a list for each length of its messages. */
export interface Samples {
  readonly bytes: number;
  readonly tutti: number[];
  readonly bare: number[][];
}

/** A page's clock is coarse, so a sample has about this long a run of calls. */
const SAMPLE_MS = 300;
const PIECES = [2 ** 17, 2 ** 20, Infinity];

type Work = (calls: number) => Promise<void>;

async function timeEach(work: Work, calls: number): Promise<number> {
  const start = performance.now();
  await work(calls);
  return (performance.now() - start) / calls;
}

/** Warms the work up, and resolves to how many calls make a sample. */
async function callsFor(work: Work): Promise<number> {
  let calls = 2;
  while (calls * (await timeEach(work, calls)) < SAMPLE_MS) calls *= 2;
  return calls;
}

export default async function measure({ sizes, rounds }: Request): Promise<Samples[]> {
  const comm = await init({ join: gateway('/tutti') });
  const tell = (value: number): Promise<number> => comm.broadcast(value, { root: 1 });
  const socket = new WebSocket('/bare');
  const side = new BareSide((piece) => socket.send(piece));
  socket.binaryType = 'arraybuffer';
  socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>): void => side.received(data.byteLength);
  await new Promise((resolve) => socket.addEventListener('open', resolve));

  const all: Samples[] = [];
  for (const bytes of sizes) {
    await tell(bytes);
    const allReduces = allReducesOf(comm, bytes);
    const byTutti: Work = (calls) => tell(calls).then(() => allReduces(calls));
    const bare = [...new Set(PIECES.map((piece) => Math.min(piece, bytes)))].map((pieceBytes): Work => (calls) => {
      socket.send(JSON.stringify({ bytes, pieceBytes, calls }));
      return side.exchange({ bytes, pieceBytes, calls });
    });
    const ways: { work: Work; calls: number; times: number[] }[] = [];
    for (const work of [byTutti, ...bare]) ways.push({ work, calls: await callsFor(work), times: [] });
    for (let round = 0; round < rounds; round++)
      for (const { work, calls, times } of ways) times.push(await timeEach(work, calls));
    all.push({ bytes, tutti: ways[0].times, bare: ways.slice(1).map(({ times }) => times) });
    await tell(0);
  }
  await tell(0);
  await comm.close();
  return all;
}
