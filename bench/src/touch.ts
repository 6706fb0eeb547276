/** What a program does to its arrays between calls, at its cheapest: it writes or reads one element of each cache line. */
const LINE = 16;

export function produce(data: Float32Array, value: number): void {
  for (let i = 0; i < data.length; i += LINE) data[i] = value;
}

/** Reads one element of each cache line, and counts those that are above `least`. */
export function consume(data: Float32Array, least: number): number {
  let count = 0;
  for (let i = 0; i < data.length; i += LINE) count += Number(data[i] > least);
  return count;
}
