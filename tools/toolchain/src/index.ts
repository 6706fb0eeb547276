export { compileAddon } from './addon.js';
export { install, prefixOf, provide, type Tool } from './conda.js';
export { lacks, need, RELEASE_NEEDS, type Need } from './needs.js';
export * from './nvidia.js';
export { LIBRARIES, PINS } from './pins.js';
