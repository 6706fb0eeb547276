import { init, type Ticket } from '@tutti/core';
import { Strip } from './strip.js';
import { firstRow, measureBandwidth, pixelCounts, STEPS_PER_FRAME, WIDTH } from './world.js';

async function simulate(ticket: Ticket): Promise<void> {
  const comm = await init({ ticket, timeoutMs: Infinity });
  await measureBandwidth(comm);
  const index = comm.rank - 1;
  const workers = comm.size - 1;
  const above = 1 + ((index + workers - 1) % workers);
  const below = 1 + ((index + 1) % workers);
  const counts = pixelCounts(comm.size);
  const strip = new Strip(firstRow(index, workers), counts[comm.rank] / WIDTH);
  const shades = comm.alloc('u8', counts[comm.rank]);

  for (;;) {
    for (const [x, y] of await comm.broadcastObject<number[][]>(undefined, { root: 0 })) strip.seed(x, y);
    for (let step = 0; step < STEPS_PER_FRAME; step++) {
      await comm.sendRecv(strip.row(0), strip.row(strip.rows), { to: above, from: below });
      await comm.sendRecv(strip.row(strip.rows - 1), strip.row(-1), { to: below, from: above });
      strip.step();
    }
    strip.draw(shades);
    await comm.gather(shades, { root: 0, counts });
    await comm.allReduce(comm.stats().bytesSent);
  }
}

onmessage = ({ data }: MessageEvent<Ticket>): Promise<void> => simulate(data);
