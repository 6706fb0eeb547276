/**
 * The worker that `launch` starts for a module's URL. It imports core by name, as that module does: a development
 * server that has pre-bundled core would answer a relative path with a second copy, whose classes are not the module's.
 */
// @ts-expect-error -- the compiler resolves the name as Node does, to the entry without `serveRank`
import { serveRank } from '@tutti/core';

(serveRank as () => void)();
