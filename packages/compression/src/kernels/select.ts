/**
 * Finds the entries of largest magnitude, in one pass. A sample sets a threshold, `bar`, that a few more entries than
 * are wanted will pass. If too many pass, the candidates are cut down and the threshold rises. If too few do, the pass
 * is made again with none. Each cut takes linear time and follows as many new candidates, so any input takes linear
 * time.
 */
import type { Floats } from '../compressor.js';
import { floatsIn } from '../floats.js';
import { uniform } from '../random.js';
import { eachTile, reserve, TILE, TILE_BYTES } from './workspace.js';

/** The size of `Selection` in select.hpp. */
const SELECTION_BYTES = 8 + 4 * 2048;
/** Candidates must fit in 32-bit addresses. */
export const MAX_SELECTED = 2 ** 27;

function sampleLength(length: number): number {
  return length <= TILE / 2 ? 0 : Math.min(Math.max(length >>> 9, 512), TILE);
}

/**
 * Takes one value from each equal stretch, at a position that varies, so that no period of the data lines up with the
 * sample.
 */
function drawSample(values: Floats, sample: Floats): void {
  const stretch = values.length / sample.length;
  for (let i = 0; i < sample.length; i++) sample[i] = values[Math.floor((i + uniform(0, i)) * stretch)];
}

/** Fills `kept` and `indices`, in the order of the indices. Ties go to the lower index, and NaN is the largest. */
export function selectLargest(values: Floats, kept: Floats, indices: Uint32Array): void {
  const { length, BYTES_PER_ELEMENT: width } = values;
  const wanted = kept.length;
  const limit = Math.min(length, 2 * wanted + TILE);
  // A tile may add all of its entries, and the kernel writes one element past the last.
  const room = limit + TILE + 1;
  const regions = [SELECTION_BYTES, TILE_BYTES, room * width, room * 4];
  const [space, kernels, selection, tile, candidates, candidateIndices] = reserve(values, ...regions);

  function pass(sampled: number): boolean {
    const expected = (sampled * wanted) / length;
    drawSample(values, floatsIn(space.view(candidates, sampled * width), width));
    // With four standard deviations to spare, the bar is too high about once in 10,000 calls.
    kernels.guessBar(selection, candidates, sampled, Math.ceil(expected + 4 * Math.sqrt(expected) + 3));
    let held = 0;
    eachTile(length, (from, count) => {
      space.load(tile, values, from, count);
      held = kernels.collect(selection, candidates, candidateIndices, held, tile, count, from);
      if (held <= limit) return;
      kernels.cut(selection, candidates, candidateIndices, held, wanted);
      held = wanted;
    });
    if (held > wanted) kernels.cut(selection, candidates, candidateIndices, held, wanted);
    return held >= wanted;
  }

  if (!pass(sampleLength(length))) pass(0);
  space.store(candidates, kept);
  space.store(candidateIndices, indices);
}
