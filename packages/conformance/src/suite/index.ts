/** `@tutti/conformance/suite`: the suite as one rank's program. It runs wherever a rank does, a browser included. */
import { TuttiError, type Communicator } from '@tutti/core';
import { SCENARIOS } from './all.js';
import { Family } from './family.js';

/** The name of every scenario, in the order in which they run. */
export const SCENARIO_NAMES: readonly string[] = Object.freeze(Object.keys(SCENARIOS));

/**
 * Runs scenarios on a world that you have opened, and leaves it open. Every rank must call it with the same names.
 * It resolves to the error text of each scenario that failed on this rank, by name.
 */
export async function runSuite(
  world: Communicator,
  names: readonly string[] = SCENARIO_NAMES,
): Promise<Record<string, string>> {
  const unknown = names.find((name) => !Object.hasOwn(SCENARIOS, name));
  if (unknown !== undefined)
    throw new TuttiError(
      'ERR_INVALID_ARGUMENT',
      `runSuite: \`names\` has '${unknown}', which is not in SCENARIO_NAMES.`,
    );
  const complaints: Record<string, string> = {};
  for (const name of names) {
    const comm = await world.dup();
    const family = new Family(comm);
    try {
      await SCENARIOS[name](comm);
    } catch (error) {
      complaints[name] = `rank ${world.rank}: ${error instanceof Error ? error.stack : String(error)}`;
      await family.abandon();
    }
    await comm.close();
  }
  return complaints;
}

export default runSuite;
