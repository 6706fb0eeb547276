export { averageGradients, type AverageOptions, type Gradients } from './average-gradients.js';
export { broadcastVariables } from './broadcast-variables.js';
export { tfjsDevice } from './device.js';
