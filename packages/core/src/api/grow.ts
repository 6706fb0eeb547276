/** The arguments of `grow`. */
import { checkInteger, checkTimeout } from '../checks.js';
import { TuttiError } from '../errors.js';
import { MAX_RANKS } from '../limits.js';
import type { FullContext } from '../membership/create.js';
import { Grow } from '../membership/grow.js';
import { refuseWaitSync } from '../runtime/blocking.js';
import type { Handle } from '../runtime/handle.js';
import { enter, optionNames, refuseAlgorithm } from './arguments.js';
import { regroup } from './split.js';

const KNOWN = optionNames('ranks');

function checkCanGrow({ isPart, session }: FullContext): void {
  const { growth, selection } = session.facts;
  if (isPart)
    throw new TuttiError(
      'ERR_UNSUPPORTED',
      'grow: this communicator is a part of a split world. Grow the whole world.',
    );
  if (!growth.canGrow)
    throw new TuttiError('ERR_UNSUPPORTED', `grow: the backend ${selection.chosen} does not say that it \`canGrow\`.`);
}

export function grow(context: FullContext, given: unknown, wrap: (context: FullContext) => unknown): Handle<unknown> {
  const options = enter(context, 'grow', given, KNOWN);
  refuseAlgorithm('grow', options);
  const ranks =
    options.ranks === undefined ? undefined : checkInteger('grow', 'ranks', options.ranks, 0, MAX_RANKS - context.size);
  const timeoutMs = options.timeoutMs === undefined ? undefined : checkTimeout('grow', 'timeoutMs', options.timeoutMs);
  checkCanGrow(context);
  const { signal, label } = options;
  const operation = new Grow(context, ranks, { timeoutMs, signal }, wrap);
  const recipe = { name: 'grow', signature: ranks === undefined ? '' : `ranks ${ranks}` };
  const copy = regroup(context, recipe, 0, 0, { signal, label }, (inner) => inner) as Handle<FullContext>;
  return refuseWaitSync(operation.start(copy), () => true, 'newcomers are let in from the event loop');
}
