/** One rank of a square grid that is copied from blocks of rows to blocks of columns, and back. peers/mpi_grid.c does the same. */
import { init } from '@tutti/core';
import { fill, SIDE, STEPS, timePasses } from './passes.js';

const comm = await init();
const rows = await comm.grid('f64', [SIDE, SIDE], { ranks: [0, 1] });
const columns = await comm.grid('f64', [SIDE, SIDE], { ranks: [1, 0] });
for (const { local } of [rows, columns]) fill(local, comm.rank);

await timePasses(comm, rows.local, async () => {
  const { local } = columns;
  for (let step = 0; step < STEPS; step++) {
    await rows.copyTo(columns);
    local[(step * 7919) % local.length] += 1 + comm.rank;
    await columns.copyTo(rows);
  }
  return 0;
});
