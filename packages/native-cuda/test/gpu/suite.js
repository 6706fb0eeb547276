// The conformance suite and the GPU's own scenarios, as one rank's program.
import { SCENARIOS } from '@tutti/conformance/internal';
import { runSuite } from '@tutti/conformance/suite';
import arithmetic from './arithmetic.js';
import messages from './messages.js';
import onGpu from './scenarios.js';
import streams from './streams.js';

Object.assign(SCENARIOS, onGpu, arithmetic, streams, messages);
/** One rank passes an array where another passes a buffer of `comm.device`, which on a GPU is a mismatch. */
const HOST_ONLY = 'device buffers go through collectives beside arrays';

export default async function main(comm, pattern) {
  const names = Object.keys(SCENARIOS).filter((name) => name !== HOST_ONLY && new RegExp(pattern).test(name));
  return { ran: names.length, details: comm.selection.details, complaints: await runSuite(comm, names) };
}
