/**
 * `saveState` and `restoreState`. Users store these states, so a change to their form needs a new version, unless it
 * only adds a field that a reader can do without.
 */
import { assign, invalid, isPlainObject } from '../tensors.js';
import { accumulationOf } from './accumulation.js';
import { misfitOfFields } from './optimizer-fit.js';
import { isStoredOptimizer, loadOptimizer, outlineOf, storeOptimizer, type StoredOptimizer } from './optimizer.js';
import { isStoredTensor, store, typeOf, valuesOf, type StoredTensor } from './stored-tensor.js';
import { targetOf, type StateOwners, type Target } from './target.js';

const FORMAT = 'tutti-tfjs-state';
const VERSION = 1;

/**
 * What `saveState` returns. It is made of plain objects and typed arrays, with no tensors and none of the names that
 * TensorFlow.js generates.
 */
export interface SavedState {
  /** Marks the object as a saved state. */
  readonly format: 'tutti-tfjs-state';
  /** The version of its format. */
  readonly version: number;
}

export interface StoredState extends SavedState {
  readonly weights: readonly (StoredTensor & { readonly key: string })[];
  readonly optimizer: StoredOptimizer | null;
  readonly trained: readonly number[] | null;
  /** The optimizer's `outlineOf`. Version 1 does not require it. */
  readonly outline?: readonly string[];
}

export function storeState({ weights, optimizer, trained }: Target): StoredState {
  const stored = optimizer === undefined ? null : storeOptimizer(optimizer);
  return {
    format: FORMAT,
    version: VERSION,
    weights: weights.map(({ key, value }) => ({ key, ...store(value) })),
    optimizer: stored,
    trained: trained ?? null,
    ...(stored && { outline: outlineOf(stored) }),
  };
}

/** Copies a state into its target. The caller has checked that it fits. */
export function loadState({ weights, optimizer, trained = [] }: Target, state: StoredState): void {
  weights.forEach(({ value }, i) => assign(value, valuesOf(state.weights[i])));
  const names = trained.map((i) => weights[i].value.name);
  if (optimizer !== undefined) loadOptimizer(optimizer, state.optimizer!, names);
}

function checkForm(saved: unknown): StoredState {
  if (!isPlainObject(saved) || saved.format !== FORMAT)
    throw invalid('restoreState: `saved` must be what saveState gave.');
  const { version, weights, optimizer, trained, outline } = saved;
  if (version !== VERSION)
    throw invalid(
      `restoreState: \`saved\` has version ${String(version)} of the format, but this @tutti/tfjs reads only ` +
        `version ${VERSION}. Use the release that saved it, or a later one.`,
    );
  const isWhole =
    Array.isArray(weights) &&
    Array.from(weights).every(isStoredTensor) &&
    (optimizer === null || isStoredOptimizer(optimizer)) &&
    (trained === null || Array.isArray(trained)) &&
    (outline === undefined || Array.isArray(outline));
  if (isWhole) return saved as unknown as StoredState;
  throw invalid(
    'restoreState: `saved` is damaged. Its typed arrays do not survive JSON: store it by v8.serialize or in IndexedDB.',
  );
}

function misfitOfWeights({ weights }: Target, state: StoredState): string | undefined {
  if (state.weights.length !== weights.length)
    return `it has ${state.weights.length} weights, and the model ${weights.length}`;
  for (const [i, { key, path, value }] of weights.entries()) {
    const stored = state.weights[i];
    if (stored.key !== key) return `it has the weight '${stored.key}' in place of \`${path}\``;
    if (typeOf(stored) !== typeOf(value)) return `it has ${typeOf(stored)} for \`${path}\`, which is ${typeOf(value)}`;
  }
  return undefined;
}

function damageTo(stored: StoredOptimizer, outline: readonly string[] | undefined): string | undefined {
  const found = outlineOf(stored);
  const odd = outline === undefined ? -1 : found.findIndex((line, i) => line !== outline[i]);
  return odd < 0
    ? undefined
    : `its optimizer is damaged. It was saved with (${outline![odd]}), and has (${found[odd]})`;
}

function misfitOfOptimizer({ weights, optimizer, trained }: Target, state: StoredState): string | undefined {
  const stored = state.optimizer;
  if (optimizer === undefined) return stored ? `it has an optimizer, ${stored.kind}, but none is given` : undefined;
  if (stored === null) return 'it has no optimizer';
  const hasSlots = Object.values(stored.slots).some((list) => list.length > 0);
  if (stored.kind === optimizer.kind && hasSlots && trained && state.trained && trained.join() !== state.trained.join())
    return 'its optimizer trained other weights. Freeze the same layers before `compile`';
  const types = trained?.map((i) => typeOf(weights[i].value));
  const expected = { trained: types, isComplete: state.outline !== undefined };
  return misfitOfFields(optimizer, stored, expected) ?? damageTo(stored, state.outline);
}

/**
 * A copy of the weights and of the optimizer's whole state, which `structuredClone` and `broadcastObject` take. It
 * throws between the batches of one update, since it could not hold the other ranks' accumulated gradients.
 */
export function saveState(owners: StateOwners): SavedState {
  const target = targetOf('saveState', owners);
  const batches = accumulationOf(owners)?.batches ?? 0;
  if (batches > 0 && target.optimizer !== undefined)
    throw invalid(
      `saveState: the model has accumulated ${batches} batch${batches > 1 ? 'es' : ''} for its next update, which a ` +
        "saved state would lose. Save at an epoch's end, or after a multiple of `accumulate` batches. With " +
        '`optimizer: null`, only the weights are saved.',
    );
  return storeState(target);
}

/**
 * Copies a saved state into a model and optimizer like those that it came from, and drops the gradients that have been
 * accumulated since their last update. If it does not fit, nothing changes.
 */
export function restoreState(owners: StateOwners, saved: SavedState): void {
  const target = targetOf('restoreState', owners);
  const state = checkForm(saved);
  const ofWeights = misfitOfWeights(target, state);
  if (ofWeights !== undefined) throw invalid(`restoreState: \`saved\` does not fit: ${ofWeights}.`);
  const ofOptimizer = owners.optimizer === null ? undefined : misfitOfOptimizer(target, state);
  if (ofOptimizer !== undefined)
    throw invalid(
      `restoreState: \`saved\` does not fit: ${ofOptimizer}. With \`optimizer: null\`, only the weights are restored.`,
    );
  loadState(target, state);
  accumulationOf(owners)?.clear();
}
