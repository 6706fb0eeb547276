/** `@tutti/web` in Node, which adds the gateway's server. */
export * from '../index.js';
export { attachGateway, type AttachedGateway } from './attach-gateway.js';
export type { GatewayOptions } from './options.js';
