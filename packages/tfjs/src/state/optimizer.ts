/**
 * An optimizer's state is its own fields, copied as they are. Its `getWeights` and `setWeights` would not do: they
 * recompute Adam's powers of beta, which rounds differently, leave out the learning rate, and throw for Adamax.
 */
import { keep, tidy, Variable, variable, type Optimizer, Tensor } from '@tensorflow/tfjs-core';
import { TuttiError } from '@tutti/core';
import { ARRAYS, assign, checkTensor, isPlainObject } from '../tensors.js';
import { isStoredTensor, load, store, typeOf, valuesOf, type StoredTensor } from './stored-tensor.js';

type Setting = number | boolean | string | null;

/** One variable's accumulator. An optimizer makes them at its first step, and finds them by the gradients' positions. */
interface Slot {
  readonly originalName: string;
  readonly variable: Variable;
}

interface Fields<Single, InSlot> {
  readonly kind: string;
  readonly settings: Record<string, Setting>;
  readonly tensors: Record<string, Single>;
  readonly slots: Record<string, readonly InSlot[]>;
}

export type LiveOptimizer = Fields<Tensor, Slot> & { readonly object: Optimizer };
export type StoredOptimizer = Fields<StoredTensor, StoredTensor>;

const isSetting = (value: unknown): value is Setting =>
  value === null || ['number', 'boolean', 'string'].includes(typeof value);

const isSlot = (value: unknown): value is Slot => isPlainObject(value) && value.variable instanceof Variable;

const mapValues = <From, To>(from: Record<string, From>, change: (value: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(from).map(([name, value]) => [name, change(value)]));

/** Sorts an optimizer's fields by kind. `others` names those of no kind that is known here. */
export function fieldsOf(object: Optimizer): LiveOptimizer & { readonly others: readonly string[] } {
  const kind = (object.constructor as { className?: string }).className ?? 'custom';
  // An optimizer has no `iterations_` field until its `iterations` getter has been read.
  const live: LiveOptimizer = { object, kind, settings: { iterations_: object.iterations }, tensors: {}, slots: {} };
  const others: string[] = [];
  for (const [name, value] of Object.entries(object) as [string, unknown][]) {
    if (value === undefined || typeof value === 'function') continue;
    if (isSetting(value)) live.settings[name] = value;
    else if (value instanceof Tensor) live.tensors[name] = value as Tensor;
    else if (Array.isArray(value) && Array.from(value).every(isSlot)) live.slots[name] = value as Slot[];
    else others.push(name);
  }
  return { ...live, others };
}

/** An optimizer with a field that cannot be copied is refused, since ranks would drift apart. */
export function inspectOptimizer(where: string, object: Optimizer): LiveOptimizer {
  const { others, ...live } = fieldsOf(object);
  if (others.length > 0) {
    throw new TuttiError(
      'ERR_UNSUPPORTED',
      `${where}: \`optimizer.${others[0]}\` cannot be copied. An optimizer's fields may be numbers, booleans, strings, ` +
        'tensors, and lists of { originalName, variable }.',
    );
  }
  const check = (name: string, value: Tensor): Tensor =>
    checkTensor(where, { key: name, path: `optimizer.${name}`, value }, Object.keys(ARRAYS));
  for (const [name, value] of Object.entries(live.tensors)) check(name, value);
  for (const [name, list] of Object.entries(live.slots)) for (const slot of list) check(name, slot.variable);
  return live;
}

export function storeOptimizer({ kind, settings, tensors, slots }: LiveOptimizer): StoredOptimizer {
  const stored = mapValues(slots, (list) => list.map((slot) => store(slot.variable)));
  return { kind, settings, tensors: mapValues(tensors, store), slots: stored };
}

export function isStoredOptimizer(value: unknown): value is StoredOptimizer {
  const all = (fields: unknown, is: (field: unknown) => boolean): boolean =>
    isPlainObject(fields) && Object.values(fields).every(is);
  return (
    isPlainObject(value) &&
    typeof value.kind === 'string' &&
    all(value.settings, isSetting) &&
    all(value.tensors, isStoredTensor) &&
    all(value.slots, (list) => Array.isArray(list) && Array.from(list).every(isStoredTensor))
  );
}

/** What two optimizers must have in common for one to take the other's state, however many steps each has made. */
export function layoutOf({ settings, tensors, slots }: LiveOptimizer | StoredOptimizer): string {
  const singles = Object.entries<Tensor | StoredTensor>(tensors).map(([name, one]) => `${name}: ${typeOf(one)}`);
  const lists = Object.keys(slots).map((name) => `${name}: list`);
  return [...Object.keys(settings), ...singles, ...lists].sort().join(', ');
}

/**
 * Lists the type of each setting and of each accumulator. A saved state records this, because nothing else could show
 * that the state of a user's own optimizer or training loop has been damaged since.
 */
export function outlineOf({ settings, slots }: StoredOptimizer): string[] {
  return [
    ...Object.entries(settings).map(([name, value]) => {
      const isOdd = value === null || (typeof value === 'number' && !Number.isFinite(value));
      return `${name}: ${isOdd ? String(value) : typeof value}`;
    }),
    ...Object.entries(slots).map(([name, list]) => `${name}: [${list.map(typeOf).join(', ')}]`),
  ].sort();
}

/** `trained` names the variables of the slots, where they are known. Only `model.save` uses those names. */
export function loadOptimizer(live: LiveOptimizer, stored: StoredOptimizer, trained: readonly string[]): void {
  const fields = live.object as unknown as Record<string, unknown>;
  Object.assign(fields, stored.settings);
  for (const [name, old] of Object.entries(live.tensors)) {
    if (old instanceof Variable) assign(old as Variable, valuesOf(stored.tensors[name]));
    else {
      fields[name] = keep(load(stored.tensors[name]));
      old.dispose();
    }
  }
  for (const [name, old] of Object.entries(live.slots)) {
    for (const slot of old) slot.variable.dispose();
    fields[name] = stored.slots[name].map((one, i): Slot => ({
      originalName: old[i]?.originalName ?? `${trained[i] ?? i}/${name}`,
      variable: tidy(() => variable(load(one), false)),
    }));
  }
}
