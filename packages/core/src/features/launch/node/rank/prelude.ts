/** What `tutti run` imports before a rank's program. */
import { prepare } from './prepare.js';

await prepare();
