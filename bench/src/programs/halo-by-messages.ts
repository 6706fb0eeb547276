/** A halo as a program ported from MPI would exchange it: packed by hand, with 26 sends and 26 receives. */
import type { Communicator, Grid } from '@tutti/core';

interface Box {
  readonly start: number;
  readonly counts: readonly number[];
  readonly peer: number;
  readonly buffer: Float64Array;
}

function pack({ start, counts, buffer }: Box, cells: Float64Array, plane: number, row: number): void {
  const planes = counts[0];
  const rows = counts[1];
  const run = counts[2];
  for (let k = 0, to = 0; k < planes; k++)
    for (let j = 0; j < rows; j++)
      for (let at = start + k * plane + j * row, end = at + run; at < end; at++) buffer[to++] = cells[at];
}

function unpack({ start, counts, buffer }: Box, cells: Float64Array, plane: number, row: number): void {
  const planes = counts[0];
  const rows = counts[1];
  const run = counts[2];
  for (let k = 0, from = 0; k < planes; k++)
    for (let j = 0; j < rows; j++)
      for (let at = start + k * plane + j * row, end = at + run; at < end; at++) cells[at] = buffer[from++];
}

/** The grid only lends its memory and its shape. The ranks lie along its first axis. */
export function byMessages(comm: Communicator, { local, shape, strides, offset }: Grid<'f64'>): () => Promise<void> {
  const [plane, row] = strides;
  const [side] = shape;
  const directions = Array.from({ length: 27 }, (_, code) =>
    [9, 3, 1].map((digit) => (Math.floor(code / digit) % 3) - 1),
  ).toSpliced(13, 1);
  const boxes = (sign: number, firstOf: (step: number) => number): Box[] =>
    directions.map((steps) => {
      const counts = steps.map((step) => (step === 0 ? side : 1));
      const start = steps.reduce((at, step, axis) => at + firstOf(step) * strides[axis], offset);
      const peer = (comm.rank + sign * steps[0] + comm.size) % comm.size;
      return { start, counts, peer, buffer: comm.alloc('f64', counts[0] * counts[1] * counts[2]) };
    });
  const sends = boxes(1, (step) => (step > 0 ? side - 1 : 0));
  const receives = boxes(-1, (step) => (step > 0 ? -1 : step < 0 ? side : 0));
  return async () => {
    const handles: Promise<unknown>[] = receives.map(({ buffer, peer }, tag) => comm.recv(buffer, { from: peer, tag }));
    sends.forEach((box, tag) => {
      pack(box, local, plane, row);
      handles.push(comm.send(box.buffer, { to: box.peer, tag }));
    });
    await Promise.all(handles);
    for (const box of receives) unpack(box, local, plane, row);
  };
}
