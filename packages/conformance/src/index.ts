/** `@tutti/conformance`: runs the suite on a backend. */
export { checkBackend } from './node/check.js';
export type { CheckOptions, Mode } from './node/options.js';
export type { Failure, Report, WorldReport } from './node/report.js';
export { SCENARIO_NAMES } from './suite/index.js';
