// A state that follows from its step alone, whatever the number of ranks, and the check of a loaded one.
import { deepStrictEqual, ok } from 'node:assert';
import { loadCheckpoint, sharded } from '@tutti/checkpoint';
import { blank, expectedIn, filled, sameBytes, sequence } from '../cells.js';

const LENGTH = 600_000;

export const makeField = (comm) => comm.grid('f64', [301, 403], { ghosts: 1 });

function partOf({ rank, size }, step) {
  const block = Math.ceil(LENGTH / size);
  return sequence(Float32Array, Math.min(block, LENGTH - rank * block), step, rank * block);
}

export const stateAt = (comm, field, step) => ({
  step,
  weights: sequence(Int32Array, LENGTH, step),
  part: sharded(partOf(comm, step)),
  field: filled(field, step),
});

/** Resolves to the step of a checkpoint once all its cells have been checked, and to 0 if there is none. */
export async function loadStep(comm, path, field) {
  const state = await loadCheckpoint(comm, path, { field: blank(field) });
  if (state === undefined) return 0;
  const { step } = state;
  deepStrictEqual(Object.keys(state), ['step', 'weights', 'part', 'field']);
  ok(sameBytes(state.weights, sequence(Int32Array, LENGTH, step)), 'weights');
  ok(sameBytes(state.part, partOf(comm, step)), 'part');
  ok(sameBytes(field.local, expectedIn(field, step)), 'field');
  return step;
}
