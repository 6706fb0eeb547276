/** `@tutti/core/checkpointing`: what `@tutti/checkpoint` builds on. It is not a stable API. */
import { platform } from '#platform';

export { checkInteger, checkOptions, checkString, checkTimeout } from '../../checks.js';
export { typeOfArray } from '../../data/arrays.js';
export { TYPES } from '../../data/dtypes.js';
export { Region } from '../../data/region.js';
export { checkView } from '../../data/objects/buffer-table.js';
export { classOf, tagOf, unbox } from '../../data/objects/classes.js';
export { ERRORS } from '../../data/objects/format.js';
export { isHeap } from '../../data/freed.js';
export { nameOfView, viewNamed } from '../../data/view-classes.js';
export { invalid, reasonOf } from '../../errors.js';
export { MAX_OBJECT_DEPTH } from '../../limits.js';
export { nameRanks, show } from '../../wording.js';
export { localPartOf, type LocalPart } from './local-part.js';
export { runSideCall, type SideCallRecipe } from './side-call.js';

/** Emits a warning as core does. */
export const warn = (message: string): void => platform.warn(message);
export { withScratch } from './scratch.js';
