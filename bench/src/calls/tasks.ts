/** What the pools run. Tutti passes a communicator first, and Piscina and Tinypool only the argument. */
import { transfer } from '@tutti/core';
import { move } from 'piscina';
import { Tinypool } from 'tinypool';

export function empty(): void {}

export const lastOf = (_: unknown, data: Float32Array): number => data[data.length - 1];
export const lastOfTask = (data: Float32Array): number => data[data.length - 1];

export function blockTask(ms: number): void {
  const end = performance.now() + ms;
  while (performance.now() < end);
}

export const block = (_: unknown, ms: number): void => blockTask(ms);

function touch(data: Float32Array): Float32Array {
  data[0]++;
  return data;
}

export const bounce = (_: unknown, data: Float32Array): Float32Array => transfer(touch(data), [data.buffer]);

export const bounceInPiscina = (data: Float32Array): unknown => move(touch(data));
export const bounceInTinypool = (data: Float32Array): unknown => Tinypool.move(touch(data));

export function* hits(_: unknown, count: number): Generator<{ id: number; score: number }> {
  for (let id = 0; id < count; id++) yield { id, score: id / count };
}
