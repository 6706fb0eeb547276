/**
 * `--pattern step` imitates a real program: a cycle of differing calls, or turns, on data that was just written and is
 * then read.
 */
import type { TypedArray } from '@tutti/core';

const LINE_BYTES = 64;
/** Turns shorten a block by a few elements only if it has at least this many, so that its size stays about the same. */
export const VARIED_COUNT = 256;

export const turnsFor = (bytes: number): number => (bytes > 2 ** 20 ? 2 : 8);

export interface Turn {
  readonly data: TypedArray;
  readonly out: TypedArray;
  readonly call: () => Promise<unknown>;
}

const bytesOf = ({ buffer, byteOffset, byteLength }: TypedArray): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

/** Rewrites one byte of each cache line with its own value. That dirties the line and keeps the data. */
function produce(bytes: Uint8Array): void {
  for (let i = 0; i < bytes.length; i += LINE_BYTES) bytes[i] |= 0;
}

function consume(bytes: Uint8Array): number {
  let all = 0;
  for (let i = 0; i < bytes.length; i += LINE_BYTES) all |= bytes[i];
  return all;
}

/** A function that reads the last turn's output, writes the next one's input, and makes its call. */
export function stepThrough(turns: readonly Turn[]): () => Promise<unknown> {
  const inputs = turns.map(({ data }) => bytesOf(data));
  const outputs = turns.map(({ out }) => bytesOf(out));
  const sink = new Uint8Array(1);
  let turn = 0;
  return () => {
    sink[0] = consume(outputs[turn]);
    turn = (turn + 1) % turns.length;
    produce(inputs[turn]);
    return turns[turn].call();
  };
}
