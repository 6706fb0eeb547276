// A rank's program under a TypeScript name, for which the launcher gives the rank a loader.
import '../dist/node/rank-program.js';
