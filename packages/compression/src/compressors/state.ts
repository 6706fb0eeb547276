/** The parts of a compressor that concern its state. */
import { TuttiError } from '@tutti/core';
import type { Compressor, Rounds, Step } from '../compressor.js';
import { pack, unpack } from '../saved-state.js';

type Saving = Pick<Compressor, 'name' | 'save' | 'restore'>;

/** For a compressor with no state. Its `restore` still checks that a checkpoint was made with the same settings. */
export function stateless(name: string): Saving {
  return {
    name,
    save: () => pack(name, new Uint8Array(0)),
    restore: (bytes) => void unpack(name, bytes, 0),
  };
}

export interface Stateful {
  readonly initial: Uint8Array;
  /** Throws if no step could have left this state. */
  validate(state: Uint8Array): void;
  /** Returns the next state, and leaves the given one as it is. */
  advance(step: Step, state: Uint8Array): Rounds<Uint8Array>;
}

export function stateful(name: string, machine: Stateful): Saving & Pick<Compressor, 'exchange'> {
  let state = machine.initial;
  let running = false;
  const checkIdle = (where: string, remedy: string): void => {
    if (running) throw new TuttiError('ERR_BUFFER_BUSY', `${where}: ${name} is in use by a pending call. ${remedy}.`);
  };
  return {
    name,
    *exchange(step) {
      checkIdle('allReduceCompressed', 'Make a compressor for each tensor on each rank');
      running = true;
      try {
        const next = yield* machine.advance(step, state);
        return () => {
          state = next;
        };
      } finally {
        running = false;
      }
    },
    save: () => pack(name, state),
    restore(bytes) {
      checkIdle('restore', 'Await its handle first');
      const saved = unpack(name, bytes, state.length);
      machine.validate(saved);
      state = saved;
    },
  };
}
