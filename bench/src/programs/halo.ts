/**
 * One rank of a periodic halo with 26 neighbours, on a cube of cells for each rank. A step writes each cache line of the two
 * faces that go to other ranks, exchanges, and reads each line of those that came. peers/mpi_grid.c does the same.
 * The kind is `grid` or `messages`.
 */
import { init } from '@tutti/core';
import { byMessages } from './halo-by-messages.js';
import { fill, SIDE, STEPS, timePasses } from './passes.js';

const LINE = 8;

const comm = await init();
const u = await comm.grid('f64', [SIDE * comm.size, SIDE, SIDE], { ghosts: 1, periodic: true, ranks: [0, 1, 1] });
const exchange = process.argv[2] === 'grid' ? (): Promise<void> => u.exchange() : byMessages(comm, u);
fill(u.local, comm.rank);

function write(cells: Float64Array, first: number, last: number, row: number, side: number, value: number): void {
  for (let j = 0; j < side; j++)
    for (let i = j * row, end = i + side; i < end; i += LINE) {
      cells[first + i] = value;
      cells[last + i] = value;
    }
}

function read(cells: Float64Array, first: number, last: number, row: number, side: number): number {
  let sum = 0;
  for (let j = 0; j < side; j++)
    for (let i = j * row, end = i + side; i < end; i += LINE) sum += cells[first + i] + cells[last + i];
  return sum;
}

await timePasses(comm, u.local, async () => {
  const { local, offset, strides } = u;
  const [plane, row] = strides;
  let sum = 0;
  for (let step = 0; step < STEPS; step++) {
    write(local, offset, offset + (SIDE - 1) * plane, row, SIDE, (step % 5) + comm.rank);
    await exchange();
    sum += read(local, offset - plane, offset + SIDE * plane, row, SIDE);
  }
  return sum;
});
