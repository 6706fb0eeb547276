import { TuttiError } from '../errors.js';
import type { Context } from '../runtime/context.js';
import type { Handle } from '../runtime/handle.js';

export function openWindow(...given: [Context, unknown, unknown, unknown]): Handle<unknown> {
  throw new TuttiError('ERR_UNSUPPORTED', `window: the ${given[0].session.facts.selection.chosen} backend has none.`);
}
