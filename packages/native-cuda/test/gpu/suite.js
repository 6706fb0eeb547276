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

/** No scenario begins after `deadline`, a value of `Date.now`. With one, rank 0 names each, so that a hang can be placed. */
export default async function main(comm, data) {
  const { pattern, deadline } = JSON.parse(data);
  const matching = Object.keys(SCENARIOS).filter((name) => name !== HOST_ONLY && new RegExp(pattern).test(name));
  const names = matching.sort((a, b) => b.startsWith('GPU') - a.startsWith('GPU'));
  const complaints = {};
  let ran = 0;
  for (const name of names) {
    if (deadline !== undefined) {
      if (await comm.broadcastObject(ran > 0 && Date.now() > deadline, { root: 0 })) break;
      if (comm.rank === 0) console.error(`SCENARIO ${name}`);
    }
    Object.assign(complaints, await runSuite(comm, [name]));
    ran++;
  }
  return { ran, wanted: names.length, details: comm.selection.details, complaints };
}
