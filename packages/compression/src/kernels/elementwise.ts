/** Arithmetic on whole arrays of one length, and conversion to and from the bits of narrow floats. */
import type { NarrowDType, TypedArray } from '@tutti/core';
import type { Floats } from '../compressor.js';
import { bytesOf } from '../floats.js';
import { eachTile, reserve, TILE_BYTES } from './workspace.js';

/** `target = base + factor * source` */
export function addScaled(target: Floats, base: Floats, source: Floats, factor: number): void {
  const [space, kernels, sum, term] = reserve(target, TILE_BYTES, TILE_BYTES);
  eachTile(target.length, (from, count) => {
    space.load(sum, base, from, count);
    space.load(term, source, from, count);
    kernels.addScaled(sum, term, count, factor);
    space.store(sum, target, from, count);
  });
}

export function divide(values: Floats, divisor: number): void {
  if (divisor === 1) return;
  const [space, kernels, tile] = reserve(values, TILE_BYTES);
  eachTile(values.length, (from, count) => {
    space.load(tile, values, from, count);
    kernels.divide(tile, count, divisor);
    space.store(tile, values, from, count);
  });
}

export function allFinite(values: Floats): boolean {
  const [space, kernels, tile] = reserve(values, TILE_BYTES);
  let finite = true;
  eachTile(values.length, (from, count) => {
    space.loadPadded(tile, values, from, count, 4);
    if (kernels.scrub(tile, count)) finite = false;
  });
  return finite;
}

/**
 * Copies, with a zero for each NaN and infinity. `zeroSource` clears the source in the same pass, while it is cached.
 */
export function copyFinite(target: Floats, source: Floats, zeroSource: boolean): void {
  const [space, kernels, tile] = reserve(source, TILE_BYTES);
  eachTile(source.length, (from, count) => {
    space.load(tile, source, from, count);
    if (zeroSource) bytesOf(source, from, count).fill(0);
    kernels.scrub(tile, count);
    space.store(tile, target, from, count);
  });
}

export function narrow(dtype: NarrowDType, bits: TypedArray, values: Floats): void {
  const [space, kernels, tile, codes] = reserve(values, TILE_BYTES, TILE_BYTES);
  const kernel = kernels[`to_${dtype}`];
  eachTile(values.length, (from, count) => {
    space.load(tile, values, from, count);
    kernel(codes, tile, count);
    space.store(codes, bits, from, count);
  });
}

/** `target += sign * bits` */
export function addWidened(dtype: NarrowDType, target: Floats, bits: TypedArray, sign: number): void {
  const [space, kernels, tile, codes] = reserve(target, TILE_BYTES, TILE_BYTES);
  const kernel = kernels[`add_${dtype}`];
  eachTile(target.length, (from, count) => {
    space.load(tile, target, from, count);
    space.load(codes, bits, from, count);
    kernel(tile, codes, count, sign);
    space.store(tile, target, from, count);
  });
}
