/** `@tutti/wasm-cpu/host`: the framing of notes and transfers, which other transports reuse. It is not for programs. */
export { connectTcp, type TcpTransport } from './tcp/link.js';
export { MAX_EAGER_BYTES } from './wire/frames.js';
export { Queues } from './wire/queues.js';
export type { Wire } from './wire/wire.js';
export { WiredLink } from './wire/wired-link.js';
export { checkIntact, type Transfer } from './wire/writer.js';
