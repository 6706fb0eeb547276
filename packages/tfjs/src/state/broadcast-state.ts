import type { Collectives, Handle } from '@tutti/core';
import { checkCall, checkRoot, describe, type SharedOptions } from '../tensors.js';
import { accumulationOf } from './accumulation.js';
import { layoutOf } from './optimizer.js';
import { loadState, storeState } from './saved-state.js';
import { targetOf, type StateOwners, type Target } from './target.js';

/** What the ranks must have in common, in pieces that are short enough for an error to quote. */
function factsOf({ weights, optimizer, trained }: Target): string[] {
  const positions = new Set(trained);
  const role = (i: number): string => (trained === undefined ? '' : positions.has(i) ? ', trained' : ', not trained');
  return [
    `${weights.length} weights`,
    optimizer === undefined ? 'no optimizer' : `the optimizer ${optimizer.kind}`,
    ...weights.map((weight, i) => `weight ${describe([weight])}${role(i)}`),
    `an optimizer with the fields ${optimizer && layoutOf(optimizer)}`,
  ];
}

/**
 * Does the work of `broadcastState` on checked options. `name` is the function that the user called, for errors.
 * `settings` are further facts that the ranks must have in common.
 */
export function shareState(
  name: string,
  comm: Collectives,
  owners: StateOwners,
  root: number,
  shared: SharedOptions,
  settings: readonly string[] = [],
): Handle<void> {
  const target = targetOf(name, owners);
  const facts = [...factsOf(target), ...settings];
  const batches = accumulationOf(owners)?.batches ?? 0;
  const own = comm.rank === root && comm.size > 1 ? { state: storeState(target), batches } : undefined;
  return comm.compose({ ...shared, name, signature: `root ${root}` }, function* (inner) {
    const all = (yield inner.allGatherObject(facts)) as string[][];
    const odd = facts.find((fact, i) => all.some((theirs) => theirs[i] !== fact));
    // The labels differ, so this fails as any mismatch does, and its message says what each rank has.
    if (odd !== undefined) yield inner.barrier({ label: odd });
    const sent = (yield inner.broadcastObject(own, { root })) as NonNullable<typeof own>;
    if (inner.rank === root) return;
    const accumulation = accumulationOf(owners);
    // A rank's accumulated gradients still count if the root is gathering the same update, as after a `shrink`.
    const isSameUpdate = target.optimizer?.object.iterations === sent.state.optimizer?.settings.iterations_;
    // The optimizer may have made or replaced tensors since the call.
    loadState(targetOf(name, owners), sent.state);
    if (accumulation === undefined) return;
    if (sent.batches === 0 || !isSameUpdate) accumulation.clear();
    accumulation.batches = sent.batches;
  });
}

/**
 * Gives every rank the weights and the optimizer's whole state that the root has at the call, bit for bit. They change
 * together, and only on success.
 */
export function broadcastState(
  comm: Collectives,
  owners: StateOwners,
  options: SharedOptions & { root: number },
): Handle<void> {
  const name = 'broadcastState';
  const shared = checkCall(name, comm, options, ['root']);
  checkRoot(name, comm, options.root);
  return shareState(name, comm, owners, options.root, shared);
}
