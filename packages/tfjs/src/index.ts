export { averageGradients, type Gradients } from './average-gradients.js';
export type { AverageOptions } from './averaging.js';
export { broadcastVariables } from './broadcast-variables.js';
export { tfjsDevice } from './device.js';
export { distribute } from './fit/distribute.js';
export { broadcastState } from './state/broadcast-state.js';
export { restoreState, saveState, type SavedState } from './state/saved-state.js';
