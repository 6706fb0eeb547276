import type { Collectives, Handle } from '@tutti/core';
import {
  arrayFor,
  assign,
  checkCall,
  checkRoot,
  checkVariable,
  describe,
  entriesOf,
  inOwnClass,
  type SharedOptions,
  type Variables,
} from './tensors.js';

const NAME = 'broadcastVariables';

/**
 * Assigns to every rank's variables the values that the root's have at the call. A list is matched by position, and
 * a map by name. The variables change together, and only on success.
 */
export function broadcastVariables(
  comm: Collectives,
  variables: Variables,
  options: SharedOptions & { root: number },
): Handle<void> {
  const shared = checkCall(NAME, comm, options, ['root']);
  const { root } = options;
  checkRoot(NAME, comm, root);
  const entries = entriesOf(NAME, 'variables', variables).map((entry) => checkVariable(NAME, entry));
  let end = 0;
  const spans = entries.map(({ value }) => {
    const start = end;
    end += value.size * arrayFor(value).BYTES_PER_ELEMENT;
    return { start, end };
  });
  const packed = new Uint8Array(end);
  if (comm.rank === root) {
    entries.forEach(({ value }, i) => {
      const { buffer, byteOffset, byteLength } = inOwnClass(value, value.dataSync());
      packed.set(new Uint8Array(buffer, byteOffset, byteLength), spans[i].start);
    });
  }
  return comm.compose({ ...shared, name: NAME, signature: `root ${root}, ${describe(entries)}` }, function* (inner) {
    yield inner.broadcast(packed, { root });
    if (inner.rank === root) return;
    entries.forEach(({ value: variable }, i) => {
      if (!variable.isDisposed)
        assign(variable, new (arrayFor(variable))(packed.buffer.slice(spans[i].start, spans[i].end)));
    });
  });
}
