// The suite's program. A scenario is an async function of a communicator of its own, which it may fail or close.
import arithmetic from './arithmetic.js';
import composed from './composed.js';
import compression from './compression.js';
import devices from './devices.js';
import errors from './errors.js';
import handles from './handles.js';
import layouts from './layouts.js';
import messages from './messages.js';
import randomPrograms from './random-programs.js';
import repeats from './repeats.js';
import sendRecv from './send-recv.js';
import shortPath from './short-path.js';
import windows from './windows.js';

export const SCENARIOS = {
  ...layouts,
  ...arithmetic,
  ...messages,
  ...sendRecv,
  ...composed,
  ...handles,
  ...repeats,
  ...shortPath,
  ...randomPrograms,
  ...errors,
  ...windows,
  ...devices,
  ...compression,
};

/** Resolves to this rank's complaint about each scenario that it failed. */
export default async function runSuite(world, names = Object.keys(SCENARIOS)) {
  const complaints = {};
  for (const name of names) {
    const comm = await world.dup();
    try {
      await SCENARIOS[name](comm);
    } catch (error) {
      complaints[name] = `rank ${world.rank}: ${error.stack}`;
      comm.abort('the scenario failed here');
    }
    await comm.close();
  }
  return complaints;
}
